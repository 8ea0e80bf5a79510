package config_test

import (
	"strings"
	"testing"

	"github.com/noren/noren/internal/config"
)

func TestMistakesInBudgetsAreNamed(t *testing.T) {
	const priced = "models: {m: {input: $1, output: $2}}\n"
	for text, want := range map[string]string{
		"limits: [{name: a, quota: $5/day}]":                                                              "an amount of money needs a cost",
		"limits: [{name: a, quota: $5/day, cost: tokens}]":                                                "needs the prices of a million tokens",
		"limits: [{name: a, quota: $5/day, cost: 2}]":                                                     "this must be too, as in $0.02",
		"limits: [{name: a, quota: 5/day, cost: $2}]":                                                     "write both as money, or neither",
		"limits: [{name: a, quota: $5/day, cost: $0}]":                                                    "more than nothing",
		"limits: [{name: a, quota: $5/day, cost: €1}]":                                                    "converts no currency",
		"limits: [{name: a, rate: $5/m, cost: $1, plans: {anonymous: 9/m}}]":                              "this must be too",
		"limits: [{name: a, concurrency: 5, cost: tokens}]":                                               "needs its cost before the response",
		"forward_auth: {}\nlimits: [{name: a, quota: 5/day, cost: tokens}]":                               "which forward_auth never sees",
		"models: {m: {input: 1.25}}\nlimits: [{name: a, quota: 5/day, cost: tokens}]":                     "with its sign first",
		"models: {m: {output: $2}}\nlimits: [{name: a, quota: 5/day, cost: tokens}]":                      "needs a price for input",
		"models: {m: {inputs: $2}}\nlimits: [{name: a, quota: 5/day, cost: tokens}]":                      `did you mean "input"`,
		"limits: [{name: a, quota: 500 USD/month, cost: tokens}]":                                         "with its sign first, as in $500",
		"models: {m: {input: $0.000003}}\nlimits: [{name: a, quota: $5/day, cost: tokens}]":               "did you mean $3?",
		"limits: [{name: a, rate: 1/s, key: {body: email}}]":                                              "write body:NAME",
		priced + "limits: [{name: a, quota: 5/day}]":                                                      "models has no effect",
		priced + "limits: [{name: a, quota: €5/day, cost: tokens}]":                                       "converts no currency",
		"routes: [{match: {model: m}}]\nlimits: []":                                                       `has no setting "model"`,
		"limits: [{name: a, quota: 5/day}, {name: b, counter: a, quota: $0.000005/day, cost: $0.000001}]": "share the counter",
	} {
		_, err := config.Parse("noren.yaml", []byte("upstream: http://127.0.0.1:9001\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAWriteToTheCacheIsNotUnderpricedByDefault(t *testing.T) {
	for prices, want := range map[string][2]int64{
		"input: $4":                                        {5_000_000, 8_000_000},
		"input: $4, cache_write: $4":                       {4_000_000, 8_000_000},
		"input: $4, cache_write: $9":                       {9_000_000, 9_000_000},
		"input: $4, cache_write: $4, cache_write_long: $4": {4_000_000, 4_000_000},
	} {
		text := "upstream: http://a\nmodels: {m: {" + prices + "}}\nlimits: [{name: a, quota: $5/day, cost: tokens}]"
		c, err := config.Parse("noren.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		p := c.Models[0].Prices
		if got := [2]int64{p.CacheWrite, p.CacheWriteLong}; got != want {
			t.Errorf("%s: got %v, want %v", prices, got, want)
		}
	}
}
