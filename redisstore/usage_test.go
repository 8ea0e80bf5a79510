package redisstore_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/usage"
	"github.com/noren/noren/sqlitestore"
)

type recordingStore interface {
	noren.Store
	Records() records.Store
}

// A billingRun sends the same random ops on one key to the state file and to Redis, and
// works out for itself what each period must be billed.
type billingRun struct {
	timeline
	t      *testing.T
	name   string
	stores [2]recordingStore
	plan   noren.Op
	open   []openCharge

	used, unsettled map[billedPeriod]int64
}

type openCharge struct {
	op     noren.Op
	ticket noren.Ticket
}

type billedPeriod struct{ end, length int64 }

func periodOf(c openCharge) billedPeriod {
	return billedPeriod{end: c.ticket.Until, length: c.op.Limit.Period.Every.Microseconds()}
}

func (r *billingRun) changePlan() {
	included := pick[int64](&r.timeline, 10, 10, 25, usage.Unlimited)
	most := included + pick[int64](&r.timeline, 0, 5, 1000)
	if included == usage.Unlimited {
		most = noren.MaxAmount
	}
	period := &noren.Period{Every: pick(&r.timeline, time.Hour, time.Hour, 6*time.Hour)}
	label := usage.Label{Rule: r.name, Key: "acme", Plan: strconv.FormatInt(included, 10)}
	r.plan = noren.Op{
		Limit:   noren.Limit{Name: r.name, Rate: most, Period: period},
		Key:     "acme",
		Account: &usage.Account{Label: label, Limit: included, Thresholds: []int64{80, 100, 120}},
	}
}

func (r *billingRun) apply(op noren.Op) noren.Decision {
	var out [2][1]noren.Decision
	for i, store := range r.stores {
		if err := store.Apply(r.t.Context(), r.now, []noren.Op{op}, out[i][:]); err != nil {
			r.t.Fatal(err)
		}
	}
	if out[0] != out[1] {
		r.t.Fatalf("%s at %v, %+v\n Go: %+v\nLua: %+v", r.name, r.now, op, out[0], out[1])
	}
	return out[0][0]
}

func (r *billingRun) step() {
	op := r.plan
	op.Cost = r.Int64N(5)
	switch choice := r.IntN(100); {
	case choice < 55:
		op.Reserve = r.IntN(2) == 0
		r.take(op)
	case choice < 80 && len(r.open) > 0:
		r.settle(r.IntN(len(r.open)), op.Cost)
	case choice < 85 && len(r.open) > 0:
		c := &r.open[r.IntN(len(r.open))]
		c.ticket = r.apply(noren.Op{Action: noren.Renew, Limit: c.op.Limit, Key: c.op.Key, Account: c.op.Account, Ticket: c.ticket}).Ticket
	case choice < 90:
		op.Action = usage.GrantAction
		op.Account = op.Account.Clone()
		op.Account.GrantID = pick(&r.timeline, "", "a", "b")
		r.apply(op)
	case choice < 92:
		op.Action = noren.Reset
		r.apply(op)
	case choice < 96:
		op.Action = noren.Peek
		r.apply(op)
	default:
		r.changePlan()
	}
	r.now = r.now.Add(time.Duration(r.Int64N(int64(8 * time.Minute))).Truncate(time.Microsecond))
}

func (r *billingRun) take(op noren.Op) {
	d := r.apply(op)
	if !d.Allowed {
		return
	}
	c := openCharge{op: op, ticket: d.Ticket}
	r.open = append(r.open, c)
	r.pendingOf(c)[periodOf(c)] += op.Cost
}

func (r *billingRun) pendingOf(c openCharge) map[billedPeriod]int64 {
	if c.op.Reserve {
		return r.unsettled
	}
	return r.used
}

func (r *billingRun) settle(i int, cost int64) {
	c := r.open[i]
	r.open = slices.Delete(r.open, i, i+1)
	if !c.op.Reserve {
		cost = 0 // such a charge is only ever refunded
	}
	r.apply(c.op.Settlement(c.ticket, cost))
	r.pendingOf(c)[periodOf(c)] -= c.ticket.Cost
	r.used[periodOf(c)] += cost
}

