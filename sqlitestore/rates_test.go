package sqlitestore_test

import (
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
)

var (
	hourly = noren.Limit{Name: "hourly", Rate: 100, Per: time.Hour}
	short  = noren.Limit{Name: "short", Rate: 100, Per: 30 * time.Second}
)

// afterACrash opens a copy of the store's files, on the same clock.
func (s *store) afterACrash(t *testing.T, path string) *store {
	t.Helper()
	after := open(t, crashed(t, path), 0)
	after.now = s.now
	return after
}

func TestACrashKeepsLongRatesThatAreASecondOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []noren.Limit{
			{Name: "sliding", Rate: 100, Per: time.Minute},
			{Name: "fixed", Rate: 100, Per: time.Minute, Algorithm: noren.FixedWindow},
			{Name: "bucket", Rate: 1, Per: 30 * time.Second, Burst: 100},
			{Name: "leaky", Rate: 1, Per: time.Minute, Burst: 100, Queue: 5},
		}
		path := newPath(t)
		for life := range int64(3) {
			s := open(t, path, 0)
			for _, limit := range limits {
				s.remains(limit, "key", 100-10*life)
				s.take(limit, "key", 10)
			}
			s.pass(time.Second)
			path = crashed(t, path)
		}
	})
}

func TestACrashBringsBackNoReplacedState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []noren.Limit{hourly, short, monthly, {Name: "ban", Rate: 100, Per: time.Hour, Ban: time.Hour}}
		path := newPath(t)
		s := open(t, path, 0)
		tickets := map[string]noren.Ticket{}
		for _, limit := range limits {
			tickets[limit.Name] = s.take(limit, "refunded", 100).Ticket
			s.take(limit, "reset", 100)
			s.take(limit, "reset", 1)
		}
		must(t, s.Close())

		s = open(t, path, 0)
		for _, limit := range limits {
			must(t, s.limiter.Reset(t.Context(), limit, "reset"))
			s.afterACrash(t, path).remains(limit, "reset", 100) // no time has passed
		}
		for _, limit := range limits {
			_, err := s.limiter.Settle(t.Context(), limit, "refunded", new(tickets[limit.Name]), 0)
			must(t, err)
		}
		s.fill(short, 5000) // sweeps the refunded keys out of memory
		s.pass(time.Second)
		after := s.afterACrash(t, path)
		for _, limit := range limits {
			after.remains(limit, "refunded", 100)
		}
	})
}

func TestAFloodOfOneOffKeysLeavesTheFileBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 10 MB of changes, which takes seconds")
	}
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := open(t, path, noren.MinMaxBytes)
		daily := noren.Limit{Name: "daily", Rate: 100, Per: 24 * time.Hour}
		s.take(daily, "spent", 100)
		for round := range 80 { // some 10 MB of changes
			s.fill(noren.Limit{Name: strconv.Itoa(round), Rate: 100, Per: time.Minute}, 3000)
			s.pass(time.Second)
			s.now = s.now.Add(time.Minute)
		}
		info, err := os.Stat(path)
		must(t, err)
		if info.Size() > 6<<20 {
			t.Errorf("the file has %d bytes", info.Size())
		}
		after := open(t, crashed(t, path), noren.MinMaxBytes)
		after.now = s.now
		after.remains(daily, "spent", 0)
	})
}

func TestAClockThatRunsAheadDeletesNoRunningCount(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		daily := noren.Limit{Name: "daily", Rate: 100, Period: &noren.Period{Days: 1}}
		path := newPath(t)
		s := open(t, path, 0)
		s.take(daily, "untouched", 40)
		s.take(hourly, "untouched", 40)
		s.take(login, "untouched", 1)
		s.take(login, "untouched", 1)

		for range 2 { // the second life starts on the wrong clock
			s.now = now.AddDate(0, 0, 30)
			s.fill(daily, 1000)
			s.pass(18 * time.Minute) // pruning visits every row
			must(t, s.Close())
			s = open(t, path, 0)
		}

		s.now = now.Add(36 * time.Minute)
		s.take(hourly, "since", 10)
		s.pass(time.Second)
		after := s.afterACrash(t, path)
		after.remains(daily, "untouched", 60)
		after.remains(hourly, "untouched", 60)
		after.remains(login, "untouched", 0)
		after.remains(hourly, "since", 90)
	})
}
