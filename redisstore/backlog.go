package redisstore

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/usage"
)

// A backlog holds up to maxBacklog entries, of some 400 bytes each. Rates may
// take only some of them, so that a flood leaves room for quotas.
const (
	maxBacklog         = 250_000
	maxBacklogForRates = 150_000
)

// A backlog is what a shard must be told when it answers again.
type backlog struct {
	size atomic.Int64

	mu          sync.Mutex
	debts       map[debtKey]*debt
	settlements []settlement
}

// A debt is what this node has charged to one counter without Redis, less refunds.
// It stays in the backlog until Redis has confirmed it.
type debt struct {
	key     debtKey
	limit   noren.Limit
	account *usage.Account // may be nil
	clock   clock
	amount  int64
	until   int64 // when it stops counting, in Unix microseconds
	sending int64 // how much of it is on its way to Redis
}

type debtKey struct {
	counter   string
	periodEnd int64 // of a quota
}

// A settlement is for a ticket that Redis issued.
type settlement struct {
	op    noren.Op
	clock clock
}

// A clock carries on from the time that a caller gave, if it gave one.
type clock struct{ given, givenAt time.Time }

func clockFrom(given time.Time) clock { return clock{given: given, givenAt: time.Now()} }

// now is zero for the server's own clock.
func (c clock) now() time.Time {
	if c.given.IsZero() {
		return c.given
	}
	return c.given.Add(time.Since(c.givenAt))
}

func debtKeyOf(op *noren.Op, now time.Time) debtKey {
	if op.Limit.Period == nil {
		return debtKey{counter: op.Key}
	}
	_, end := op.Limit.Period.Bounds(cmp.Or(now, time.Now()))
	return debtKey{counter: op.Key, periodEnd: end.UnixMicro()}
}

func (b *backlog) isEmpty() bool { return b.size.Load() == 0 }
func (b *backlog) isFull() bool  { return b.size.Load() >= maxBacklog }

// unlock also publishes the size, which is read without the lock.
func (b *backlog) unlock() {
	b.size.Store(int64(len(b.debts) + len(b.settlements)))
	b.mu.Unlock()
}

// quotas counts the entries for quotas. Only they are worth waiting for, since slots
// and rates expire soon.
func (b *backlog) quotas() (n int) {
	b.mu.Lock()
	defer b.unlock()
	for _, d := range b.debts {
		if d.limit.Period != nil && d.sending == 0 {
			n++
		}
	}
	for _, s := range b.settlements {
		if s.op.Limit.Period != nil {
			n++
		}
	}
	return n
}

// owed returns the debt on op's counter.
func (b *backlog) owed(op *noren.Op, now time.Time) int64 {
	if b.isEmpty() {
		return 0
	}
	key := debtKeyOf(op, now)
	b.mu.Lock()
	defer b.unlock()
	if d := b.debts[key]; d != nil {
		return d.amount
	}
	return 0
}

// addQuotaDebt adds a charge, or a refund if negative, to a quota's debt.
func (b *backlog) addQuotaDebt(op *noren.Op, now time.Time, key debtKey, amount int64) {
	b.mu.Lock()
	defer b.unlock()
	d := b.debtOn(key, op, now)
	d.until = key.periodEnd
	b.setAmount(d, d.amount+amount)
}

// addRateDebt is addQuotaDebt for a rate. Older charges stop counting, so the debt is
// never more than what this node's own decision, local, shows as used.
func (b *backlog) addRateDebt(op *noren.Op, now time.Time, amount int64, local *noren.Decision) {
	key := debtKeyOf(op, now)
	b.mu.Lock()
	defer b.unlock()
	if b.debts[key] == nil && len(b.debts) >= maxBacklogForRates {
		return
	}
	d := b.debtOn(key, op, now)
	d.until = cmp.Or(now, time.Now()).Add(local.ResetAfter).UnixMicro()
	b.setAmount(d, min(d.amount+amount, max(local.Used, amount)))
}

func (b *backlog) debtOn(key debtKey, op *noren.Op, now time.Time) *debt {
	if b.debts == nil {
		b.debts = map[debtKey]*debt{}
	}
	if b.debts[key] == nil {
		b.debts[key] = &debt{key: key}
	}
	d := b.debts[key]
	d.limit = op.Limit
	d.account = op.Account
	d.clock = clockFrom(now)
	return d
}

