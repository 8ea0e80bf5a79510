package redisstore

import (
	"context"
	"time"

	"github.com/noren/noren"
)

// The issuers of tickets.
const (
	issuedByRedis uint8 = iota
	issuedLocally       // by this node's own store, or without any
)

func isLocalTicket(ticket noren.Ticket) bool { return ticket.Issuer == issuedLocally }

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// capacity returns how many units of a resolved limit pass or queue.
func capacity(l *noren.Limit) int64 { return l.Burst + l.Queue }

// roomNeeded returns how many units must be free for an op to pass.
func roomNeeded(op *noren.Op) int64 {
	if op.Overdraft && op.Limit.Algorithm != noren.Concurrency {
		return min(op.Cost, 1)
	}
	return op.Cost
}

// share returns the limit that this node enforces alone, and the weight by which it
// multiplies each cost.
//
// A rate is divided among the nodes. A shared quota keeps its numbers and is
// spent so many times as fast, so its mirror stays right however the number of
// nodes changes within a month. So does a shared bucket, with its numbers rounded
// up to whole shares.
func (s *Store) share(limit noren.Limit) (_ noren.Limit, weight int64) {
	nodes := s.nodes.Load()
	shared := limit.Scope == noren.Shared
	switch {
	case limit.Scope == noren.PerNode:
		return limit, 1
	case shared && limit.OnStoreError == noren.RefuseOnError:
		return limit, 1
	case shared && limit.Period != nil:
		return limit, nodes
	}

	limit.Rate = ceilDiv(limit.Rate, nodes)
	limit.Burst = ceilDiv(limit.Burst, nodes)
	limit.Queue = ceilDiv(limit.Queue, nodes)
	tooLargeToWeight := max(limit.Rate, capacity(&limit)) > noren.MaxAmount/nodes
	if !shared || !limit.Algorithm.IsBucket() || tooLargeToWeight {
		return limit, 1
	}
	limit.Rate *= nodes
	limit.Burst *= nodes
	limit.Queue *= nodes
	return limit, nodes
}

// localOp returns op as this node's store is to see it. A cost that fits a
// whole rate also fits its share, once.
func (s *Store) localOp(op noren.Op) noren.Op {
	fullCapacity := capacity(&op.Limit)
	var weight int64
	op.Limit, weight = s.share(op.Limit)
	if op.Limit.Scope == noren.Shared && op.Action != noren.Peek {
		op.Limit.Ban = 0 // a spent share earns no ban
	}
	weighted := func(cost int64) int64 {
		units := min(cost, noren.MaxAmount/weight) * weight
		if cost > fullCapacity || op.Limit.Period != nil {
			return units
		}
		return min(units, capacity(&op.Limit))
	}
	op.Cost = weighted(op.Cost)
	op.Ticket.Cost = weighted(op.Ticket.Cost)
	if !isLocalTicket(op.Ticket) {
		op.Ticket.Hold = 0 // the hold is in Redis
	}
	return op
}

// decideLocally applies some of the ops to this node's store.
func (t *transaction) decideLocally(indexes []int, refusedElsewhere bool) error {
	if len(indexes) == 0 {
		return nil
	}
	ops := make([]noren.Op, len(indexes))
	for j, i := range indexes {
		ops[j] = t.store.localOp(t.ops[i])
		ops[j].Refused = refusedElsewhere
	}
	out := make([]noren.Decision, len(ops))
	if err := t.store.local.Apply(context.Background(), t.now, ops, out); err != nil {
		return err
	}
	for j, i := range indexes {
		op, d := &t.ops[i], &t.out[i]
		*d = out[j]
		if d.Ticket != (noren.Ticket{}) {
			d.Ticket.Issuer = issuedLocally
			d.Ticket.Cost = op.Cost // without the weight
			if op.Action == noren.Renew {
				d.Ticket.Cost = op.Ticket.Cost
			}
		}
		if op.Limit.Scope == noren.Shared {
			t.store.translateForCaller(op, d, t.now)
		}
	}
	return nil
}

// peekLocally asks this node's store about a shared counter.
func (s *Store) peekLocally(op noren.Op, now time.Time) (noren.Decision, error) {
	var out [1]noren.Decision
	err := s.local.Apply(context.Background(), now, []noren.Op{s.localOp(op)}, out[:])
	if op.Limit.OnStoreError == noren.LocalOnError {
		s.translateForCaller(&op, &out[0], now)
	}
	return out[0], err
}

// translateForCaller turns this node's decision on a shared limit into what the caller
// should be told.
func (s *Store) translateForCaller(op *noren.Op, d *noren.Decision, now time.Time) {
	if op.Limit.OnStoreError != noren.LocalOnError {
		*d = unchecked // it is not counted here
		return
	}
	if op.Limit.Period == nil {
		if share, weight := s.share(op.Limit); weight > 1 {
			removeWeight(d, &share, weight)
		}
		return
	}
	chargedLocally := max(0, s.backlogOf(op).owed(op, now)) + d.Ticket.Cost
	if op.Action == noren.Settle && isLocalTicket(op.Ticket) {
		chargedLocally += op.Cost - op.Ticket.Cost
	}
	// Each local charge has been counted once for every node.
	overcounted := (s.nodes.Load() - 1) * chargedLocally
	d.Used = max(0, d.Used-overcounted)
	if d.Banned {
		return
	}
	d.Remaining = max(0, op.Limit.Rate-d.Used)
	if !d.Allowed && d.Remaining >= roomNeeded(op) {
		// Only the share is spent. There is room again as soon as Redis is back.
		d.Busy = true
		d.RetryAfter = time.Second
		d.RefillAfter = 0
	}
}

// removeWeight puts a bucket's decision back into units of cost.
func removeWeight(d *noren.Decision, bucket *noren.Limit, weight int64) {
	d.Limit /= weight
	d.Used = ceilDiv(d.Used, weight)
	d.Remaining /= weight
	if d.Remaining == 0 && !d.Banned && bucket.Rate > 0 {
		// One more fits when all but the rest of the burst has drained.
		rest := time.Duration(float64(bucket.Burst-weight) / float64(bucket.Rate) * float64(bucket.Per))
		d.RefillAfter = max(d.RefillAfter, d.ResetAfter-rest)
	}
}
