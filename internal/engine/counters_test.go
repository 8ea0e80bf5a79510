package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
)

const proClient = "clients: {a: {keys: [key-a], plan: pro}}\n"

func TestCountsUnderTheNamesOfFormat1StillHold(t *testing.T) {
	for name, test := range map[string]struct {
		config  string
		counter noren.Limit
		key     string
	}{
		"a quota": {
			"key: client, quota: 10/day, plans: {pro: 3/month}",
			noren.Limit{Name: "api", Rate: 3, Period: &noren.Period{Months: 1}},
			"a|1client:|@1@0@0",
		},
		"a rate on a shared key": {
			"key: global, rate: 10/s, plans: {pro: 3/h}",
			noren.Limit{Name: "api", Rate: 3, Per: time.Hour},
			"global|6global:|@1@19xtf1ts0@0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore()
			spend := []noren.Op{{Limit: test.counter, Key: test.key, Cost: 2}}
			if err := store.Apply(t.Context(), midnight, spend, make([]noren.Decision, 1)); err != nil {
				t.Fatal(err)
			}
			e := engine.New(rulesOf(t, proClient+"limits: [{name: api, "+test.config+"}]"), store, atMidnight)
			for i, want := range []engine.Result{engine.Passed, engine.Rejected} {
				if got := decide(t, e, order).Verdict.Result; got != want {
					t.Errorf("request %d is %s, want %s", i+1, got, want)
				}
			}
		})
	}
}

func TestASecondCounterAllocatesNothing(t *testing.T) {
	e := build(t, proClient+"limits: [{name: api, key: global, rate: 1/h, burst: 1, plans: {pro: {rate: 1M/s, burst: 1M}}}]", newStore())
	var v engine.Evaluation
	ctx := t.Context()
	allocations := math.Inf(1)
	for range 50 { // under the race detector, a sync.Pool drops items at random
		allocations = min(allocations, testing.AllocsPerRun(1, func() { e.Decide(ctx, &order, &v) }))
	}
	if allocations > 0 {
		t.Errorf("a decision makes %v allocations", allocations)
	}
}
