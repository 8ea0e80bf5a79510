package redisstore_test

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/redistest"
)

// A timeline sends the same random batches to the Go and the Lua algorithms.
type timeline struct {
	*rand.Rand
	now     time.Time
	limits  [3]noren.Limit
	tickets [3][]noren.Ticket
}

func pick[T any](t *timeline, choices ...T) T { return choices[t.IntN(len(choices))] }

func (t *timeline) changeLimit(i int) {
	const day = 24 * time.Hour
	l := noren.Limit{
		Name: t.limits[i].Name, Algorithm: noren.Algorithm(1 + t.IntN(6)),
		Rate: pick[int64](t, 0, 1, 1, 3, 7, 100, 5000, 600_000, 1e9, 1e13, noren.MaxAmount),
		Per:  pick(t, time.Millisecond, time.Second, 7*time.Second, time.Minute, day, noren.MaxWindow),
	}
	if (l.Algorithm == noren.TokenBucket || l.Algorithm == noren.LeakyBucket) && l.Rate > 0 {
		l.Burst = min(t.Int64N(3*l.Rate), noren.MaxAmount)
	}
	if l.Algorithm == noren.LeakyBucket && l.Rate > 0 {
		l.Queue = min(t.Int64N(3*l.Rate), noren.MaxAmount)
	}
	if l.Algorithm == noren.Quota {
		l.Period, l.Per = pick(t, &noren.Period{}, &noren.Period{Months: 1}, &noren.Period{Days: 1}, &noren.Period{Days: 90}, &noren.Period{Every: l.Per}), 0
	}
	if l.Algorithm != noren.Concurrency {
		l.CountRefused, l.Ban = t.IntN(4) == 0, pick(t, 0, 0, time.Second, time.Hour)
	}
	t.limits[i] = l.Resolved()
}

func (t *timeline) nextOp(i int) noren.Op {
	l := t.limits[i]
	op := noren.Op{Limit: l, Key: "key", Reserve: t.IntN(3) == 0, DryRun: t.IntN(6) == 0, Overdraft: t.IntN(6) == 0}
	op.Cost = min(pick(t, 1, t.Int64N(2+(l.Burst+l.Queue)>>t.IntN(8))), noren.MaxAmount)
	if l.Period != nil {
		op.OtherPeriods = pick(t, nil, nil, []noren.Period{{Days: 1}}, []noren.Period{{Every: time.Minute}, {Months: 1}})
	}
	switch choice := t.IntN(100); {
	case choice < 25 && len(t.tickets[i]) > 0:
		j := t.IntN(len(t.tickets[i]))
		op.Action, op.Ticket = pick(t, noren.Settle, noren.Settle, noren.Renew), t.tickets[i][j]
		op.Cost = pick(t, 0, op.Ticket.Cost/2, op.Ticket.Cost, op.Cost)
		t.tickets[i] = append(t.tickets[i][:j], t.tickets[i][j+1:]...)
	case choice < 35:
		op.Action = noren.Peek
	case choice < 36:
		op.Action = noren.Reset
	}
	return op
}

func (t *timeline) step(tt *testing.T, stores [2]noren.Store, places []int) {
	tt.Helper()
	var ops []noren.Op
	for _, i := range places {
		ops = append(ops, t.nextOp(i))
	}
	t.apply(tt, stores, places, ops)
}

// apply holds both stores to the same decisions, and keeps the tickets.
func (t *timeline) apply(tt *testing.T, stores [2]noren.Store, places []int, ops []noren.Op) {
	tt.Helper()
	out := [2][]noren.Decision{make([]noren.Decision, len(ops)), make([]noren.Decision, len(ops))}
	for i, store := range stores {
		if err := store.Apply(tt.Context(), t.now, ops, out[i]); err != nil {
			tt.Fatal(err)
		}
	}
	for j, i := range places {
		if out[0][j] != out[1][j] {
			tt.Fatalf("at %d, %+v\n Go: %+v\nLua: %+v", t.now.UnixMicro(), ops[j], out[0][j], out[1][j])
		}
		if out[0][j].Ticket != (noren.Ticket{}) {
			t.tickets[i] = append(t.tickets[i], out[0][j].Ticket)
		}
	}
}

