package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/noren/noren"
)

var (
	leadingNumber  = regexp.MustCompile(`^\+?([\d.,_'’ \x{a0}\x{202f}]*\d)\s*(.*)$`)
	plainNumber    = regexp.MustCompile(`^\d*\.?\d+$`)
	groupedNumber  = regexp.MustCompile(`^[1-9]\d{0,2}([,_'’ \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	dottedThousand = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	groupSeparator = regexp.MustCompile(`[^\d.]`)
	perWord        = regexp.MustCompile(`(?i)\s*/\s*|\s+(per|every|an?)\s+`)
	countUnit      = regexp.MustCompile(`^([kKM]?)\s*(?i:r|req|reqs|requests?|calls?|units?|tokens?)?$`)
	moneyUnit      = regexp.MustCompile(`(?i)\p{Sc}|usd|eur|gbp|jpy|dollar|pound|yen`)
	durationPart   = regexp.MustCompile(`^([\d.,]*)\s*([a-zA-Z]+)\s*`)
)

// cutNumber reads the number that text starts with, as people type them.
func cutNumber(text string) (number *big.Rat, rest string, err error) {
	const longest = 40
	var digits string
	if groups := leadingNumber.FindStringSubmatch(text); groups != nil {
		digits, rest = groups[1], groups[2]
	}
	switch {
	case strings.HasPrefix(text, "-"):
		return nil, "", errors.New("it cannot be negative")
	case digits == "" || len(digits) > longest:
		return nil, "", errors.New("it must start with a number")
	case dottedThousand.MatchString(digits):
		return nil, "", errors.New("the point could mark thousands or a fraction; write 1500 or 1.5")
	case !plainNumber.MatchString(digits) && !groupedNumber.MatchString(digits):
		return nil, "", errors.New("the number is ambiguous; commas only group thousands (10,000), and a fraction takes a point (1.5)")
	}
	number, _ = new(big.Rat).SetString(groupSeparator.ReplaceAllString(digits, ""))
	return number, rest, nil
}

// scale multiplies number in place, and returns it.
func scale(number *big.Rat, factor int64) *big.Rat {
	return number.Mul(number, big.NewRat(factor, 1))
}

// toInt64 returns number if it is an integer within the bounds.
func toInt64(number *big.Rat, least, most int64) (int64, error) {
	if number.IsInt() && number.Num().IsInt64() {
		n := number.Num().Int64()
		if least <= n && n <= most {
			return n, nil
		}
	}
	if most == noren.MaxAmount {
		return 0, fmt.Errorf("it must be a whole number from %d to 10^15", least)
	}
	return 0, fmt.Errorf("it must be a whole number from %d to %d", least, most)
}

// parseCount reads an amount such as 100, 10k or "30 requests".
func parseCount(text string) (*big.Rat, error) {
	number, rest, err := cutNumber(text)
	if err != nil {
		return nil, err
	}
	unit := countUnit.FindStringSubmatch(rest)
	if unit == nil && moneyUnit.MatchString(rest) {
		return nil, errors.New("write money with its sign first, as in $500")
	}
	if unit == nil {
		return nil, errors.New("the amount has an unknown unit; write a plain number, or use k or M as in 10k and 1M")
	}
	switch unit[1] {
	case "k", "K":
		return scale(number, 1e3), nil
	case "M":
		return scale(number, 1e6), nil
	default:
		return number, nil
	}
}

var parseAmount = intBetween[int64](0, noren.MaxAmount)

// intBetween returns a parser for whole numbers within the bounds.
func intBetween[T int | int64](least, most T) func(string) (T, error) {
	return func(text string) (T, error) {
		number, err := parseCount(text)
		if err != nil {
			return 0, err
		}
		n, err := toInt64(number, int64(least), int64(most))
		return T(n), err
	}
}

// bytesPerUnit has the units of size in lower case, without their final b.
var bytesPerUnit = map[string]int64{
	"": 1, "byte": 1, "bytes": 1,
	"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

// parseSize reads a number of bytes such as 256MB or 1.5GiB.
func parseSize(text string) (int64, error) {
	number, rest, err := cutNumber(text)
	if err != nil {
		return 0, err
	}
	couldBeBits := len(rest) == 2 && rest[0] < 'a' && rest[1] == 'b' // as in Gb, but not gb
	if couldBeBits {
		return 0, errors.New("a small b could mean bits; write bytes, as in GB")
	}
	unit := strings.TrimSuffix(strings.ToLower(rest), "b")
	factor, known := bytesPerUnit[unit]
	if !known {
		return 0, errors.New("the unit is unknown; use B, KB, MB, GB, TB, or KiB, MiB, GiB, TiB")
	}
	scale(number, factor)
	roundedDown := new(big.Int).Quo(number.Num(), number.Denom())
	return toInt64(number.SetInt(roundedDown), 0, noren.MaxAmount)
}

type rate struct {
	amount int64
	per    time.Duration
}

func splitAtPer(text string) []string {
	return perWord.Split(strings.Join(strings.Fields(text), " "), -1)
}

// parseRate reads a rate such as 100/1m, "10 req/min" or "1000 per hour".
// A fraction lengthens the window: 0.5/s is 1 in 2 seconds.
func parseRate(text string) (rate, error) {
	parts := splitAtPer(text)
	if len(parts) != 2 {
		return rate{}, errors.New("write an amount and a length of time, as in 100/1m")
	}
	count, err := parseCount(parts[0])
	if err != nil {
		return rate{}, err
	}
	per, err := ParseDuration(parts[1])
	if err != nil {
		return rate{}, err
	}
	// An amount of a/b in one window is a in b windows.
	windows := count.Denom()
	if !windows.IsInt64() || windows.Int64() > int64(noren.MaxWindow/per) {
		return rate{}, errors.New("the fraction is too fine; write a whole amount over a longer time")
	}
	per *= time.Duration(windows.Int64())
	amount, err := toInt64(new(big.Rat).SetInt(count.Num()), 0, noren.MaxAmount)
	return rate{amount: amount, per: per}, err
}
