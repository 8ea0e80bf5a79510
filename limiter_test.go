package noren_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
)

func newLimiter() *noren.Limiter {
	return noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
}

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

func TestTheStoreClockFollowsUnixTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter()
		time.Sleep(90 * time.Second)
		limit := noren.Limit{Name: "api", Rate: 1, Per: time.Hour, Algorithm: noren.FixedWindow}
		if d, _ := limiter.Allow(t.Context(), limit, "key"); d.ResetAfter != time.Hour-90*time.Second {
			t.Errorf("ResetAfter is %v", d.ResetAfter)
		}
	})
}

// otherStore hides the memory store's type from the limiter.
type otherStore struct{ noren.Store }

func TestTheLimiterWorksOnAnyStore(t *testing.T) {
	limiter := noren.New(otherStore{noren.NewMemoryStore(noren.MemoryOptions{})})
	limit := noren.Limit{Name: "api", Rate: 1, Per: time.Hour}
	for range 2 {
		for _, want := range []bool{true, false} {
			if d, err := limiter.Allow(t.Context(), limit, "key"); err != nil || d.Allowed != want {
				t.Fatalf("got %+v, %v; want Allowed to be %v", d, err, want)
			}
		}
		if err := limiter.Reset(t.Context(), limit, "key"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnInvalidLimitNamesItsFault(t *testing.T) {
	const s = time.Second
	for want, limit := range map[string]noren.Limit{
		"needs a Name":         {Rate: 1, Per: s},
		"Per is 0s":            {Name: "a", Rate: 1},
		"Per is 60ns":          {Name: "a", Rate: 1, Per: 60},
		"366 days":             {Name: "a", Rate: 1, Per: noren.MaxWindow + s},
		"between 0 and 10^15":  {Name: "a", Rate: -1, Per: s},
		"only LeakyBucket":     {Name: "a", Rate: 1, Per: s, Queue: 1, Algorithm: noren.TokenBucket},
		"have a Burst":         {Name: "a", Rate: 1, Per: s, Burst: 2, Algorithm: noren.FixedWindow},
		"needs a Rate above 0": {Name: "a", Per: s, Burst: 2},
		"unknown Algorithm":    {Name: "a", Rate: 1, Per: s, Algorithm: 9},
	} {
		if _, err := newLimiter().Allow(t.Context(), limit, "key"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", limit, err, want)
		}
	}
}

func TestSettlingTwiceChangesNothing(t *testing.T) {
	limiter, ctx := newLimiter(), t.Context()
	budget := noren.Limit{Name: "tokens", Rate: 1000, Period: &noren.Period{}}
	for _, step := range []struct{ cost, want int64 }{{100, 900}, {600, 300}} {
		reserved, _ := limiter.Reserve(ctx, budget, "key", 400)
		for range 2 {
			if d, err := limiter.Settle(ctx, budget, "key", &reserved.Ticket, step.cost); err != nil || d.Remaining != step.want {
				t.Errorf("got %+v, %v; want %d to remain", d, err, step.want)
			}
		}
	}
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

func TestTheMemoryStoresShortCutChangesNoDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, long := newLimiter(), noren.New(otherStore{noren.NewMemoryStore(noren.MemoryOptions{})})
		random := rand.New(rand.NewPCG(1, 2))
		var limit noren.Limit
		for i := range 20_000 {
			if i%50 == 0 {
				limit = noren.Limit{Name: "api", Algorithm: 1 + noren.Algorithm(random.IntN(4)), Rate: 1 + random.Int64N(40), Per: time.Second << random.IntN(3)}
			}
			time.Sleep(time.Duration(random.Int64N(1 << random.IntN(31))))
			cost := random.Int64N(4)
			got, _ := short.AllowN(t.Context(), limit, "key", cost)
			if want, _ := long.AllowN(t.Context(), limit, "key", cost); got != want {
				t.Fatalf("step %d under %+v: got %+v, want %+v", i, limit, got, want)
			}
		}
	})
}
