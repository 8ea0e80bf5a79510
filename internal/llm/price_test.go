package llm

import (
	"testing"

	"github.com/noren/noren"
)

func TestPrices(t *testing.T) {
	prices := Prices{Input: 3_000_000, Cached: 300_000, CacheWrite: 3_750_000, CacheWriteLong: 6_000_000, Output: 15_000_000}
	for usage, want := range map[Usage]int64{
		{}:                         0,
		{Input: 1_000_000}:         3_000_000,
		{Cached: 1}:                1,
		{Cached: 10}:               3,
		{Cached: 1, CacheWrite: 2}: 8, // rounded once, not for each kind
		{Input: 1, Cached: 10, CacheWrite: 100, CacheWriteLong: 1000, Output: 10_000}: 3 + 3 + 375 + 6000 + 150_000,
		{Output: maxCount * maxCount}: noren.MaxAmount,
	} {
		if got := prices.Cost(usage); got != want {
			t.Errorf("%+v: got %d, want %d", usage, got, want)
		}
	}
	if got := prices.MostCost(Tokens{Input: 100, Output: 10}); got != 600+150 {
		t.Errorf("the most is %d", got)
	}
}

func TestTheMostSpecificModelIsFound(t *testing.T) {
	models := Models{{Pattern: "big-*"}, {Pattern: "big-1*"}, {Pattern: "big-1"}, {Pattern: "*-mini-*"}, {Pattern: "ab*ba"}}
	for name, want := range map[string]string{
		"big-1": "big-1", "big-1-2026": "big-1*", "big-2": "big-*", "big-": "big-*", "big-1-mini-2": "*-mini-*",
		"abba": "ab*ba", "aba": "", "a-big-1": "", "": "",
	} {
		if got := models.Find(name).Pattern; got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
	if other := models.Find("other"); other.PricesAt("") != nil || other.PricesAt("flex") != nil || other.MaxOutput != DefaultMaxOutput {
		t.Errorf("a model that is not listed is %+v", other)
	}
}
