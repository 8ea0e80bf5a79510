package llm

import (
	"math/big"
	"strings"

	"github.com/noren/noren"
)

// Prices are for a million tokens of each kind, in millionths of the currency.
type Prices struct {
	Input, Cached, CacheWrite, CacheWriteLong int64

	Output    int64
	HasOutput bool // a model for embeddings needs no price for it
}

// Cost returns what usage comes to, rounded up to a millionth.
func (p *Prices) Cost(u Usage) int64 {
	const perMillion = 1_000_000
	total := big.NewInt(perMillion - 1)
	for _, item := range [...]struct{ tokens, price int64 }{
		{u.Input, p.Input},
		{u.Cached, p.Cached},
		{u.CacheWrite, p.CacheWrite},
		{u.CacheWriteLong, p.CacheWriteLong},
		{u.Output, p.Output},
	} {
		total.Add(total, new(big.Int).Mul(big.NewInt(item.tokens), big.NewInt(item.price)))
	}
	total.Quo(total, big.NewInt(perMillion))
	if total.Cmp(big.NewInt(noren.MaxAmount)) > 0 {
		return noren.MaxAmount
	}
	return total.Int64()
}

// MostCost returns what tokens come to if all their input is of the dearest kind.
func (p *Prices) MostCost(t Tokens) int64 {
	dearest := Prices{Input: max(p.Input, p.Cached, p.CacheWrite, p.CacheWriteLong), Output: p.Output}
	return dearest.Cost(Usage{Input: t.Input, Output: t.Output})
}

// A Model is one entry of a config's models.
type Model struct {
	Pattern   string // lower case; a * stands for any text
	MaxOutput int64
	Prices    *Prices            // nil if there are none
	Tiers     map[string]*Prices // by service tier
}

// PricesAt returns those of a tier, or nil. The tier "" is the usual one.
func (m *Model) PricesAt(tier string) *Prices {
	if tier == "" {
		return m.Prices
	}
	return m.Tiers[tier]
}

// Models are those that a config lists.
type Models []*Model

var unlisted = &Model{MaxOutput: DefaultMaxOutput}

// Find returns the entry with the most letters that a lower-case name matches. A name
// that none matches has no prices.
func (ms Models) Find(name string) *Model {
	best, bestLetters := unlisted, -1
	for _, m := range ms {
		if m.Pattern == name {
			return m
		}
		letters := len(m.Pattern) - strings.Count(m.Pattern, "*")
		if letters > bestLetters && Matches(m.Pattern, name) {
			best, bestLetters = m, letters
		}
	}
	return best
}

// Matches reports whether name fits a pattern in which each * stands for any text.
func Matches(pattern, name string) bool {
	first, rest, hasWildcard := strings.Cut(pattern, "*")
	if !hasWildcard {
		return name == pattern
	}
	name, found := strings.CutPrefix(name, first)
	for found {
		var middle string
		middle, rest, hasWildcard = strings.Cut(rest, "*")
		if !hasWildcard {
			return strings.HasSuffix(name, middle)
		}
		_, name, found = strings.Cut(name, middle)
	}
	return false
}
