package bench

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	limits "github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/capacity/simulation"
)

// A simulatedLimiter is a contender in the simulation. The peers have their default settings,
// under which they start at a limit of 20 and refuse at once what exceeds it.
type simulatedLimiter struct {
	name    string
	newGate func() simulation.Gate
}

var simulatedLimiters = []simulatedLimiter{
	{ours, simulation.NewNoren},
	{"Vegas", func() simulation.Gate { return newNetflixGate(limit.NewDefaultVegasLimit("", nil, nil)) }},
	{"Gradient2", func() simulation.Gate { return newNetflixGate(limit.NewDefaultGradient2Limit("", nil, nil)) }},
	{"failsafe-go", func() simulation.Gate { return failsafeGate{adaptivelimiter.NewWithDefaults[struct{}]()} }},
}

// run gives the peers, which read the clock, the simulation's time.
func (l simulatedLimiter) run(t *testing.T, s simulation.Scenario, seed uint64) (results simulation.Results) {
	synctest.Test(t, func(*testing.T) {
		results = s.Run(simulation.Options{Seed: seed, NewGate: l.newGate, Sleep: time.Sleep})
	})
	return results
}

func refused(capacity.Outcome, time.Time) {}

// A netflixGate is go-concurrency-limits, with the window of its NewDefaultLimiterWithDefaults.
type netflixGate struct{ *limiter.DefaultLimiter }

func newNetflixGate(algorithm limits.Limit) simulation.Gate {
	const window, leastLatency, leastSamples = int64(time.Second), int64(100 * time.Microsecond), 100
	l, err := limiter.NewDefaultLimiter(algorithm, window, window, leastLatency, leastSamples,
		strategy.NewSimpleStrategy(algorithm.EstimatedLimit()), limit.NoopLimitLogger{}, limits.EmptyMetricRegistryInstance)
	if err != nil {
		panic(err)
	}
	return netflixGate{l}
}

func (g netflixGate) Enter(_ capacity.Caller, _ time.Time, admit func()) func(capacity.Outcome, time.Time) {
	listener, ok := g.Acquire(context.Background())
	if !ok {
		return refused
	}
	admit()
	return func(outcome capacity.Outcome, _ time.Time) {
		if outcome == capacity.TooLate {
			listener.OnDropped()
		} else {
			listener.OnSuccess()
		}
	}
}

type failsafeGate struct {
	adaptivelimiter.AdaptiveLimiter[struct{}]
}

func (g failsafeGate) Enter(_ capacity.Caller, _ time.Time, admit func()) func(capacity.Outcome, time.Time) {
	permit, ok := g.TryAcquirePermit()
	if !ok {
		return refused
	}
	admit()
	return func(capacity.Outcome, time.Time) { permit.Record() }
}
