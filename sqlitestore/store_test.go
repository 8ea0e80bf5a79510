package sqlitestore_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/sqlitestore"
	"github.com/noren/noren/storetest"
)

// TestMain fails if the tests have left a goroutine behind.
func TestMain(m *testing.M) {
	before := runtime.NumGoroutine()
	code := m.Run()
	deadline := time.Now().Add(5 * time.Second)
	for code == 0 && runtime.NumGoroutine() > before {
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, "the tests have leaked a goroutine:")
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			code = 1
		}
		time.Sleep(time.Millisecond)
	}
	os.Exit(code)
}

var (
	now     = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	monthly = noren.Limit{Name: "monthly", Rate: 100, Period: &noren.Period{Months: 1}}
	login   = noren.Limit{Name: "login", Rate: 1, Per: time.Millisecond, Ban: time.Hour}
)

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func newPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "state ?#%.db") }

type store struct {
	*sqlitestore.Store
	tb      testing.TB
	limiter *noren.Limiter
	now     time.Time
}

func open(tb testing.TB, path string, maxBytes int64) *store {
	tb.Helper()
	return openWith(tb, path, sqlitestore.Options{MaxBytes: maxBytes})
}

func openWith(tb testing.TB, path string, options sqlitestore.Options) *store {
	tb.Helper()
	opened, err := sqlitestore.Open(path, options)
	must(tb, err)
	tb.Cleanup(func() { must(tb, opened.Close()) })
	s := &store{Store: opened, tb: tb, now: now}
	s.limiter = noren.New(opened).WithClock(func() time.Time { return s.now })
	return s
}

func (s *store) take(limit noren.Limit, key string, cost int64) noren.Decision {
	s.tb.Helper()
	d, err := s.limiter.AllowN(s.tb.Context(), limit, key, cost)
	must(s.tb, err)
	return d
}

func (s *store) remains(limit noren.Limit, key string, want int64) {
	s.tb.Helper()
	if d, err := s.limiter.Peek(s.tb.Context(), limit, key); err != nil || d.Remaining != want {
		s.tb.Fatalf("%s of %s: got %+v, %v; want %d to remain", limit.Name, key, d, err, want)
	}
}

// pass moves both the store's clock and the bubble's, and lets the writer finish.
func (s *store) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	s.now = s.now.Add(d)
}

// fill charges n keys, in batches.
func (s *store) fill(limit noren.Limit, n int) {
	ops, out := make([]noren.Op, 100), make([]noren.Decision, 100)
	for i := 0; i < n; i += len(ops) {
		for j := range ops {
			ops[j] = noren.Op{Limit: limit, Key: strconv.Itoa(i + j), Cost: 1}
		}
		must(s.tb, s.Apply(s.tb.Context(), s.now, ops, out))
	}
}

// crashed returns a copy of an open store's files, as a kill would leave them.
func crashed(t *testing.T, path string) string {
	t.Helper()
	copied := newPath(t)
	for _, suffix := range []string{"", "-wal"} {
		content, err := os.ReadFile(path + suffix)
		must(t, err)
		must(t, os.WriteFile(copied+suffix, content, 0o600))
	}
	return copied
}

func TestStore(t *testing.T) {
	if testing.Short() {
		t.Skip("commits every step of the whole suite, which takes seconds")
	}
	t.Parallel()
	storetest.Run(t, func(t *testing.T) noren.Store { return open(t, newPath(t), 0).Store })
}

