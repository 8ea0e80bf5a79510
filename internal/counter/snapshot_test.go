package counter_test

import (
	"bytes"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// A mapLedger is a ledger in memory.
type mapLedger struct {
	records   sync.Map
	afterLoad func()
}

func (*mapLedger) Salt() []byte { return []byte("salt") }

func (l *mapLedger) Load(id counter.RecordID) (counter.Record, error) {
	stored, _ := l.records.Load(id)
	record, _ := stored.(counter.Record)
	if l.afterLoad != nil {
		l.afterLoad()
	}
	return record, nil
}

func (l *mapLedger) Append(_ time.Time, records []counter.Record) func() error {
	for _, record := range records {
		l.records.Store(record.ID, record)
	}
	return func() error { return nil }
}

// A testStore is a table behind the library's API, on a clock that the test moves.
type testStore struct {
	*counter.Table
	t   *testing.T
	now time.Time
}

const smallStoreKeys = noren.MinMaxBytes / 64 // more than the smallest store can hold

func newStore(t *testing.T, maxBytes int64) *testStore {
	memory := noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: maxBytes})
	return &testStore{Table: (*counter.Table)(memory), t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func newLedgerStore(t *testing.T, ledger *mapLedger, maxBytes int64) *testStore {
	s := newStore(t, maxBytes)
	s.SetLedger(ledger, nil)
	return s
}

func (s *testStore) allow(limit noren.Limit, key string, cost int64) noren.Decision {
	return s.apply(noren.Op{Limit: limit, Key: key, Cost: cost})
}

func (s *testStore) flood(limit noren.Limit, prefix string, keys int) {
	for i := range keys {
		s.now = s.now.Add(time.Microsecond)
		s.allow(limit, prefix+strconv.Itoa(i), 1)
	}
}

func (s *testStore) apply(op noren.Op) noren.Decision {
	out := make([]noren.Decision, 1)
	memory := (*noren.MemoryStore)(s.Table)
	if err := memory.Apply(s.t.Context(), s.now, []noren.Op{op}, out); err != nil {
		s.t.Helper()
		s.t.Fatal(err)
	}
	return out[0]
}

func joined(pieces iter.Seq[[]byte]) []byte {
	var all bytes.Buffer
	for piece := range pieces {
		all.Write(piece)
	}
	return all.Bytes()
}

func (s *testStore) restore(piece []byte) {
	s.t.Helper()
	if err := s.Restore(piece); err != nil {
		s.t.Fatal(err)
	}
}

func TestRestoredChangesDecideAsTheOriginalDoes(t *testing.T) {
	t.Parallel()
	limits := []noren.Limit{
		{Name: "api", Rate: 40, Per: time.Minute},
		{Name: "api", Rate: 60, Per: 2 * time.Minute, CountRefused: true},
		{Name: "api", Rate: 40, Per: time.Minute, Algorithm: noren.FixedWindow},
		{Name: "api", Rate: 1, Per: 2 * time.Second, Burst: 40},
	}
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 1))
		live := newLedgerStore(t, &mapLedger{}, noren.MinMaxBytes)
		var saved []byte
		limit := limits[0]
		var charges []noren.Op
		for step := range 2000 {
			live.now = live.now.Add(time.Duration(random.IntN(600)) * time.Millisecond)
			op := noren.Op{Limit: limit, Key: strconv.Itoa(random.IntN(3)), Cost: 1 + random.Int64N(3)}
			switch n := random.IntN(200); {
			case n == 0:
				live.now = live.now.Add(time.Duration(random.IntN(300)-100) * time.Second)
			case n == 1:
				limit = limits[random.IntN(len(limits))]
			case n == 2:
				op.Action = noren.Reset
				live.apply(op)
			case n == 3:
				saved = joined(live.Snapshot())
			case n < 40 && len(charges) > 0:
				settle := charges[max(0, len(charges)-1-random.IntN(30))]
				settle.Action, settle.Cost = noren.Settle, random.Int64N(4)
				live.apply(settle)
			case n < 60:
				live.apply(noren.Op{Action: noren.Peek, Limit: limit}) // sweeps, if that is due
				saved = append(saved, joined(live.Changes())...)
				restored := newLedgerStore(t, &mapLedger{}, noren.MinMaxBytes)
				restored.restore(saved)
				if diff := differenceInWaits(live, restored, limit); diff != "" {
					t.Fatalf("seed %d, step %d: %s", seed, step, diff)
				}
			default:
				op.Ticket = live.apply(op).Ticket
				charges = append(charges, op)
			}
		}
	}
}

// differenceInWaits asks both stores about several costs, which shows where a
// window's events lie.
func differenceInWaits(live, restored *testStore, limit noren.Limit) string {
	restored.now = live.now
	for key := range 3 {
		for cost := int64(1); cost <= 40; cost += 3 {
			peek := noren.Op{Action: noren.Peek, Limit: limit, Key: strconv.Itoa(key), Cost: cost}
			if want, got := live.apply(peek), restored.apply(peek); got != want {
				return fmt.Sprintf("key %d, cost %d: got %+v, want %+v", key, cost, got, want)
			}
		}
	}
	return ""
}

func TestChangesCostWhatHasChanged(t *testing.T) {
	s := newLedgerStore(t, &mapLedger{}, 0)
	limit := noren.Limit{Name: "api", Rate: 5000, Per: time.Hour}
	s.flood(limit, "idle", 10_000)
	for range 3000 {
		s.now = s.now.Add(time.Second)
		s.allow(limit, "busy", 1)
	}
	joined(s.Changes())

	s.now = s.now.Add(5 * time.Second)
	s.allow(limit, "busy", 1)
	s.flood(noren.Limit{Name: "short", Rate: 5, Per: 59 * time.Second}, "", 100)
	s.flood(noren.Limit{Name: "quick", Rate: 1, Per: time.Second, Burst: 59}, "", 100)
	if size := len(joined(s.Changes())); size == 0 || size > 64 {
		t.Errorf("one more charge to a full window takes %d bytes", size)
	}
	if size := len(joined(s.Changes())); size != 0 {
		t.Errorf("no change takes %d bytes", size)
	}
}

func TestRestoreWithoutALedgerSaysSo(t *testing.T) {
	s := newStore(t, 0)
	s.allow(noren.Limit{Name: "api", Rate: 5, Per: time.Hour}, "key", 1)
	err := newStore(t, 0).Restore(joined(s.Snapshot()))
	if err == nil || !strings.Contains(err.Error(), "Ledger") {
		t.Errorf("got %v", err)
	}
}

// The store has one shard. Were it locked during the load, this would never end.
func TestALoadHoldsUpNoOtherKeyAndCannotGoStale(t *testing.T) {
	ledger := &mapLedger{}
	s := newLedgerStore(t, ledger, noren.MinMaxBytes)
	quota := noren.Limit{Name: "quota", Rate: 10, Period: &noren.Period{}}
	ledger.afterLoad = func() {
		ledger.afterLoad = nil
		s.allow(quota, "cold", 3)
		s.flood(noren.Limit{Name: "api", Rate: 1, Per: time.Hour}, "", 2*smallStoreKeys) // evicts it
	}
	if d := s.allow(quota, "cold", 1); d.Remaining != 6 {
		t.Errorf("%d remain, want 6", d.Remaining)
	}
}