func (r *billingRun) rows(store recordingStore) (listed []usage.Row) {
	byPeriod := func(a, b usage.Row) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) }
	err := store.Records().Rows(r.t.Context(), r.name, time.Unix(0, 0), r.now.Add(time.Hour), func(row usage.Row) { listed = append(listed, row) })
	history, historyErr := store.Records().History(r.t.Context(), r.name, "acme")
	if err := cmp.Or(err, historyErr); err != nil {
		r.t.Fatal(err)
	}
	slices.SortFunc(listed, byPeriod)
	slices.SortFunc(history, byPeriod)
	if !reflect.DeepEqual(listed, history) {
		r.t.Fatalf("%s: the list has %+v, and the history %+v", r.name, listed, history)
	}
	for i := range listed {
		listed[i].CarriedOver = 0 // is worked out anew for each op, and saved only with a change
	}
	return listed
}

func (r *billingRun) events(store recordingStore) (texts []string) {
	claims, err := store.Records().ClaimEvents(r.t.Context(), r.now, 1000, time.Minute)
	for _, claim := range claims {
		texts = append(texts, fmt.Sprintf("%+v", claim.Event))
		err = cmp.Or(err, store.Records().RemoveEvent(r.t.Context(), claim))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	slices.Sort(texts)
	return texts
}

func TestBothStoresBillEachCallOnceToThePeriodThatAdmittedIt(t *testing.T) {
	t.Parallel()
	shared := healthy(t, single(t, redistest.Start(t).Addr), "").Store
	file, err := sqlitestore.Open(filepath.Join(t.TempDir(), "noren.db"), sqlitestore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	eventCount := 0
	for seed := range uint64(30) {
		r := &billingRun{t: t, name: strconv.FormatUint(seed, 10), stores: [2]recordingStore{file, shared}}
		r.Rand = rand.New(rand.NewPCG(seed, 0))
		r.now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		r.used = map[billedPeriod]int64{}
		r.unsettled = map[billedPeriod]int64{}
		r.changePlan()
		for range 200 {
			r.step()
		}

		rows := r.rows(file)
		if other := r.rows(shared); !reflect.DeepEqual(rows, other) {
			t.Fatalf("seed %d\n Go: %+v\nLua: %+v", seed, rows, other)
		}
		for _, row := range rows {
			period := billedPeriod{end: row.End, length: row.NextLength}
			r.used[period] -= row.Used
			r.unsettled[period] -= row.Unsettled
		}
		for period := range r.used {
			if r.used[period] != 0 || r.unsettled[period] != 0 {
				t.Errorf("seed %d: %+v lacks %d used and %d unsettled", seed, period, r.used[period], r.unsettled[period])
			}
		}

		events := r.events(file)
		if other := r.events(shared); !slices.Equal(events, other) {
			t.Fatalf("seed %d\n Go: %+v\nLua: %+v", seed, events, other)
		}
		eventCount += len(events)
	}
	if eventCount < 100 {
		t.Errorf("there were only %d events", eventCount)
	}
}

func TestMergedCallersShareOneGrant(t *testing.T) {
	t.Parallel()
	store := healthy(t, single(t, redistest.Start(t).Addr), "").Store
	account := &usage.Account{Label: usage.Label{Rule: "quota", Key: "acme"}, Limit: 10}
	take := noren.Op{Limit: lifetime("quota", 10), Key: "acme", Cost: 1, Account: account}
	apply := func(op noren.Op) bool {
		var out [1]noren.Decision
		if err := store.Apply(t.Context(), time.Time{}, []noren.Op{op}, out[:]); err != nil {
			t.Error(err)
		}
		return out[0].Allowed
	}
	grant := take
	grant.Action = usage.GrantAction
	grant.Cost = 5
	apply(grant)

	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 300 {
		callers.Go(func() {
			if apply(take) {
				admitted.Add(1)
			}
		})
	}
	callers.Wait()
	if admitted.Load() != 15 {
		t.Errorf("a quota of 10 with a grant of 5 admitted %d", admitted.Load())
	}
}