func TestACleanRestartKeepsEveryCounter(t *testing.T) {
	path := newPath(t)
	limits := []noren.Limit{
		monthly,
		{Name: "sliding", Rate: 100, Per: time.Hour},
		{Name: "fixed", Rate: 100, Per: time.Hour, Algorithm: noren.FixedWindow},
		{Name: "bucket", Rate: 7, Per: time.Hour, Burst: 100},
	}
	slots := noren.Limit{Name: "slots", Rate: 1, Per: time.Hour, Algorithm: noren.Concurrency}
	s := open(t, path, 0)
	s.take(slots, "key", 1)
	var before []noren.Decision
	for _, limit := range limits {
		for i := range 5 {
			s.now = now.Add(time.Duration(i) * time.Minute)
			s.take(limit, "key", 20)
		}
		before = append(before, s.take(limit, "key", 30))
	}
	must(t, s.Close())
	if _, err := s.limiter.Allow(t.Context(), monthly, "key"); !errors.Is(err, sqlitestore.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}

	for range 2 {
		restarted := open(t, path, 0)
		restarted.now = s.now
		for i, limit := range limits {
			if after := restarted.take(limit, "key", 30); after != before[i] || after.Allowed {
				t.Errorf("%s: got %+v, want %+v", limit.Name, after, before[i])
			}
		}
		restarted.remains(slots, "key", 1)
		must(t, restarted.Close())
	}
}

// In a bubble the writer's clock stands still unless the test moves it, and
// Wait tells when the writer is at rest.
func TestACrashKeepsQuotasAndBansAtEveryStageOfFolding(t *testing.T) {
	if testing.Short() {
		t.Skip("folds 21,000 counters, which takes seconds")
	}
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := open(t, path, 0)
		s.take(login, "key", 1)
		s.take(login, "key", 1)
		s.take(monthly, "reset", 100)
		must(t, s.limiter.Reset(t.Context(), monthly, "reset"))
		for round, keys := range []int{300, 21_000, 300} {
			s.fill(monthly, keys)
			if round == 2 {
				time.Sleep(time.Minute)
			}
			synctest.Wait()
			after := open(t, crashed(t, path), 0)
			after.now = now.Add(time.Minute)
			after.remains(monthly, "299", int64(99-round))
			after.remains(monthly, "20999", 100-int64(min(round, 1)))
			after.remains(monthly, "reset", 100)
			after.remains(login, "key", 0)
		}
	})
}

func TestAnEvictedQuotaComesBackWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("commits 12,000 charges, which takes seconds")
	}
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const keys = 6000 // twice what fits in memory
		s := open(t, newPath(t), noren.MinMaxBytes)
		s.take(login, "key", 1)
		s.take(login, "key", 1)
		s.fill(monthly, keys)
		time.Sleep(time.Second) // begins a fold, which the next charges overlap
		s.fill(monthly, keys)
		if stats := s.Stats(); stats.Keys > 5000 || stats.Evictions > 1 || stats.Bytes > noren.MinMaxBytes {
			t.Fatalf("%+v", stats)
		}
		for first := range 2 { // from the journal, and a minute later from the table
			for i := first; i < keys; i += 47 {
				s.remains(monthly, strconv.Itoa(i), 98)
			}
			s.pass(time.Minute)
		}
		s.remains(login, "key", 0)
	})
}

func query(t *testing.T, path, statement string) (n int) {
	t.Helper()
	plain := filepath.Join(filepath.Dir(path), "plain.db")
	must(t, os.Rename(path, plain))
	db, err := sql.Open("sqlite", plain)
	must(t, err)
	if err := db.QueryRowContext(t.Context(), statement).Scan(&n); !errors.Is(err, sql.ErrNoRows) {
		must(t, err)
	}
	must(t, errors.Join(db.Close(), os.Rename(plain, path)))
	return n
}

func TestExpiredRowsAreDeleted(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the writer through 22 minutes of ticks, which takes seconds")
	}
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := open(t, path, 0)
		s.fill(noren.Limit{Name: "brief", Rate: 1, Period: &noren.Period{Every: time.Minute}}, 2000)
		s.pass(2 * time.Minute)
		s.take(monthly, "key", 1)
		s.pass(20 * time.Minute)
		must(t, s.Close())
		if rows := query(t, path, "SELECT (SELECT count(*) FROM counters) + (SELECT count(*) FROM journal)"); rows != 1 {
			t.Errorf("%d rows are left, want 1", rows)
		}
	})
}

