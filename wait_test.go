package noren_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
)

func TestWaitLetsCallersThroughAtTheRate(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		limit noren.Limit
		want  []time.Duration
	}{
		{noren.Limit{Name: "sliding", Rate: 2, Per: s}, []time.Duration{0, 0, s, s, 2 * s}},
		{noren.Limit{Name: "strict", Rate: 1, Per: s, CountRefused: true, Ban: time.Hour}, []time.Duration{0, s, 2 * s}},
		{noren.Limit{Name: "bucket", Rate: 1, Per: s, Burst: 3}, []time.Duration{0, 0, 0, s, 2 * s}},
		{noren.Limit{Name: "queue", Rate: 1, Per: s, Queue: 2}, []time.Duration{0, s, 2 * s, 3 * s, 4 * s}},
	} {
		synctest.Test(t, func(t *testing.T) {
			limiter, began := newLimiter(), time.Now()
			got := make([]time.Duration, len(test.want))
			var callers sync.WaitGroup
			for i := range got {
				callers.Go(func() {
					if err := limiter.Wait(t.Context(), test.limit, "key"); err != nil {
						t.Error(err)
					}
					got[i] = time.Since(began)
				})
			}
			callers.Wait()
			if slices.Sort(got); !slices.Equal(got, test.want) {
				t.Errorf("%s: passed at %v, want %v", test.limit.Name, got, test.want)
			}
		})
	}
}

func TestWaitGivesUpAtOnceWhenWaitingCannotHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, began := newLimiter(), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		limit := noren.Limit{Name: "api", Rate: 1, Per: time.Minute}
		if err := limiter.Wait(ctx, limit, "key"); err != nil {
			t.Fatal(err)
		}
		if err := limiter.Wait(ctx, limit, "key"); !errors.Is(err, noren.ErrWaitTooLong) {
			t.Errorf("past the deadline: %v", err)
		}
		limit.Rate = 0
		if err := limiter.Wait(t.Context(), limit, "key"); !errors.Is(err, noren.ErrWaitTooLong) {
			t.Errorf("at a rate of 0: %v", err)
		}
		if waited := time.Since(began); waited != 0 {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestACancelledWaitSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter()
		limit := noren.Limit{Name: "api", Rate: 1, Per: time.Minute}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		for _, want := range []error{nil, context.Canceled} {
			if err := limiter.Wait(ctx, limit, "key"); !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		if d, _ := limiter.Peek(t.Context(), limit, "key"); d.RetryAfter != 59*time.Second {
			t.Errorf("RetryAfter is %v, want 59s", d.RetryAfter)
		}
	})
}

func TestWaitTakesNoTurnThatWouldComeTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, began := newLimiter(), time.Now()
		limit := noren.Limit{Name: "api", Rate: 1, Per: time.Second, Queue: 100}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		for i := range 50 {
			if err := limiter.Wait(ctx, limit, "key"); errors.Is(err, noren.ErrWaitTooLong) != (i > 0) {
				t.Fatalf("waiter %d: %v", i, err)
			}
		}
		if err := limiter.Wait(t.Context(), limit, "key"); err != nil || time.Since(began) != time.Second {
			t.Errorf("the next turn came after %v: %v", time.Since(began), err)
		}
	})
}

func TestWaitNSpendsItsWholeCostOnceThereIsRoom(t *testing.T) {
	const s = time.Second
	for _, test := range []struct {
		limit noren.Limit
		want  []time.Duration // when each of several costs of 4 passes
	}{
		{noren.Limit{Name: "sliding", Rate: 10, Per: s}, []time.Duration{0, 0, s, s, 2 * s}},
		{noren.Limit{Name: "bucket", Rate: 1, Per: s, Burst: 5}, []time.Duration{0, 3 * s, 7 * s}},
		{noren.Limit{Name: "queue", Rate: 1, Per: s, Queue: 3}, []time.Duration{3 * s, 7 * s, 11 * s}},
		{noren.Limit{Name: "quota", Rate: 5, Period: &noren.Period{Every: time.Hour}}, []time.Duration{0, time.Hour}},
	} {
		synctest.Test(t, func(t *testing.T) {
			limiter, began := newLimiter(), time.Now()
			for i, want := range test.want {
				err := limiter.WaitN(t.Context(), test.limit, "key", 4)
				if got := time.Since(began); err != nil || got != want {
					t.Errorf("%s: cost %d passed after %v, want %v (error: %v)", test.limit.Name, i, got, want, err)
				}
			}
		})
	}
}

