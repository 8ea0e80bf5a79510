package redisstore

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/noren/noren"
)

// maxBacklog bounds what waits for Redis, at some 400 bytes each.
const maxBacklog = 250_000

// A backlog is what Redis must be told when it answers again.
type backlog struct {
	mu          sync.Mutex
	debts       map[debtKey]*noren.Op // settlements that carry a quota's net local charges
	settlements []settlement          // of tickets that Redis issued
}

type debtKey struct {
	name, key string
	periodEnd int64
}

type settlement struct {
	op  noren.Op
	now time.Time
}

// detached returns op without any memory of its caller's.
func detached(op noren.Op) noren.Op {
	op.Key, op.Limit.Name = strings.Clone(op.Key), strings.Clone(op.Limit.Name)
	if op.Limit.Period != nil {
		op.Limit.Period = new(*op.Limit.Period)
	}
	return op
}

func (b *backlog) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.debts) + len(b.settlements)
}

func (b *backlog) full() bool { return b.size() >= maxBacklog }

func (b *backlog) addSettlement(op noren.Op, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settlements = append(b.settlements, settlement{detached(op), now})
}

// add notes what a finished transaction has charged to shared quotas, or
// refunded, without Redis.
func (b *backlog) add(t *transaction) {
	for i := range t.ops {
		op, d := &t.ops[i], &t.out[i]
		if op.Limit.Period == nil || op.Limit.Scope != noren.Shared {
			continue
		}
		periodEnd := func() int64 {
			_, end := op.Limit.Period.Bounds(cmp.Or(t.now, time.Now()))
			return end.UnixMicro()
		}
		if op.Action == noren.Take && d.Unchecked && !op.DryRun && !t.refused(t.here, false) && !t.refused(t.shared, false) {
			d.Ticket = noren.Ticket{Cost: op.Cost, Until: ^periodEnd()}
		}
		switch {
		case op.Action == noren.Take && issuedHere(d.Ticket):
			b.owe(op, ^d.Ticket.Until, op.Cost)
		case op.Action != noren.Settle || !issuedHere(op.Ticket):
		case op.Cost > op.Ticket.Cost:
			b.owe(op, periodEnd(), op.Cost-op.Ticket.Cost)
		default:
			b.owe(op, ^op.Ticket.Until, op.Cost-op.Ticket.Cost)
		}
	}
}

func (b *backlog) owe(op *noren.Op, periodEnd, amount int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	debt := b.debts[debtKey{op.Limit.Name, op.Key, periodEnd}]
	if debt == nil {
		debt = new(detached(noren.Op{Action: noren.Settle, Limit: op.Limit, Key: op.Key, Ticket: noren.Ticket{Until: periodEnd}}))
		if b.debts == nil {
			b.debts = map[debtKey]*noren.Op{}
		}
		b.debts[debtKey{debt.Limit.Name, debt.Key, periodEnd}] = debt
	}
	net := debt.Cost - debt.Ticket.Cost + amount
	debt.Cost, debt.Ticket.Cost = min(max(net, 0), noren.MaxAmount), min(max(-net, 0), noren.MaxAmount)
}

// take empties the backlog. Debts of periods that have ended are dropped.
func (b *backlog) take(now time.Time) []settlement {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := b.settlements
	for debt := range maps.Values(b.debts) {
		if debt.Cost != debt.Ticket.Cost && debt.Ticket.Until > now.UnixMicro() {
			all = append(all, settlement{op: *debt})
		}
	}
	b.debts, b.settlements = nil, nil
	return all
}

// catchUp tells Redis what it has missed. What it may have run is not kept for
// another try, since that could count twice.
func (s *Store) catchUp() (err error) {
	for chunk := range slices.Chunk(s.backlog.take(s.sender.serverNow()), maxOpsPerCall) {
		parts := make([]*part, len(chunk))
		for i, entry := range chunk {
			t := transaction{store: s, now: entry.now}
			parts[i] = t.partsOf([]int{0}, []noren.Op{entry.op}, false)[0]
			parts[i].err = errNotSent
		}
		if err == nil {
			s.sender.sendWithin(parts, patience)
		}
		for i, p := range parts {
			if err = cmp.Or(err, p.err); p.err != nil && surelyNotRun(p.err) {
				s.backlog.addSettlement(chunk[i].op, chunk[i].now)
			}
		}
	}
	return err
}
