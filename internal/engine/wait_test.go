package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/request"
)

type roomyMemory struct{}

func (roomyMemory) Hold(int64) bool { return true }

func (roomyMemory) Release(int64) {}

func chat(json string) request.Request {
	r := order
	r.Method = http.MethodPost
	r.Target = "/v1/chat/completions"
	r.HasBody = true
	r.Body = new(body.Buffer)
	r.Body.Wrap([]byte(json), roomyMemory{})
	return r
}

const uncapped = `{"model":"big"}`

func finishWithTokens(t *testing.T, ev *engine.Evaluation, tokens int64) {
	t.Helper()
	outcome := engine.Outcome{Reached: true, Status: http.StatusOK, Usage: &llm.Usage{Output: tokens}, UsageIsFinal: true}
	if err := ev.Charges.Finish(t.Context(), &outcome); err != nil {
		t.Error(err)
	}
}

const budget = proClient + "limits: [{name: budget, key: client, quota: 1000/day, cost: tokens}"

func TestCallsWaitInOrderForReservationsAndUseTheBudgetToItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, budget+"]", newStore())
		var served []int
		var mu sync.Mutex
		var callers sync.WaitGroup
		for i := range 6 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 600 * time.Millisecond)
				ev := decide(t, e, chat(uncapped))
				if ev.Verdict.Result == engine.Rejected {
					if ev.Verdict.Reason != engine.OverLimit {
						t.Errorf("call %d got %+v", i, ev.Verdict)
					}
					return
				}
				mu.Lock()
				served = append(served, i)
				mu.Unlock()
				time.Sleep(time.Second)
				finishWithTokens(t, ev, 300)
			})
		}
		callers.Wait()
		if want := []int{0, 1, 2, 3}; !slices.Equal(served, want) {
			t.Errorf("%v were served, want %v", served, want)
		}
		expectUsed(t, e, 1200)
	})
}

func TestWhenAWaitForReservationsEnds(t *testing.T) {
	for name, test := range map[string]struct {
		otherLimit  string
		hangUpAfter time.Duration
		want        engine.Reason
		wantAfter   time.Duration
	}{
		"after thirty seconds":             {hangUpAfter: time.Hour, want: engine.Busy, wantAfter: engine.MaxWait},
		"when the caller hangs up":         {hangUpAfter: time.Second, want: engine.Busy, wantAfter: time.Second},
		"at once if another limit refuses": {otherLimit: ", {name: other, rate: 1/h}", hangUpAfter: time.Hour, want: engine.OverLimit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := build(t, budget+test.otherLimit+"]", newStore())
				decide(t, e, chat(uncapped))
				ctx, cancel := context.WithTimeout(t.Context(), test.hangUpAfter)
				defer cancel()
				var ev engine.Evaluation
				began, r := time.Now(), chat(uncapped)
				e.Decide(ctx, &r, &ev)
				if waited := time.Since(began); ev.Verdict.Reason != test.want || waited != test.wantAfter {
					t.Errorf("got %+v after %v", ev.Verdict, waited)
				}
			})
		})
	}
}

func TestAWaitCountsAsOneRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, proClient+`limits:
  - {name: tries, key: client, rate: 100/h, count_refused: true}
  - {name: budget, key: client, quota: 1000/day, cost: tokens}`, newStore())
		decide(t, e, chat(uncapped))
		decide(t, e, chat(uncapped))
		expectUsed(t, e, 2)
	})
}

func TestWhatACallReserves(t *testing.T) {
	const models = "models: {big: {input: $1, cache_write: $2, cache_write_long: $3, output: $10, max_output: 50k}}\n"
	const capped = `{"model":"big","max_tokens":200,"n":2}`
	input := func(json string) int64 { return int64(len(json)) + 1000 }
	for _, test := range []struct {
		limit, json string
		want        int64
	}{
		{"quota: 1M/day", uncapped, input(uncapped) + 50_000},
		{"quota: 1M/day", `{"model":"new"}`, input(uncapped) + 128_000},
		{"quota: 1M/day", capped, input(capped) + 400},
		{"quota: $5/day", capped, 3*input(capped) + 10*400},
		{"rate: 1M/m", uncapped, int64(len(uncapped))/4 + 1000},
		{"rate: 10/m", capped, int64(len(capped))/4 + 400},
	} {
		t.Run(test.limit+" "+test.json, func(t *testing.T) {
			text := fmt.Sprintf("%s%slimits: [{name: budget, key: client, %s, cost: tokens}]", proClient, models, test.limit)
			e := engine.New(rulesOf(t, text), newStore(), atMidnight)
			if ev := decide(t, e, chat(test.json)); ev.Verdict.Result != engine.Passed {
				t.Fatalf("got %+v", ev.Verdict)
			}
			expectUsed(t, e, test.want)
		})
	}
}

