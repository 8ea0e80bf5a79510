package engine_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
)

// A watchedStore is a memory store that notes what it is asked. While it is down,
// it answers as the Redis store does: without figures.
type watchedStore struct {
	noren.Store
	mu       sync.Mutex
	down     bool
	calls    int
	renewals map[int64]int // by Unix nanosecond
}

func newWatchedStore() *watchedStore {
	return &watchedStore{Store: newStore(), renewals: map[int64]int{}}
}

func (s *watchedStore) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if ops[0].Action == noren.Renew {
		s.renewals[time.Now().UnixNano()]++
	}
	err := s.Store.Apply(ctx, now, ops, out)
	if s.down {
		for i := range ops {
			out[i] = noren.Decision{Allowed: true, Unchecked: true}
		}
	}
	return err
}

func finish(t *testing.T, v *engine.Evaluation, bytes int64) {
	t.Helper()
	if err := v.Charges.Finish(t.Context(), &engine.Outcome{Reached: true, Bytes: bytes}); err != nil {
		t.Fatal(err)
	}
}

func TestRenewalsGoTogetherButNotAllAtOnce(t *testing.T) {
	const requests = 1000
	for name, apart := range map[string]time.Duration{"in a burst": 0, "one by one": 4321 * time.Microsecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newWatchedStore()
				e := build(t, "limits: [{name: slots, concurrency: 1000}]", store)
				open := make([]engine.Evaluation, requests)
				for i := range open {
					e.Decide(t.Context(), &order, &open[i])
					time.Sleep(apart)
				}
				time.Sleep(20 * time.Second)
				for i := range open {
					finish(t, &open[i], 0)
				}

				groups := slices.Collect(maps.Values(store.renewals))
				renewals := store.calls - 2*requests
				if renewals < 3*requests || renewals < 10*len(groups) || slices.Max(groups) > requests/10 {
					t.Errorf("%d renewals came in %d groups of up to %d", renewals, len(groups), slices.Max(groups))
				}
			})
		})
	}
}

func TestAReplayRenewsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newWatchedStore()
		e := engine.New(rulesOf(t, "limits: [{name: slots, concurrency: 1}]"), store, engine.Options{Replay: true})
		var v engine.Evaluation
		e.Decide(t.Context(), &order, &v)
		time.Sleep(time.Hour)
		finish(t, &v, 0)
		if len(store.renewals) > 0 {
			t.Errorf("there were %d renewals", len(store.renewals))
		}
	})
}

// The plan's period gives it two counters.
const bandwidth = proClient + "limits: [{name: transfer, key: client, bandwidth: 1GB/day, plans: {pro: 1MB/month}}]"

func expectUsed(t *testing.T, e *engine.Engine, want int64) {
	t.Helper()
	limit := e.Rules().Rules[0]
	typed, err := e.ParseKey(t.Context(), limit, []string{"a"})
	if err != nil {
		t.Fatal(err)
	}
	standing, err := e.Inspect(t.Context(), limit, typed[0])
	if err != nil {
		t.Fatal(err)
	}
	if standing.Used != want {
		t.Errorf("%d units are charged, want %d", standing.Used, want)
	}
}

func attach(t *testing.T, e *engine.Engine) (*engine.Evaluation, *engine.Transfer) {
	v, transfer := new(engine.Evaluation), new(engine.Transfer)
	e.Decide(t.Context(), &order, v)
	v.Charges.Attach(transfer)
	return v, transfer
}

func TestASlowTransferIsChargedWithinTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reserved = 1
		e := build(t, bandwidth, newStore())
		v, transfer := attach(t, e)
		for range 200 { // longer than a reservation's lease
			transfer.Add(100)
			time.Sleep(2 * time.Second)
			synctest.Wait()
			expectUsed(t, e, reserved+transfer.Bytes())
		}
		transfer.Add(7)
		finish(t, v, transfer.Bytes())
		expectUsed(t, e, 20_007)

		e.Decide(t.Context(), &order, v)
		transfer.Add(5 << 20) // by a goroutine that has outlived its request
		finish(t, v, 0)
		expectUsed(t, e, 20_007)
	})
}

func TestAShortTransferAsksTheStoreOnlyAtItsStartAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newWatchedStore()
		v, transfer := attach(t, build(t, bandwidth, store))
		for range 30 {
			transfer.Add(32 << 10)
			time.Sleep(30 * time.Millisecond)
		}
		finish(t, v, transfer.Bytes())
		if store.calls != 2 {
			t.Errorf("the store was asked %d times", store.calls)
		}
	})
}

type socket struct{ closed bool }

func (s *socket) Close() error {
	s.closed = true
	return nil
}

func TestInAnOutageASocketEndsAtWhatWasLastKnownToBeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newWatchedStore()
		e := build(t, bandwidth, store)
		v, transfer := attach(t, e)
		var s socket
		transfer.OpenSocket(&s)
		store.down = true
		for !s.closed && transfer.Bytes() < 2_000_000 {
			transfer.Add(1000)
		}
		transfer.CloseSocket()
		finish(t, v, transfer.Bytes())
		store.down = false
		expectUsed(t, e, 1_000_000)
	})
}
