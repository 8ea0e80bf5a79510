package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/money"
)

const maxModels = 10_000

func (rd *reader) readModels(v value) {
	entries := v.entries(body.Fold)
	if len(entries) > maxModels {
		v.failf("there are %d models; the most is %d", len(entries), maxModels)
		return
	}
	for _, entry := range entries {
		pattern, err := parseModelPattern(entry.label)
		if err != nil {
			entry.failf("models: %v", err)
		}
		s := entry.settings(modelSettings)
		model := &llm.Model{Pattern: pattern, MaxOutput: llm.DefaultMaxOutput, Tiers: map[string]*llm.Prices{}}
		parseInto(&model.MaxOutput, s["max_output"], intBetween[int64](1, 10_000_000))
		if len(s.given(priceSettings.names()...)) > 0 || s["tiers"].present() {
			model.Prices = rd.readPrices(entry, s)
		}
		for _, tier := range s["tiers"].entries(strings.ToLower) {
			prices := rd.readPrices(tier, tier.settings(priceSettings))
			if prices.HasOutput != model.Prices.HasOutput {
				tier.failf("%s needs a price for output if the model has one, and only then", tier.label)
			}
			model.Tiers[strings.ToLower(tier.label)] = prices
		}
		rd.Models = append(rd.Models, model)
	}
}

// readPrices errs on the high side for a price that is left out. A read from the cache gets
// no discount, and a write costs what Anthropic charges: 1.25 times the input, or twice for an hour.
func (rd *reader) readPrices(v value, s settings) *llm.Prices {
	if !s["input"].present() {
		v.failf("%s needs a price for input, such as input: $1.25", v.label)
	}
	var p llm.Prices
	parseInto(&p.Input, s["input"], rd.parsePrice)
	p.Cached = p.Input
	parseInto(&p.Cached, s["cached"], rd.parseMoney)
	p.CacheWrite = p.Input + p.Input/4
	parseInto(&p.CacheWrite, s["cache_write"], rd.parseMoney)
	p.CacheWriteLong = max(p.CacheWrite, 2*p.Input)
	parseInto(&p.CacheWriteLong, s["cache_write_long"], rd.parseMoney)
	p.HasOutput = parseInto(&p.Output, s["output"], rd.parsePrice)
	return &p
}

// parsePrice catches the price of one token, which would make a budget a million times too loose.
func (rd *reader) parsePrice(text string) (int64, error) {
	const cheapest = money.Unit / 1000
	price, err := rd.parseMoney(text)
	if err == nil && price > 0 && price < cheapest {
		return 0, fmt.Errorf("prices are for a million tokens; did you mean %s?", rd.Currency.Format(price*1_000_000))
	}
	return price, err
}

func parseModelPattern(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, ", ") {
		return "", errors.New(`write a model's name, such as gpt-5 or "claude-*", and several as a [list]`)
	}
	return body.Fold(text), nil
}

func parseMaxBody(text string) (int64, error) {
	size, err := parseSize(text)
	if err == nil && (size < 1 || size > 1<<30) {
		return 0, errors.New("it must be between 1 byte and 1GiB")
	}
	return size, err
}
