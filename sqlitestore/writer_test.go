package sqlitestore

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// These tests take the writer's steps themselves, to stop between any two.

var instant = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func idleWriter(t *testing.T, path string) *writer {
	w, err := openWriter(path, Options{MaxBytes: 4 << 20})
	check(t, err)
	t.Cleanup(func() { check(t, w.close()) })
	return w
}

// afterACrash opens a copy of the writer's files.
func afterACrash(t *testing.T, w *writer) *writer {
	path := filepath.Join(t.TempDir(), "copy.db")
	for _, suffix := range []string{"", logSuffix} {
		content, err := os.ReadFile(w.path + suffix)
		check(t, err)
		check(t, os.WriteFile(path+suffix, content, 0o600))
	}
	return idleWriter(t, path)
}

func TestACrashAtAnyStepOfACompactionKeepsTheNewestRates(t *testing.T) {
	const keys = 20
	limit := noren.Limit{Name: "api", Rate: 1000, Per: time.Hour}
	w := idleWriter(t, filepath.Join(t.TempDir(), "state.db"))
	now := instant
	clock := func() time.Time { return now }
	limiter := noren.New(w.memory).WithClock(clock)
	change := func(round int) {
		now = now.Add(time.Second)
		for key := range keys {
			_, err := limiter.Allow(t.Context(), limit, strconv.Itoa(key))
			check(t, err)
		}
		check(t, limiter.Reset(t.Context(), limit, strconv.Itoa(round%keys)))
		check(t, w.save(retryIfFew))
	}
	for round := range 40 {
		change(round)
	}

	check(t, w.rates.beginCompaction(w.file()))
	for step := 0; w.rates.compacting; step++ {
		check(t, w.rates.compactStep(w.file()))
		change(step)
		restored := noren.New(afterACrash(t, w).memory).WithClock(clock)
		for key := range keys {
			want, _ := limiter.Peek(t.Context(), limit, strconv.Itoa(key))
			if got, err := restored.Peek(t.Context(), limit, strconv.Itoa(key)); err != nil || got != want {
				t.Fatalf("step %d, key %d: got %+v, %v; want %+v", step, key, got, err, want)
			}
		}
	}
}

func TestAFileOverwrittenWhileTheShadowCopyIsRenewedLosesNothing(t *testing.T) {
	const used = 1 // where a quota's state has its count
	records := make([]counter.Record, 2500)
	for i := range records {
		binary.BigEndian.PutUint16(records[i].ID[:], uint16(i))
		records[i].State[used] = 1
	}
	w := idleWriter(t, filepath.Join(t.TempDir(), "state.db"))
	w.ledger.Append(instant, records)
	check(t, w.foldAll())

	check(t, w.shadow.renew(w.path))
	for step := 0; w.shadow.copying; step++ {
		w.stepBackground()
		for _, i := range []int{step, len(records) - 1 - step} { // one that is copied, and one that is not yet
			records[i].State[used]++
			w.ledger.Append(instant, records[i:i+1])
		}
		check(t, w.foldAll())
		check(t, os.WriteFile(w.path, nil, 0o600))
		check(t, w.save(retryIfFew))
		for _, want := range records {
			if got, err := w.file().readCounter(want.ID); err != nil || got.State[used] != want.State[used] {
				t.Fatalf("step %d: got %+v, %v; want %+v", step, got, err, want)
			}
		}
	}
}
