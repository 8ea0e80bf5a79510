package httplimit

import (
	"cmp"
	"net/http"
	"time"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A Capacity keeps the handlers from being overloaded. A request that the rules have passed
// takes a slot until its response begins, or waits for one. If it gets none in time, it is
// answered 503 and spends nothing.
//
// The zero value finds the number of slots by itself, and shares them among addresses.
type Capacity struct {
	// Concurrency, if set, is the number of slots.
	Concurrency int

	// Wait is the longest that a request waits for a slot. The default is a second.
	Wait time.Duration

	// Key returns who gets a fair share. All requests for which it returns "" have one share
	// together, and divide that by address. Return only a key that you have checked.
	Key func(*http.Request) string

	// Weight, if set, returns the size of a caller's share. The default is 1.
	Weight func(*http.Request) float64

	// Except, if set, chooses the requests that need no slot, such as health checks and long polls.
	Except func(*http.Request) bool

	// DryRun marks in the access log what would be shed, and lets all pass at once.
	DryRun bool
}

// describe returns the capacity in the form that a config gives one.
func (c *Capacity) describe() *rule.Capacity {
	described := &rule.Capacity{
		Backend:     rule.HandlerBackend,
		Routes:      []*match.Route{nil},
		Concurrency: c.Concurrency,
		Wait:        cmp.Or(c.Wait, rule.DefaultCapacityWait),
		WeightOf:    c.Weight,
		DryRun:      c.DryRun,
	}
	if c.Key != nil {
		described.Key = key.Key{key.ComputedBy("capacity", c.Key)}
	}
	if c.Except != nil {
		described.Except = match.Conditions{{Func: c.Except}}
	}
	return described
}