func TestLuaDecidesAsGoDoes(t *testing.T) {
	t.Parallel()
	lua := healthy(t, single(t, redistest.Start(t).Addr), "").Store
	begin := func(seed uint64) (*timeline, [2]noren.Store) {
		line := &timeline{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
		for i := range line.limits {
			line.limits[i].Name = strconv.FormatUint(seed, 10) + "-" + strconv.Itoa(i)
			line.changeLimit(i)
		}
		return line, [2]noren.Store{noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: 4e6}), lua}
	}

	for seed := range uint64(150) {
		line, stores := begin(seed)
		for range 120 {
			places := line.Perm(3)[:pick(line, 1, 1, 2, 3)]
			if line.IntN(40) == 0 {
				line.changeLimit(places[0])
			}
			line.step(t, stores, places)
			span := max(line.limits[places[0]].Per, time.Second) / 4 >> line.IntN(14)
			line.now = line.now.Add(pick(line, 0, time.Duration(line.Int64N(int64(span))), time.Duration(line.Int64N(int64(span)))))
		}
	}

	// A long log is merged beyond 1,024 marks, and patched in place.
	line, stores := begin(1000)
	line.limits[0] = noren.Limit{Name: "long", Rate: 2500, Per: time.Second}.Resolved()
	for i := range 8000 {
		line.now = line.now.Add(time.Duration(line.IntN(700)) * time.Microsecond)
		ops, out := []noren.Op{{Limit: line.limits[0], Key: "key", Cost: 1}}, [2][1]noren.Decision{}
		if i%50 == 0 {
			ops[0] = noren.Op{Action: noren.Peek, Limit: line.limits[0], Key: "key", Cost: line.Int64N(2500)}
		} else if n := len(line.tickets[0]); i%97 == 0 {
			ops[0].Action, ops[0].Cost, ops[0].Ticket = noren.Settle, 0, line.tickets[0][n-1-line.IntN(min(n, 3000))]
		}
		for j, store := range stores {
			if err := store.Apply(t.Context(), line.now, ops, out[j][:]); err != nil {
				t.Fatal(err)
			}
		}
		if line.tickets[0] = append(line.tickets[0], out[0][0].Ticket); out[0] != out[1] {
			t.Fatalf("step %d, %+v\n Go: %+v\nLua: %+v", i, ops[0], out[0], out[1])
		}
	}
}

// The script reads a long log in pages, and changes it in place where it can.
func TestLuaEditsALongLogAsGoDoes(t *testing.T) {
	t.Parallel()
	stores := [2]noren.Store{noren.NewMemoryStore(noren.MemoryOptions{}), healthy(t, single(t, redistest.Start(t).Addr), "").Store}
	line := &timeline{Rand: rand.New(rand.NewPCG(1, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	for range 12 {
		limit := noren.Limit{Name: "long", Rate: pick[int64](line, 60, 200, 400), Per: time.Second}
		limit.CountRefused = line.IntN(3) == 0
		limit.Ban = pick(line, 0, 0, 20*time.Millisecond)
		line.limits[0] = limit.Resolved()
		for range 200 {
			line.now = line.now.Add(time.Duration(line.IntN(20_000)) * time.Microsecond)
			op := line.nextOp(0)
			if op.Action == noren.Take {
				op.Cost = 1 + line.Int64N(5)
			}
			if op.Action != noren.Reset {
				line.apply(t, stores, []int{0}, []noren.Op{op})
			}
		}
		line.now = line.now.Add(pick(line, 0, 700*time.Millisecond))
	}
}

func TestMergedCallersEachGetTheirOwnDecision(t *testing.T) {
	t.Parallel()
	lua := healthy(t, single(t, redistest.Start(t).Addr), "").Store
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, limit := range []noren.Limit{
		{Name: "sliding", Rate: 500, Per: time.Hour}, {Name: "queue", Rate: 7, Per: time.Hour, Burst: 400, Queue: 100}, lifetime("quota", 500),
	} {
		var counts [2]map[noren.Decision]int
		for i, store := range []noren.Store{noren.NewMemoryStore(noren.MemoryOptions{}), lua} {
			decisions := make([]noren.Decision, 300)
			var callers sync.WaitGroup
			for j := range decisions {
				callers.Go(func() {
					if err := store.Apply(t.Context(), now, []noren.Op{{Limit: limit, Key: "key", Cost: 3}}, decisions[j:]); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			counts[i] = map[noren.Decision]int{}
			for _, d := range decisions {
				counts[i][d]++
			}
		}
		if !maps.Equal(counts[0], counts[1]) {
			t.Errorf("%s:\n Go: %v\nLua: %v", limit.Name, counts[0], counts[1])
		}
	}
}
