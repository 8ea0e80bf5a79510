package noren_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/storetest"
)

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) noren.Store { return noren.NewMemoryStore(noren.MemoryOptions{}) })
}

// smallStore is a store that fills quickly, on a clock that the test moves.
type smallStore struct {
	*noren.MemoryStore
	t       *testing.T
	limiter *noren.Limiter
	now     time.Time
}

const smallStoreKeys = noren.MinMaxBytes / 64 // more than it can hold

func newSmallStore(t *testing.T, maxBytes int64) *smallStore {
	s := &smallStore{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.MemoryStore = noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: maxBytes})
	s.limiter = noren.New(s.MemoryStore).WithClock(func() time.Time { return s.now })
	return s
}

func (s *smallStore) allow(limit noren.Limit, key string, cost int64) noren.Decision {
	d, err := s.limiter.AllowN(s.t.Context(), limit, key, cost)
	if err != nil {
		s.t.Fatalf("key %s: %v", key, err)
	}
	return d
}

func (s *smallStore) flood(limit noren.Limit, prefix string, keys int) {
	for i := range keys {
		s.now = s.now.Add(time.Microsecond)
		s.allow(limit, prefix+strconv.Itoa(i), 1)
	}
}

func TestOneOffKeysStayUnderTheCapAndAreFreedAfterExpiry(t *testing.T) {
	if testing.Short() {
		t.Skip("decides on half a million keys, which takes seconds")
	}
	t.Parallel()
	const maxBytes = 2_200_000 // just enough for two shards
	s := newSmallStore(t, maxBytes)
	limit := noren.Limit{Name: "api", Rate: 100, Per: time.Hour}
	for round := range 10 { // 16 times what fits; a benchmark tries ten million
		s.flood(limit, strconv.Itoa(round)+"-", 55_000)
		if stats := s.Stats(); stats.Bytes > maxBytes {
			t.Fatalf("after round %d: %+v", round, stats)
		}
	}
	s.now = s.now.Add(time.Hour + time.Second)
	s.flood(limit, "later", 100)
	if stats := s.Stats(); stats.Keys != 100 {
		t.Errorf("after expiry: %+v, want only the 100 new keys", stats)
	}
}

func TestAFloodDoesNotFreeAnExhaustedKey(t *testing.T) {
	for _, limit := range []noren.Limit{
		{Name: "sliding", Rate: 10, Per: time.Hour},
		{Name: "bucket", Rate: 10, Per: time.Hour, Burst: 10},
		{Name: "every key is exhausted", Rate: 1, Per: time.Hour, Burst: 1},
	} {
		t.Run(limit.Name, func(t *testing.T) {
			s := newSmallStore(t, noren.MinMaxBytes)
			s.allow(limit, "before the flood", limit.Rate)
			s.flood(limit, "a", 10*smallStoreKeys)
			s.allow(limit, "refused in the flood", limit.Rate)
			s.allow(limit, "refused in the flood", 1)
			s.flood(limit, "b", 10*smallStoreKeys)
			for _, key := range []string{"before the flood", "refused in the flood"} {
				if s.allow(limit, key, 1).Allowed {
					t.Errorf("the key %q got a fresh allowance", key)
				}
			}
			if s.Stats().Evictions == 0 {
				t.Error("no eviction was counted")
			}
		})
	}
}

func TestRefilledKeysGoFirstThenTheLeastSpent(t *testing.T) {
	s := newSmallStore(t, noren.MinMaxBytes)
	long := noren.Limit{Name: "long", Rate: 100, Per: time.Hour}
	short := noren.Limit{Name: "short", Rate: 1, Per: time.Millisecond}
	const heavyKeys = 1000
	for i := range heavyKeys {
		s.allow(long, "heavy"+strconv.Itoa(i), 30)
	}
	for round := range 40 {
		s.flood(short, strconv.Itoa(round)+"-", 500)
		s.now = s.now.Add(time.Second)
	}
	if stats := s.Stats(); stats.Evictions != 0 {
		t.Fatalf("evicted while refilled keys were left: %+v", stats)
	}
	s.flood(long, "light", 10*smallStoreKeys)
	for i := range heavyKeys {
		if d := s.allow(long, "heavy"+strconv.Itoa(i), 1); d.Remaining != 69 {
			t.Fatalf("heavy key %d has %d left, want 69", i, d.Remaining)
		}
	}
}

func TestAStoreFullOfRefusedKeysTurnsNewKeysAwayAndRecovers(t *testing.T) {
	s := newSmallStore(t, noren.MinMaxBytes)
	limit := noren.Limit{Name: "api", Rate: 1, Per: time.Minute}
	held := 0
	for ; held <= smallStoreKeys; held++ {
		if _, err := s.limiter.Allow(t.Context(), limit, strconv.Itoa(held)); errors.Is(err, noren.ErrFull) {
			break
		}
		s.allow(limit, strconv.Itoa(held), 1)
	}
	if held > smallStoreKeys {
		t.Fatal("the store never reported ErrFull")
	}
	for i := range held {
		if s.allow(limit, strconv.Itoa(i), 1).Allowed {
			t.Fatalf("key %d was freed", i)
		}
	}
	s.now = s.now.Add(time.Minute)
	if !s.allow(limit, "new", 1).Allowed {
		t.Error("a new key is refused after the others have expired")
	}
}

func TestSlidingLogsCountAgainstTheCap(t *testing.T) {
	s := newSmallStore(t, noren.MinMaxBytes)
	limit := noren.Limit{Name: "api", Rate: 5000, Per: time.Minute}
	for i := range 100_000 {
		s.now = s.now.Add(time.Millisecond)
		s.allow(limit, strconv.Itoa(i%50), 1)
		if stats := s.Stats(); stats.Bytes > noren.MinMaxBytes {
			t.Fatalf("after %d requests: %+v", i, stats)
		}
	}
	if s.Stats().Evictions == 0 {
		t.Error("the logs never filled the store")
	}
}

func TestAFloodEvictsNeitherASlotNorABan(t *testing.T) {
	s := newSmallStore(t, noren.MinMaxBytes)
	slots := noren.Limit{Name: "slots", Algorithm: noren.Concurrency, Rate: 100, Per: time.Hour}
	login := noren.Limit{Name: "login", Rate: 1, Per: time.Millisecond, Ban: time.Hour}
	s.allow(slots, "key", 1)
	s.allow(login, "key", 1)
	s.allow(login, "key", 1)
	s.flood(noren.Limit{Name: "api", Rate: 1, Per: time.Hour}, "", 10*smallStoreKeys)
	if slot, attempt := s.allow(slots, "key", 1), s.allow(login, "key", 1); slot.Remaining != 98 || !attempt.Banned {
		t.Errorf("got %+v and %+v", slot, attempt)
	}
}