const learning = proClient + "limits: [{name: api, key: client, quota: 1000/day, cost: {header: X-Cost}}]"

func finishWithCost(t *testing.T, ev *engine.Evaluation, cost string) {
	t.Helper()
	outcome := engine.Outcome{Reached: true, Status: http.StatusOK, Header: http.Header{"X-Cost": {cost}}}
	if err := ev.Charges.Finish(t.Context(), &outcome); err != nil {
		t.Error(err)
	}
}

// overtakenSettlements is a store at which a settlement arrives after all takes that can be sent.
type overtakenSettlements struct{ noren.Store }

func (s overtakenSettlements) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	if ops[0].Action == noren.Settle {
		time.Sleep(time.Millisecond)
	}
	return s.Store.Apply(ctx, now, ops, out)
}

func TestWithoutAnEstimateCallsWaitForTheFirstAndReserveWhatItCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, learning, overtakenSettlements{newStore()})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if ev := decide(t, e, order); ev.Verdict.Result == engine.Passed {
					time.Sleep(time.Second)
					finishWithCost(t, ev, "300")
				}
			})
		}
		callers.Wait()
		expectUsed(t, e, 1200)
	})
}

func TestAFirstCallThatTellsNoCostHandsOnItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, learning, newStore())
		first := decide(t, e, order)
		began := time.Now()
		if ev := decide(t, e, order); ev.Verdict.Reason != engine.Busy || time.Since(began) != engine.MaxWait {
			t.Errorf("beside the first call, got %+v after %v", ev.Verdict, time.Since(began))
		}
		finishWithCost(t, first, "unknown")
		if ev := decide(t, e, order); ev.Verdict.Result != engine.Passed {
			t.Errorf("after it, got %+v", ev.Verdict)
		}
	})
}

func TestALearnedEstimateForgetsAnOutlier(t *testing.T) {
	e := engine.New(rulesOf(t, proClient+"limits: [{name: api, key: client, quota: 1M/day, cost: {header: X-Cost}}]"), newStore(), atMidnight)
	finishWithCost(t, decide(t, e, order), "5000")
	for range 200 {
		finishWithCost(t, decide(t, e, order), "2")
	}
	decide(t, e, order)
	expectUsed(t, e, 5000+200*2+2)
}

func TestOneCallersWaitHoldsUpNoOtherInItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, `clients: {a: {keys: [key-a], group: g}, b: {keys: [key-b], group: g}}
limits:
  - {name: own, key: client, quota: 100k/day, cost: tokens}
  - {name: team, key: group, quota: 200k/day, cost: tokens}`, newStore())
		asB := func() request.Request {
			r := chat(uncapped)
			r.Header = http.Header{"X-Api-Key": {"key-b"}}
			return r
		}
		decide(t, e, chat(uncapped))
		fillsTheTeam := decide(t, e, asB())
		var waiter sync.WaitGroup
		waiter.Go(func() { decide(t, e, chat(uncapped)) })
		time.Sleep(time.Second)
		finishWithTokens(t, fillsTheTeam, 1)

		began := time.Now()
		if ev := decide(t, e, asB()); ev.Verdict.Result != engine.Passed || time.Since(began) > time.Second {
			t.Errorf("got %+v after %v", ev.Verdict, time.Since(began))
		}
		waiter.Wait()
	})
}

func TestOneKeysWaitersHoldBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, budget+"]", newStore())
		decide(t, e, chat(uncapped))
		large := `{"model":"big","prompt":"` + strings.Repeat("a", 10<<20) + `"}`
		var refusedAtOnce atomic.Int64
		var callers sync.WaitGroup
		for range 6 {
			callers.Go(func() {
				began := time.Now()
				if decide(t, e, chat(large)).Verdict.Reason == engine.Busy && time.Since(began) == 0 {
					refusedAtOnce.Add(1)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if got := refusedAtOnce.Load(); got != 2 {
			t.Errorf("%d were refused at once, want all but the one at the front and three behind it", got)
		}
	})
}

func TestACostOfZeroEndsTheWaitForTheFirstCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, learning, newStore())
		finishWithCost(t, decide(t, e, order), "0")
		decide(t, e, order)
		if ev := decide(t, e, order); ev.Verdict.Result != engine.Passed {
			t.Errorf("got %+v", ev.Verdict)
		}
	})
}

func TestOnlyAWriteThatTellsNoCostIsChargedTheLearnedEstimate(t *testing.T) {
	e := engine.New(rulesOf(t, learning), newStore(), atMidnight)
	finishWithCost(t, decide(t, e, order), "300")
	finishWithCost(t, decide(t, e, order), "")
	expectUsed(t, e, 301)
	finishWithCost(t, decide(t, e, chat(uncapped)), "")
	expectUsed(t, e, 601)
}
