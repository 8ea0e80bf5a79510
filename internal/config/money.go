package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/rule"
)

// parseMoney reads an amount in the config's one currency, which the first amount sets.
func (rd *reader) parseMoney(text string) (int64, error) {
	amount, currency, err := money.Parse(text)
	if err != nil {
		return 0, err
	}
	if rd.Currency == "" {
		rd.Currency = currency
	}
	if currency != rd.Currency {
		return 0, fmt.Errorf("other amounts are in %s, and noren converts no currency; write all in one", rd.Currency)
	}
	return amount, nil
}

// currencyOf returns the sign that a rate or a quota begins with, if any.
func currencyOf(s settings) money.Currency {
	for _, v := range s.given("rate", "quota") {
		if text, ok := v.text(); ok {
			return money.CurrencyOf(text)
		}
	}
	return ""
}

// amountParser returns the parser for r's amounts and costs: all are money, or none is.
func (rd *reader) amountParser(r *rule.Rule, least int64) func(string) (int64, error) {
	return func(text string) (int64, error) {
		isMoney := money.CurrencyOf(text) != ""
		switch {
		case r.Currency == "" && isMoney:
			return 0, errors.New("the limit's own amount is no money, so this cannot be; write both as money, or neither")
		case r.Currency == "":
			return intBetween(least, int64(noren.MaxAmount))(text)
		case !isMoney:
			return 0, fmt.Errorf("the limit's own amount is money, so this must be too, as in %s0.02", r.Currency)
		}
		amount, err := rd.parseMoney(text)
		if err == nil && amount < least {
			return 0, errors.New("it must be more than nothing")
		}
		return amount, err
	}
}

// rateParser returns the parser for r's rates.
func (rd *reader) rateParser(r *rule.Rule) func(string) (rate, error) {
	return func(text string) (rate, error) {
		if r.Currency == "" && money.CurrencyOf(text) == "" {
			return parseRate(text)
		}
		parts := splitAtPer(text)
		if len(parts) != 2 {
			return rate{}, errors.New("write an amount and a length of time, as in $5/1m")
		}
		amount, err := rd.amountParser(r, 0)(strings.TrimSpace(parts[0]))
		if err != nil {
			return rate{}, err
		}
		per, err := ParseDuration(parts[1])
		return rate{amount: amount, per: per}, err
	}
}
