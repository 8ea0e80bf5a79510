package counter

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/noren/noren/internal/usage"
)

// A Batch is ops that are applied together. Batches are reused, so that a decision
// allocates nothing.
type Batch struct {
	// Ops hold whatever an earlier use has left, so the caller must set every field.
	Ops []Op

	// Decisions answer the ops, once [Table.Apply] has succeeded.
	Decisions []Decision

	table      *Table
	now        int64
	operations []operation
	shardSet   uint64 // has a bit for each shard that the ops touch

	// Only a table with a ledger uses these.
	records    []Record
	bansBefore []Record // by op, since loading an operation may shorten its ban
	loads      []*load
	accounts   []account // by op
}

var batchPool = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns a batch of n ops, for the caller to fill in and to release.
func NewBatch(n int) *Batch {
	b, _ := batchPool.Get().(*Batch)
	b.Ops = resize(b.Ops, n)
	b.Decisions = resize(b.Decisions, n)
	b.operations = resize(b.operations, n)
	return b
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Release gives the batch back for reuse.
func (b *Batch) Release() { batchPool.Put(b) }

// Apply runs a batch atomically: if any take finds no room, the others are not charged.
// A zero time means the table's own clock. With a [Ledger], it returns only once the
// changes to quotas and bans are committed.
func (t *Table) Apply(at time.Time, b *Batch) error {
	waitForCommit, err := b.run(t, t.timeOrNow(at))
	if waitForCommit == nil {
		return err
	}
	if err := waitForCommit(); err != nil {
		return b.undo(err)
	}
	return nil
}

// run applies the ops under their shards' locks. If the answer must wait for a commit,
// it returns the function that waits.
func (b *Batch) run(t *Table, now int64) (waitForCommit func() error, err error) {
	b.prepare(t, now)
	b.lock()
	defer b.unlock()

	if t.ledger != nil {
		if err := b.loadMissing(); err != nil {
			return nil, err
		}
	}
	if err := b.decide(); err != nil {
		return nil, err
	}
	if len(b.records) == 0 {
		return nil, nil
	}
	// Appending under the locks keeps each counter's records in order.
	return t.ledger.Append(time.UnixMicro(now), b.records), nil
}

// prepare does all that needs no lock, and finds the shard of each op.
func (b *Batch) prepare(t *Table, now int64) {
	b.table = t
	b.now = now
	b.records = b.records[:0]
	b.shardSet = 0
	if t.ledger != nil {
		b.accounts = resize(b.accounts, len(b.Ops))
		b.bansBefore = resize(b.bansBefore, len(b.Ops))
	}
	for i := range b.operations {
		o := &b.operations[i]
		o.init(t, now, &b.Ops[i])
		if t.ledger != nil && o.Account != nil {
			b.accounts[i] = account{}
			o.account = &b.accounts[i]
		}
		b.shardSet |= 1 << t.shardIndex(o.counter.id)
	}
}

// lock takes the shards in ascending order, which rules out deadlock.
func (b *Batch) lock() {
	for rest := b.shardSet; rest != 0; rest &= rest - 1 {
		sh := &b.table.shards[bits.TrailingZeros64(rest)]
		sh.lock(b.now, entriesPerOp*len(b.operations))
	}
}

func (b *Batch) unlock() {
	for rest := b.shardSet; rest != 0; rest &= rest - 1 {
		sh := &b.table.shards[bits.TrailingZeros64(rest)]
		sh.mu.Unlock()
	}
}

// decide first asks every counter and only then charges any, so that a refusal
// by one costs nothing against the others.
func (b *Batch) decide() error {
	hasLedger := b.table.ledger != nil
	var refused, dryRunRefused, tableFull bool
	for i := range b.operations {
		o := &b.operations[i]
		if hasLedger && o.needsBan() {
			b.bansBefore[i] = o.shard.recordOf(o.counter.id.banID())
		}
		o.load()
		switch {
		case o.Action != Take:
		case o.Refused:
			refused = true
		case o.DryRun:
			dryRunRefused = dryRunRefused || !o.fits
		case !o.fits:
			refused = true
		case o.cannotInsert():
			tableFull = true
		}
	}
	if tableFull && !refused {
		return ErrFull
	}

	for i := range b.operations {
		o := &b.operations[i]
		heldBack := refused || (o.DryRun && dryRunRefused)
		if hasLedger {
			b.runAndRecord(i, !heldBack)
		} else {
			o.run(!heldBack, &b.Decisions[i])
		}
	}
	return nil
}

// undo refunds the batch's charges if one of them is to a quota that the ledger could
// not commit. Other changes stand, and reach the ledger when it recovers.
func (b *Batch) undo(cause error) error {
	var refunds []Op
	chargedQuota := false
	for i, op := range b.Ops {
		ticket := b.Decisions[i].Ticket
		if op.Action != Take || ticket == (Ticket{}) {
			continue
		}
		refunds = append(refunds, Op{
			Action:         Settle,
			Name:           op.Name,
			Key:            op.Key,
			Limit:          op.Limit,
			OtherCalendars: slices.Clone(op.OtherCalendars), // each pooled batch reuses its own
			Account:        op.Account,
			Reserve:        op.Reserve,
			Ticket:         ticket,
		})
		isUnlimited := op.Account != nil && op.Account.Limit == usage.Unlimited
		if op.Limit.Kind == Quota && ticket.Cost > 0 && !op.DryRun && !isUnlimited {
			chargedQuota = true
		}
	}
	if !chargedQuota {
		return nil
	}
	refund := NewBatch(len(refunds))
	defer refund.Release()
	copy(refund.Ops, refunds)
	_, err := refund.run(b.table, b.now)
	return errors.Join(cause, err)
}