func (b *backlog) setAmount(d *debt, amount int64) {
	d.amount = min(max(amount, -noren.MaxAmount), noren.MaxAmount)
	if d.limit.Period == nil {
		d.amount = max(d.amount, 0) // without Redis's ticket, a rate cannot be refunded
	}
	if d.amount == 0 && d.sending == 0 {
		delete(b.debts, d.key)
	}
}

// keepUnsent takes back a sub-batch that Redis has not run. Only its settlements are
// still wanted, since its takes have been decided without Redis.
func (b *backlog) keepUnsent(sub *subBatch) {
	if sub.debt != nil {
		b.cancelSending(sub.debt)
		return
	}
	for i := range sub.ops {
		op := &sub.ops[i]
		switch {
		case op.Action != noren.Settle:
		case op.Ticket == (noren.Ticket{}) && op.Limit.Period != nil:
			b.addQuotaDebt(op, sub.now, debtKeyOf(op, sub.now), op.Cost) // merged, since a long transfer makes many
		default:
			b.keep(*op, sub.now)
		}
	}
}

// noteRun takes back a sub-batch that Redis has run while nobody waited for it. The
// tickets that it got have no owner, so they are settled here.
func (b *backlog) noteRun(sub *subBatch) {
	if sub.debt != nil {
		b.confirm(sub.debt)
		return
	}
	for i, op := range sub.ops {
		ticket := sub.out[i].Ticket
		if ticket == (noren.Ticket{}) {
			continue
		}
		settle := op.Settlement(ticket, 0)
		if op.Action == noren.Renew {
			settle.Cost = ticket.Cost // the charge is still its owner's to settle
			settle.Account = nil
		}
		b.keep(settle, sub.now)
	}
}

func (b *backlog) keep(op noren.Op, now time.Time) {
	b.mu.Lock()
	defer b.unlock()
	b.settlements = append(b.settlements, settlement{op: op, clock: clockFrom(now)})
}

// confirm takes what Redis has received off a debt.
func (b *backlog) confirm(d *debt) {
	b.mu.Lock()
	defer b.unlock()
	left := d.amount - d.sending
	d.sending = 0
	b.setAmount(d, left)
}

// cancelSending leaves all of a debt to be sent again.
func (b *backlog) cancelSending(d *debt) {
	b.mu.Lock()
	defer b.unlock()
	d.sending = 0
	b.setAmount(d, d.amount)
}

// dropExpired forgets the debts that no longer count, and will not be billed.
func (b *backlog) dropExpired() {
	now := time.Now()
	b.mu.Lock()
	defer b.unlock()
	maps.DeleteFunc(b.debts, func(_ debtKey, d *debt) bool {
		isBilled := d.account != nil && d.account.IsReported()
		return d.sending == 0 && !isBilled && d.until <= cmp.Or(d.clock.now(), now).UnixMicro()
	})
}

// take returns the sub-batches that hand the backlog over, with at most so many debts of
// rates. Each must come back through keepUnsent or noteRun.
func (b *backlog) take(store *Store, maxRates int) (subBatches []*subBatch) {
	b.dropExpired()
	b.mu.Lock()
	defer b.unlock()
	for _, s := range b.settlements {
		subBatches = append(subBatches, store.subBatchFor(s.clock.now(), s.op))
	}
	b.settlements = nil
	for _, d := range b.debts {
		isRate := d.limit.Period == nil
		if d.sending != 0 || (isRate && maxRates == 0) {
			continue
		}
		if isRate {
			maxRates--
		}
		d.sending = d.amount
		sub := store.subBatchFor(d.clock.now(), d.op())
		sub.debt = d
		subBatches = append(subBatches, sub)
	}
	return subBatches
}

// op charges the debt as an extra cost or, if it is negative, refunds it.
func (d *debt) op() noren.Op {
	op := noren.Op{Action: noren.Settle, Limit: d.limit, Key: d.key.counter, Account: d.account}
	if d.amount > 0 {
		op.Cost = d.amount
	} else {
		op.Ticket = noren.Ticket{Cost: -d.amount, Until: d.until}
	}
	if d.account != nil { // it belongs to its own period, even if that has ended
		op.Ticket.Until = d.until
		op.Ticket.At = d.until - 1
	}
	return op
}
