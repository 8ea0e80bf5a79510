package sqlitestore_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/sqlitestore"
)

// A watchedStore has a folder of its own, and remembers what it reports.
type watchedStore struct {
	*store
	path     string
	repairs  chan sqlitestore.Repair
	failures chan error
}

// coldQuotas are only in the file, as evicted ones are.
const coldQuotas = 300

// openWatched returns a store in its second life, with quotas in the table, in the
// journal and in memory, a ban and a rate.
func openWatched(t *testing.T) *watchedStore {
	w := &watchedStore{
		path:     filepath.Join(t.TempDir(), "folder", "state.db"),
		repairs:  make(chan sqlitestore.Repair, 100),
		failures: make(chan error, 100),
	}
	must(t, os.Mkdir(filepath.Dir(w.path), 0o700))
	first := open(t, w.path, noren.MinMaxBytes)
	first.take(login, "key", 1)
	first.take(login, "key", 1)
	first.fill(monthly, coldQuotas)
	must(t, first.Close())

	w.store = openWith(t, w.path, sqlitestore.Options{
		MaxBytes:  noren.MinMaxBytes,
		OnRepair:  func(repair sqlitestore.Repair) { w.repairs <- repair },
		OnFailure: func(err error) { w.failures <- err },
	})
	w.take(monthly, "folded", 5)
	w.pass(time.Second)
	w.take(monthly, "journaled", 5)
	w.take(hourly, "key", 5)
	synctest.Wait()
	return w
}

func hasEverything(s *store) {
	s.tb.Helper()
	s.now = now.Add(time.Minute)
	for i := 0; i < coldQuotas; i += 7 {
		s.remains(monthly, strconv.Itoa(i), 99)
	}
	s.remains(monthly, "folded", 95)
	s.remains(monthly, "journaled", 95)
	s.remains(hourly, "key", 95)
	s.remains(login, "key", 0)
}

const somebodys = "somebody's file"

func overwrite(path string) error { return os.WriteFile(path, []byte(somebodys), 0o600) }

func replace(path string) error {
	return errors.Join(overwrite(path+".new"), os.Rename(path+".new", path))
}

func TestADisplacedFileIsWrittenAnew(t *testing.T) {
	if testing.Short() {
		t.Skip("repairs 18 files, which takes seconds")
	}
	t.Parallel()
	mishaps := map[string]struct {
		happen func(path string) error
		kept   int
	}{
		"deleted":         {os.Remove, 0},
		"moved":           {func(path string) error { return os.Rename(path, path+".old") }, 0},
		"replaced":        {replace, 1},
		"overwritten":     {overwrite, 1},
		"log deleted":     {func(path string) error { return os.Remove(path + "-wal") }, 0},
		"log replaced":    {func(path string) error { return replace(path + "-wal") }, 1},
		"log overwritten": {func(path string) error { return overwrite(path + "-wal") }, 1},
		"folder deleted":  {func(path string) error { return os.RemoveAll(filepath.Dir(path)) }, 0},
		"folder moved":    {func(path string) error { return os.Rename(filepath.Dir(path), filepath.Dir(path)+".old") }, 0},
	}
	for name, mishap := range mishaps {
		for _, next := range []string{"traffic", "a stop"} {
			t.Run(name+" before "+next, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := openWatched(t)
					must(t, mishap.happen(w.path))
					if next == "a stop" {
						must(t, w.Close())
						hasEverything(open(t, w.path, 0))
					} else {
						w.take(monthly, "meanwhile", 1)
						hasEverything(w.store)
						w.pass(time.Second)
						after := w.afterACrash(t, w.path)
						hasEverything(after)
						after.remains(monthly, "meanwhile", 99)
					}
					w.keptAside(t, mishap.kept, somebodys)
				})
			})
		}
	}
}

// keptAside checks that there was one repair, which kept n files with that content.
func (w *watchedStore) keptAside(t *testing.T, n int, content string) {
	t.Helper()
	if len(w.repairs) != 1 {
		t.Fatalf("%d repairs, want 1", len(w.repairs))
	}
	repair := <-w.repairs
	if len(repair.KeptAside) != n || repair.Incomplete || repair.Cause == nil {
		t.Fatalf("got %+v, want %d files kept", repair, n)
	}
	for _, path := range repair.KeptAside {
		if string(read(t, path)) != content {
			t.Errorf("%s has been changed", path)
		}
	}
}

func TestABackupCopiedOverTheFileIsKeptAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWatched(t)
		backup := read(t, w.path)
		w.pass(time.Second)
		must(t, os.WriteFile(w.path, backup, 0o600))
		w.pass(time.Second)
		w.keptAside(t, 1, string(backup))
		hasEverything(w.afterACrash(t, w.path))
	})
}

func TestAFileBehindALinkIsWrittenAnewWhereTheLinkLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, target := newPath(t), newPath(t)
		must(t, os.Symlink(target, link))
		s := open(t, link, 0)
		s.take(monthly, "key", 5)
		must(t, os.Remove(target))
		s.pass(time.Second)
		s.afterACrash(t, target).remains(monthly, "key", 95)
	})
}

func TestARepairThatFailsIsReportedAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWatched(t)
		folder := filepath.Dir(w.path)
		must(t, errors.Join(os.RemoveAll(folder), overwrite(folder)))
		w.pass(time.Second)
		if len(w.failures) != 1 {
			t.Errorf("%d failures were reported", len(w.failures))
		}
		if _, err := w.limiter.Allow(t.Context(), monthly, "journaled"); err == nil {
			t.Error("a quota was charged without a file")
		}
		if err := w.limiter.Reset(t.Context(), hourly, "other"); err == nil {
			t.Error("a reset was confirmed without a file")
		}
		must(t, os.Remove(folder))
		w.pass(time.Second)
		hasEverything(w.afterACrash(t, w.path))
	})
}

func TestAnotherStoresFileIsLeftInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := openWatched(t)
		must(t, errors.Join(os.Remove(w.path), os.Remove(w.path+"-wal")))
		other := open(t, w.path, 0)
		other.take(monthly, "other", 1)
		w.pass(3 * time.Second)
		err := w.Close()
		if !errors.Is(err, sqlitestore.ErrInUse) || len(w.repairs) != 0 {
			t.Fatalf("got %v, and %d repairs", err, len(w.repairs))
		}
		_, saved, _ := strings.Cut(err.Error(), "the counts are saved in ")
		hasEverything(open(t, saved, 0))
		other.afterACrash(t, w.path).remains(monthly, "other", 99)
	})
}
