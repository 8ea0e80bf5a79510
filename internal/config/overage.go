package config

import (
	"errors"
	"strings"

	"github.com/noren/noren/internal/rule"
)

// maxPercent bounds an overage and a threshold.
const maxPercent = 1000

var errOverage = errors.New("write allow, none, a share of the quota such as 20%, or an amount")

// overageParser takes the parser of the quota's own amounts.
func overageParser(parseQuantity func(string) (int64, error)) func(string) (rule.Overage, error) {
	return func(text string) (overage rule.Overage, err error) {
		switch {
		case strings.EqualFold(text, "allow"):
			overage.Unlimited = true
		case strings.EqualFold(text, "none"):
		case strings.HasSuffix(text, "%"):
			overage.Percent, err = percentParser(0)(text)
		case !strings.ContainsAny(text, "0123456789"):
			err = errOverage
		default:
			overage.Amount, err = parseQuantity(text)
		}
		return overage, err
	}
}

func percentParser(least int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		number, isPercent := strings.CutSuffix(text, "%")
		if !isPercent {
			return 0, errors.New("write a percentage, such as 80%")
		}
		return intBetween(least, maxPercent)(strings.TrimSpace(number))
	}
}

// ParseQuantity reads an amount in the unit of a quota or a bandwidth limit.
func (c *Config) ParseQuantity(r *rule.Rule, text string) (int64, error) {
	rd := &reader{Config: new(*c)} // reading money writes to the config
	return rd.quantityParser(r)(strings.TrimSpace(text))
}

func (rd *reader) quantityParser(r *rule.Rule) func(string) (int64, error) {
	if r.Kind == rule.Bandwidth {
		return parseSize
	}
	return rd.amountParser(r, 0)
}
