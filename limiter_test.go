package noren_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
)

func newLimiter() *noren.Limiter {
	return noren.New(noren.NewMemoryStore(noren.MemoryOptions{}))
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
