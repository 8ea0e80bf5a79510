package sqlitestore_test

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/usage"
)

// bill charges each of n keys one unit, with a row of usage.
func (s *store) bill(n int) {
	s.tb.Helper()
	ops, out := make([]noren.Op, 10), make([]noren.Decision, 10)
	for i := 0; i < n; i += len(ops) {
		for j := range ops {
			key := "customer-" + strconv.Itoa(i+j)
			ops[j] = noren.Op{Limit: monthly, Key: key, Cost: 1, Account: &usage.Account{Label: usage.Label{Key: key}, Limit: monthly.Rate}}
		}
		must(s.tb, s.Apply(s.tb.Context(), s.now, ops, out))
	}
}

func (s *store) expectBilled(keys int, each int64) {
	s.tb.Helper()
	used := map[string]int64{}
	must(s.tb, s.Records().Rows(s.tb.Context(), monthly.Name, now, now.Add(time.Hour), func(row usage.Row) { used[row.Key] += row.Used }))
	for key, units := range used {
		if units != each {
			s.tb.Fatalf("%s has used %d, want %d", key, units, each)
		}
	}
	if len(used) != keys {
		s.tb.Fatalf("%d keys have rows, want %d", len(used), keys)
	}
}

func TestRowsOutlastEvictionAFoldAndACrash(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const keys = 1000 // more than the memory holds, and than a page of a list
		path := newPath(t)
		s := open(t, path, noren.MinMaxBytes)
		s.bill(keys)
		s.pass(time.Second)
		s.bill(keys)
		synctest.Wait()
		if stats := s.Stats(); stats.Keys >= keys || stats.Bytes > noren.MinMaxBytes {
			t.Fatalf("the memory has %+v", stats)
		}
		s.expectBilled(keys, 2)
		open(t, crashed(t, path), 0).expectBilled(keys, 2)
	})
}

func TestRowsAndBlocksOutlastAFileThatIsOverwritten(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := openWatched(t)
		w.bill(300)
		must(t, w.Records().SetBlock(t.Context(), now, "lifted", now.Add(time.Hour)))
		must(t, w.Records().SetBlock(t.Context(), now, "kept", now.Add(time.Hour)))
		w.pass(time.Minute)
		must(t, w.Records().SetBlock(t.Context(), now, "lifted", now))
		must(t, overwrite(w.path))
		w.pass(2 * time.Second)
		must(t, w.Close())

		reopened := open(t, w.path, 0)
		reopened.expectBilled(300, 1)
		if blocks, err := reopened.Records().Blocks(t.Context()); err != nil || len(blocks) != 1 || !blocks["kept"].Equal(now.Add(time.Hour)) {
			t.Errorf("got %v, %v", blocks, err)
		}
	})
}

func TestAFileOfFormat2OpensWhole(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	s := open(t, path, 0)
	s.take(monthly, "key", 5)
	must(t, s.Close())
	for _, step := range []string{
		"DROP INDEX lists", "ALTER TABLE counters DROP list", "ALTER TABLE counters DROP position", "ALTER TABLE counters DROP data", "PRAGMA user_version = 2",
	} {
		query(t, path, step)
	}

	s = open(t, path, 0)
	s.remains(monthly, "key", 95)
	s.bill(10)
	s.expectBilled(10, 1)
}