func TestWaitNInAQueuePassesExactlyIfItsTurnComesBeforeTheDeadline(t *testing.T) {
	limit := noren.Limit{Name: "api", Rate: 1, Per: time.Second, Burst: 3, Queue: 6}
	const head = 300 * time.Millisecond // of the first unit's refill
	for _, spent := range []int64{1, 3, 9} {
		for cost := int64(1); cost <= 9; cost++ {
			turn := max(0, time.Duration(spent+cost-limit.Burst)*time.Second-head)
			for _, timeout := range []time.Duration{turn / 2, turn - time.Millisecond, turn + time.Millisecond, time.Hour} {
				if timeout <= 0 {
					continue
				}
				synctest.Test(t, func(t *testing.T) {
					limiter := newLimiter()
					_, _ = limiter.AllowN(t.Context(), limit, "key", spent)
					time.Sleep(head)
					ctx, cancel := context.WithTimeout(t.Context(), timeout)
					defer cancel()

					began := time.Now()
					err := limiter.WaitN(ctx, limit, "key", cost)
					waited := time.Since(began)
					after, _ := limiter.Peek(t.Context(), limit, "key")

					passedOnTime := err == nil && waited == turn
					gaveUpAtOnce := errors.Is(err, noren.ErrWaitTooLong) && waited == 0 && after.Used == spent
					if timeout > turn && !passedOnTime {
						t.Errorf("cost %d after %d, within %v: got %v after %v, want to pass after %v", cost, spent, timeout, err, waited, turn)
					}
					if timeout < turn && (!gaveUpAtOnce || !strings.HasSuffix(err.Error(), turn.String())) {
						t.Errorf("cost %d after %d, within %v: got %v after %v, want to give up on %v", cost, spent, timeout, err, waited, turn)
					}
				})
			}
		}
	}
}

func TestWaitNRefusesACostThatCannotBeSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		limiter, began := newLimiter(), time.Now()
		for _, limit := range []noren.Limit{
			{Name: "sliding", Rate: 10, Per: time.Second},
			{Name: "queue", Rate: 1, Per: time.Second, Queue: 9},
		} {
			for cost, want := range map[int64]string{11: "never have room", -1: "the cost is -1", noren.MaxAmount + 1: "between 0 and"} {
				for _, ctx := range []context.Context{t.Context(), ctx} {
					err := limiter.WaitN(ctx, limit, "key", cost)
					if err == nil || !strings.Contains(err.Error(), want) {
						t.Errorf("%s, cost %d: got %v, want %q", limit.Name, cost, err, want)
					}
				}
			}
			if d, _ := limiter.Peek(ctx, limit, "key"); d.Used != 0 || time.Since(began) != 0 {
				t.Errorf("%s: spent %d, and waited %v", limit.Name, d.Used, time.Since(began))
			}
		}
	})
}

func TestWaitNForNothingWaitsOnlyForADebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, began := newLimiter(), time.Now()
		limit := noren.Limit{Name: "api", Rate: 1, Per: time.Second, Queue: 9}
		full, _ := limiter.AllowN(t.Context(), limit, "key", 10)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := limiter.WaitN(ctx, limit, "key", 0); err != nil || time.Since(began) != 0 {
			t.Errorf("with a full queue: got %v after %v", err, time.Since(began))
		}

		_, _ = limiter.Settle(t.Context(), limit, "key", &full.Ticket, 13)
		if err := limiter.WaitN(t.Context(), limit, "key", 0); err != nil || time.Since(began) != 3*time.Second {
			t.Errorf("3 units in debt: got %v after %v", err, time.Since(began))
		}
	})
}
