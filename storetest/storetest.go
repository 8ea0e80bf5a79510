// Package storetest holds the tests that every [noren.Store] must pass.
package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/noren/noren"
)

// Run tests the stores that open returns. Each call of open must return an
// empty store. All but the concurrency tests hand the time in.
func Run(t *testing.T, open func(t *testing.T) noren.Store) {
	t.Helper()
	scenarios := slices.Concat(
		algorithmScenarios, batchScenarios, changeScenarios, settleScenarios,
		quotaScenarios, holdScenarios, clockScenarios, modelScenarios,
	)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			s.run(&session{T: t, store: open(t), now: start})
		})
	}
}

type scenario struct {
	name string
	run  func(s *session)
}

// start is a midnight, so windows of up to a day begin with it.
var start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

var algorithms = []noren.Algorithm{noren.SlidingWindow, noren.FixedWindow, noren.TokenBucket, noren.LeakyBucket}

// A session is one store and a clock that moves only when told to.
type session struct {
	*testing.T
	store noren.Store
	now   time.Time
}

func (s *session) wait(d time.Duration) { s.now = s.now.Add(d) }

// forEachAlgorithm runs test with limits that each pass rate units at once.
func (s *session) forEachAlgorithm(rate int64, per time.Duration, test func(*session, noren.Limit)) {
	for _, algorithm := range algorithms {
		s.Run(algorithm.String(), func(t *testing.T) {
			limit := noren.Limit{Name: algorithm.String(), Algorithm: algorithm, Rate: rate, Per: per, Burst: rate}
			test(&session{T: t, store: s.store, now: s.now}, limit)
		})
	}
}

func (s *session) apply(ops ...noren.Op) []noren.Decision {
	s.Helper()
	out := make([]noren.Decision, len(ops))
	if err := s.store.Apply(s.Context(), s.now, ops, out); err != nil {
		s.Fatalf("Apply: %v", err)
	}
	return out
}

func take(limit noren.Limit, cost int64) noren.Op {
	return noren.Op{Limit: limit, Key: "key", Cost: cost}
}

func (s *session) take(limit noren.Limit, cost int64) noren.Decision {
	s.Helper()
	return s.apply(take(limit, cost))[0]
}

func (s *session) peek(limit noren.Limit, cost int64) noren.Decision {
	s.Helper()
	return s.apply(noren.Op{Action: noren.Peek, Limit: limit, Key: "key", Cost: cost})[0]
}

func (s *session) settle(limit noren.Limit, ticket noren.Ticket, cost int64) noren.Decision {
	s.Helper()
	return s.apply(noren.Op{Action: noren.Settle, Limit: limit, Key: "key", Ticket: ticket, Cost: cost})[0]
}

// admits sends the batch n times and checks how often all of it is allowed.
func (s *session) admits(want, n int, batch ...noren.Op) {
	s.Helper()
	got := 0
	for range n {
		if allAllowed(s.apply(batch...)) {
			got++
		}
	}
	if got != want {
		s.Fatalf("at +%v: %d of %d admitted, want %d", s.now.Sub(start), got, n, want)
	}
}

func allAllowed(decisions []noren.Decision) bool {
	for _, d := range decisions {
		if !d.Allowed {
			return false
		}
	}
	return true
}

func (s *session) remains(limit noren.Limit, want int64) {
	s.Helper()
	equal(s, "Remaining", s.peek(limit, 1).Remaining, want)
}

// retryIsTrue checks that a refused cost has no room a microsecond before its
// RetryAfter and is admitted at it. It leaves the clock there.
func (s *session) retryIsTrue(limit noren.Limit, cost int64) {
	s.Helper()
	refusal := s.take(limit, cost)
	equal(s, "Allowed", refusal.Allowed, false)
	s.wait(refusal.RetryAfter - time.Microsecond)
	equal(s, "Allowed just before RetryAfter", s.peek(limit, cost).Allowed, false)
	s.wait(time.Microsecond)
	equal(s, "Allowed at RetryAfter", s.take(limit, cost).Allowed, true)
}

func equal[T comparable](s *session, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("at +%v: %s is %+v, want %+v", s.now.Sub(start), what, got, want)
	}
}
