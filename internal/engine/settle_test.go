package engine_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
)

func metered(body string) *meter.Numbers {
	numbers := meter.NewNumbers([]meter.Path{{"tokens"}})
	m := meter.New(numbers, "application/json", "")
	_, _ = m.Write([]byte(body))
	m.Close()
	return numbers
}

func TestWhatAnOutcomeLeavesCharged(t *testing.T) {
	const (
		rate     = "rate: 100/h"
		quota    = "quota: 100/day"
		failures = "rate: 100/h, count_if: {status: 401}"
		byHeader = "quota: 100/day, cost: {header: X-Cost, estimate: 10}"
		byBody   = "quota: 100/day, cost: {json: tokens, estimate: 10}"
	)
	costs := func(lines ...string) http.Header { return http.Header{"X-Cost": lines} }

	for name, test := range map[string]struct {
		limit     string
		outcome   engine.Outcome
		want      int64
		estimated bool
	}{
		"a rate counts a request that was never sent":  {limit: rate, want: 1},
		"a rate refunds a request that left its queue": {limit: rate, outcome: engine.Outcome{Abandoned: true}},
		"a quota counts what reached the upstream":     {limit: quota, outcome: engine.Outcome{Reached: true, Status: 500}, want: 1},
		"a quota refunds what did not":                 {limit: quota, outcome: engine.Outcome{Status: 502}},
		"a slot is freed":                              {limit: "concurrency: 5", outcome: engine.Outcome{Reached: true}},
		"bandwidth counts the bytes":                   {limit: "bandwidth: 1MB/day", outcome: engine.Outcome{Reached: true, Bytes: 700}, want: 700},

		"count_if counts its status":        {limit: failures, outcome: engine.Outcome{Reached: true, Status: 401}, want: 1},
		"count_if refunds another":          {limit: failures, outcome: engine.Outcome{Reached: true, Status: 200}},
		"count_if counts an unknown status": {limit: failures, outcome: engine.Outcome{Reached: true}, want: 1},

		"the last header that is a number":    {limit: byHeader, outcome: engine.Outcome{Reached: true, Status: 200, Header: costs("3", "4", "x")}, want: 4},
		"a cost beyond the limit is a debt":   {limit: byHeader, outcome: engine.Outcome{Reached: true, Status: 200, Header: costs("150")}, want: 150},
		"a success without a cost":            {limit: byHeader, outcome: engine.Outcome{Reached: true, Status: 200}, want: 10, estimated: true},
		"an error without a cost":             {limit: byHeader, outcome: engine.Outcome{Reached: true, Status: 504}},
		"an upstream that we gave up on":      {limit: byHeader, outcome: engine.Outcome{Reached: true, Status: 504, TimedOut: true}, want: 10, estimated: true},
		"a handler's report beats the header": {limit: byHeader, outcome: engine.Outcome{Reached: true, Header: costs("3"), ReportedCost: new(int64(7))}, want: 7},
		"a report changes no fixed cost":      {limit: quota, outcome: engine.Outcome{Reached: true, ReportedCost: new(int64(7))}, want: 1},
		"a logged cost":                       {limit: byHeader, outcome: engine.Outcome{Reached: true, LoggedCosts: map[string]int64{"api": 8}}, want: 8},

		"a cost in the body":                        {limit: byBody, outcome: engine.Outcome{Reached: true, Numbers: metered(`{"tokens":3}`), Complete: true}, want: 3},
		"a body cut off costs the estimate or more": {limit: byBody, outcome: engine.Outcome{Reached: true, Numbers: metered(`{"tokens":3}`)}, want: 10},
	} {
		t.Run(name, func(t *testing.T) {
			e := engine.New(rulesOf(t, proClient+"limits: [{name: api, key: client, "+test.limit+"}]"), newStore(), atMidnight)
			ev := decide(t, e, order)
			for range 2 { // the second time changes nothing
				if err := ev.Charges.Finish(t.Context(), &test.outcome); err != nil {
					t.Fatal(err)
				}
				expectUsed(t, e, test.want)
			}
			if estimated := ev.Estimated() != nil; estimated != test.estimated {
				t.Errorf("that the estimate stood is %t", estimated)
			}
		})
	}
}