func TestAFileThatCannotBeUsedIsRefusedUntouched(t *testing.T) {
	overwrite := func(t *testing.T, path string, at int, with []byte) {
		content, err := os.ReadFile(path)
		must(t, err)
		copy(content[at:], with)
		must(t, os.WriteFile(path, content, 0o600))
	}
	for name, test := range map[string]struct {
		spoil func(t *testing.T, path string)
		want  error
	}{
		"text":      {func(t *testing.T, path string) { overwrite(t, path, 0, []byte("upstream: http://")) }, sqlitestore.ErrCorrupt},
		"a page":    {func(t *testing.T, path string) { overwrite(t, path, 2*4096, make([]byte, 4096)) }, sqlitestore.ErrCorrupt},
		"cut short": {func(t *testing.T, path string) { must(t, os.Truncate(path, 5*4096)) }, sqlitestore.ErrCorrupt},
		"another's": {func(t *testing.T, path string) { query(t, path, "PRAGMA application_id = 0") }, sqlitestore.ErrCorrupt},
		"journal":   {func(t *testing.T, path string) { query(t, path, "INSERT INTO journal VALUES (1, x'00')") }, sqlitestore.ErrCorrupt},
		"rates":     {func(t *testing.T, path string) { query(t, path, "INSERT INTO rates VALUES (x'00')") }, sqlitestore.ErrCorrupt},
		"newer":     {func(t *testing.T, path string) { query(t, path, "PRAGMA user_version = 4") }, sqlitestore.ErrNewer},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			s := open(t, path, 0)
			s.fill(monthly, 1000)
			must(t, s.Close())
			test.spoil(t, path)
			before, _ := os.ReadFile(path)
			if _, err := sqlitestore.Open(path, sqlitestore.Options{}); !errors.Is(err, test.want) {
				t.Fatalf("got %v, want %v", err, test.want)
			}
			after, _ := os.ReadFile(path)
			if files, _ := os.ReadDir(filepath.Dir(path)); !bytes.Equal(before, after) || len(files) != 1 {
				t.Errorf("the file was changed, or others were left: %v", files)
			}
		})
	}
}

func TestALogThatSQLiteWouldDiscardStopsTheStart(t *testing.T) {
	path := newPath(t)
	open(t, path, 0).take(monthly, "key", 1)
	for suffix, content := range map[string]string{"": "", "-wal": "overwritten"} {
		copied := crashed(t, path)
		must(t, os.WriteFile(copied+suffix, []byte(content), 0o600))
		if _, err := sqlitestore.Open(copied, sqlitestore.Options{}); !errors.Is(err, sqlitestore.ErrCorrupt) {
			t.Errorf("%q: got %v", suffix, err)
		}
	}
}

func TestAFileHasOneOwnerAndNeedsItsFolder(t *testing.T) {
	path := newPath(t)
	s := open(t, path, 0)
	if _, err := sqlitestore.Open(path, sqlitestore.Options{}); !errors.Is(err, sqlitestore.ErrInUse) {
		t.Errorf("a second owner: %v", err)
	}
	s.take(monthly, "key", 1)
	if _, err := sqlitestore.Open(filepath.Join(path+".d", "x.db"), sqlitestore.Options{}); !errors.Is(err, sqlitestore.ErrUnwritable) {
		t.Errorf("no folder: %v", err)
	}
}

func BenchmarkDurableCharge(b *testing.B) {
	s := open(b, newPath(b), 0)
	limit := noren.Limit{Name: "monthly", Rate: 1e12, Period: monthly.Period}
	const callers = 64
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := caller; i < b.N; i += callers {
				s.take(limit, strconv.Itoa(i%10_000), 1)
			}
		})
	}
	running.Wait()
}

func BenchmarkOpenWithAMillionCounters(b *testing.B) {
	for _, limit := range []noren.Limit{monthly, {Name: "sliding", Rate: 100, Per: time.Hour}} {
		path := newPath(b)
		s := open(b, path, 0)
		s.fill(limit, 1e6)
		must(b, s.Close())
		b.Run(limit.Name, func(b *testing.B) {
			for b.Loop() {
				s := open(b, path, 0)
				s.remains(limit, "999999", 99)
				b.StopTimer()
				must(b, s.Close())
				b.StartTimer()
			}
		})
	}
}
