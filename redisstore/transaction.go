package redisstore

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/noren/noren"
)

// A transaction is one batch, whose ops may be decided in several places: here,
// and in one or more slots of Redis. Each place charges on its own, and what
// should not have been charged is refunded. So no limit ever over-admits.
type transaction struct {
	store *Store
	now   time.Time
	ops   []noren.Op // their limits resolved
	out   []noren.Decision

	// Indexes of the ops that this node decides, and that Redis does.
	local, shared []int
}

var transactionPool = sync.Pool{New: func() any { return new(transaction) }}

func (s *Store) newTransaction(now time.Time, ops []noren.Op, out []noren.Decision) *transaction {
	t, _ := transactionPool.Get().(*transaction)
	*t = transaction{
		store:  s,
		now:    now,
		ops:    t.ops[:0],
		out:    out[:len(ops)],
		local:  t.local[:0],
		shared: t.shared[:0],
	}
	for i, op := range ops {
		op.Limit = op.Limit.Resolved()
		if op.Limit.Scope == noren.Shared {
			op = s.sharedOp(op)
		}
		t.ops = append(t.ops, op)
		if op.Limit.Scope == noren.Shared && !isLocalTicket(op.Ticket) {
			t.shared = append(t.shared, i)
		} else {
			t.local = append(t.local, i)
		}
	}
	return t
}

// sharedName stands for the names of shared limits, which are in their ops' keys.
const sharedName = "\tshared"

// sharedOp returns op with its counter's key in Redis as its Key, and without any
// memory of its caller's.
func (s *Store) sharedOp(op noren.Op) noren.Op {
	op.Key = s.counterKey(op.Limit.Name, op.Key)
	op.Limit.Name = sharedName
	if op.Limit.Period != nil {
		op.Limit.Period = new(*op.Limit.Period)
		op.OtherPeriods = slices.Clone(op.OtherPeriods)
	}
	if op.Account != nil {
		op.Account = op.Account.Clone()
	}
	return op
}

// onlyTakes reports whether a failed run has left nothing behind, so that the
// transaction can be run again.
func (t *transaction) onlyTakes() bool {
	return !slices.ContainsFunc(t.ops, func(op noren.Op) bool { return op.Action != noren.Take })
}

// notRefused is the refusedElsewhere of ops that no other place has had a say on.
const notRefused = false

func (t *transaction) run() error {
	clear(t.out)
	refusedByCaller := t.isRefusedByCaller()
	if err := t.decideLocally(t.local, refusedByCaller); err != nil {
		return err
	}
	err := t.decideShared(refusedByCaller || t.refused(t.local))
	t.undo(err)
	if err == nil {
		t.recordDebts()
	}
	return err
}

// refused reports whether one of these ops is an enforced take that found no room.
func (t *transaction) refused(indexes []int) bool {
	return slices.ContainsFunc(indexes, func(i int) bool {
		return t.foundNoRoom(i) && !t.ops[i].DryRun
	})
}

func (t *transaction) foundNoRoom(i int) bool {
	return t.ops[i].Action == noren.Take && !t.out[i].Allowed
}

func (t *transaction) isRefusedByCaller() bool {
	for i := range t.ops {
		if t.ops[i].Refused && t.ops[i].Action == noren.Take {
			return true
		}
	}
	return false
}

func (t *transaction) isRefused() bool {
	return t.isRefusedByCaller() || t.refused(t.local) || t.refused(t.shared)
}

// anyFoundNoRoom is isRefused with dry runs included.
func (t *transaction) anyFoundNoRoom() bool {
	return slices.ContainsFunc(t.local, t.foundNoRoom) || slices.ContainsFunc(t.shared, t.foundNoRoom)
}

func (t *transaction) decideShared(refusedElsewhere bool) error {
	if len(t.shared) == 0 {
		return nil
	}
	s := t.store
	subBatches := t.groupBySlot(refusedElsewhere)
	defer recycle(subBatches)
	// The cache ages by the clock, so it cannot serve a caller that hands the time in.
	answered := t.now.IsZero() && s.recent.answer(subBatches, refusedElsewhere)
	if !answered {
		for _, sub := range subBatches {
			s.topology.shardOf(sub.ops[0].Key).send(sub)
		}
	}

	var unanswered []int
	var failure error
	for _, sub := range subBatches {
		sub.answered.Wait()
		if sub.err != nil {
			unanswered = append(unanswered, sub.indexes...)
			failure = sub.err
			continue
		}
		for j, i := range sub.indexes {
			t.out[i] = sub.out[j]
		}
		refusedElsewhere = refusedElsewhere || t.refused(sub.indexes)
	}
	if !errors.Is(failure, ErrUnavailable) {
		return failure
	}
	return t.fallBack(unanswered, refusedElsewhere, failure)
}

// groupBySlot returns a sub-batch for each slot that the shared ops lie in.
func (t *transaction) groupBySlot(refusedElsewhere bool) (subBatches []*subBatch) {
	for _, i := range t.shared {
		slot := t.store.topology.slotOf(t.ops[i].Key)
		j := slices.IndexFunc(subBatches, func(sub *subBatch) bool { return sub.slot == slot })
		if j < 0 {
			j = len(subBatches)
			subBatches = append(subBatches, newSubBatch(t.now, slot))
			subBatches[j].refusedElsewhere = refusedElsewhere
		}
		subBatches[j].add(t.ops[i], i)
	}
	return subBatches
}

// undo refunds what one place has charged although another refused, or failed.
func (t *transaction) undo(failure error) {
	failed := failure != nil
	if !failed && !t.anyFoundNoRoom() {
		return
	}
	// A dry run that found no room holds back only the other dry runs.
	onlyDryRuns := !failed && !t.isRefused()

	refund := transaction{store: t.store, now: t.now, out: t.out}
	for i, op := range t.ops {
		ticket := t.out[i].Ticket
		charged := op.Action == noren.Take && ticket != (noren.Ticket{})
		if !charged || (onlyDryRuns && !op.DryRun) {
			continue
		}
		if refund.ops == nil {
			refund.ops = make([]noren.Op, len(t.ops))
		}
		refund.ops[i] = op.Settlement(ticket, 0)
		if op.Limit.CountRefused && !failed {
			refund.ops[i].Cost = roomNeeded(&op)
		}
		if isLocalTicket(ticket) {
			refund.local = append(refund.local, i)
		} else {
			refund.shared = append(refund.shared, i)
		}
	}

	// A refund needs no room, and one that Redis misses waits in the backlog.
	_ = refund.decideLocally(refund.local, notRefused)
	_ = refund.decideShared(notRefused)
	for _, i := range slices.Concat(refund.local, refund.shared) {
		setRetryAfterCountedRefusal(&t.ops[i], &t.out[i])
	}
}

// setRetryAfterCountedRefusal gives a wait to a limit that has kept the charge of a
// refused request, if that has left no room for a retry.
func setRetryAfterCountedRefusal(op *noren.Op, d *noren.Decision) {
	if !op.Limit.CountRefused || d.Used+roomNeeded(op) <= capacity(&op.Limit) {
		return
	}
	if roomNeeded(op) == 1 {
		d.RetryAfter = d.RefillAfter
	} else {
		d.RetryAfter = d.ResetAfter
	}
}