func TestHeadersSettleOnlyWhatTheyDecide(t *testing.T) {
	for limit, want := range map[string]int64{
		"quota: 100/day, cost: {header: X-Cost, estimate: 10}": 3,
		"quota: 100/day, cost: {json: tokens, estimate: 10}":   10,
		"rate: 100/h, count_if: {status: 401}":                 0,
		"concurrency: 5":                                       1,
	} {
		t.Run(limit, func(t *testing.T) {
			e := engine.New(rulesOf(t, proClient+"limits: [{name: api, key: client, "+limit+"}]"), newStore(), atMidnight)
			outcome := engine.Outcome{Reached: true, Status: http.StatusOK, Header: http.Header{"X-Cost": {"3"}}}
			if err := decide(t, e, order).Charges.SettleByHeaders(t.Context(), &outcome); err != nil {
				t.Fatal(err)
			}
			expectUsed(t, e, want)
		})
	}
}

type countingStore struct {
	noren.Store
	calls int
}

func (s *countingStore) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	s.calls++
	return s.Store.Apply(ctx, now, ops, out)
}

func TestAResponseThatHasArrivedIsSettledInOneCallUnlessItsHeadersChangeACount(t *testing.T) {
	const limits = `limits:
  - {name: api, key: client, quota: 100/day, count_if: {status: 2xx}}
  - {name: bytes, key: client, bandwidth: 1MB/day}`
	for name, test := range map[string]struct {
		outcome   engine.Outcome
		wantCalls int
		wantUsed  int64
	}{
		"it has arrived": {outcome: engine.Outcome{Status: 200, BodyHasArrived: true}, wantCalls: 1, wantUsed: 1},
		"it streams":     {outcome: engine.Outcome{Status: 200}, wantCalls: 2, wantUsed: 1},
		"it is refunded": {outcome: engine.Outcome{Status: 500, BodyHasArrived: true}, wantCalls: 2},
	} {
		t.Run(name, func(t *testing.T) {
			store := &countingStore{Store: newStore()}
			e := engine.New(rulesOf(t, proClient+limits), store, atMidnight)
			charges := &decide(t, e, order).Charges
			store.calls = 0
			test.outcome.Reached = true
			if err := charges.SettleByHeaders(t.Context(), &test.outcome); err != nil {
				t.Fatal(err)
			}
			if err := charges.Finish(t.Context(), &test.outcome); err != nil {
				t.Fatal(err)
			}
			if store.calls != test.wantCalls {
				t.Errorf("it took %d calls, want %d", store.calls, test.wantCalls)
			}
			expectUsed(t, e, test.wantUsed)
		})
	}
}

func TestTheTierThatServedACallSetsItsPrice(t *testing.T) {
	const config = proClient + `models: {big: {input: $1, output: $1, tiers: {priority: {input: $2, output: $2}, fast: {input: $6, output: $6}}}}
limits: [{name: spend, key: client, quota: $5/day, cost: tokens}]`
	for _, test := range []struct {
		asked, served string
		want          int64
	}{
		{asked: `"service_tier":"auto"`, served: "priority", want: 200},
		{asked: `"service_tier":"priority"`, served: "", want: 200},
		{asked: `"service_tier":"priority"`, served: llm.DefaultTier, want: 100},
		{asked: `"speed":"fast"`, served: llm.DefaultTier, want: 600},
	} {
		e := engine.New(rulesOf(t, config), newStore(), atMidnight)
		outcome := engine.Outcome{Reached: true, Usage: &llm.Usage{Output: 100, Tier: test.served}, UsageIsFinal: true}
		if err := decide(t, e, chat(`{"model":"big",`+test.asked+`}`)).Charges.Finish(t.Context(), &outcome); err != nil {
			t.Fatal(err)
		}
		expectUsed(t, e, test.want)
	}
}
