package redisstore

import (
	"slices"
	"sync"
	"time"

	"github.com/noren/noren"
)

// A subBatch is the ops of one batch that one script call can decide together. It
// holds no memory of its caller's, so it can outlive a caller that stops waiting.
type subBatch struct {
	now              time.Time
	ops              []noren.Op // as [Store.sharedOp] returns them
	slot             string
	refusedElsewhere bool  // by another place, so its takes must not be charged
	indexes          []int // of the ops in their batch
	debt             *debt // set if the sub-batch hands one over

	// Once answered is done, there are either decisions or an error.
	answered sync.WaitGroup
	out      []noren.Decision
	err      error
}

var subBatchPool = sync.Pool{New: func() any { return new(subBatch) }}

func newSubBatch(now time.Time, slot string) *subBatch {
	sub, _ := subBatchPool.Get().(*subBatch)
	*sub = subBatch{now: now, slot: slot, ops: sub.ops[:0], indexes: sub.indexes[:0], out: sub.out[:0]}
	return sub
}

// subBatchFor returns a sub-batch with one op.
func (s *Store) subBatchFor(now time.Time, op noren.Op) *subBatch {
	sub := newSubBatch(now, s.topology.slotOf(op.Key))
	sub.add(op, 0)
	return sub
}

func (sub *subBatch) add(op noren.Op, index int) {
	sub.ops = append(sub.ops, op)
	sub.indexes = append(sub.indexes, index)
	sub.out = append(sub.out, noren.Decision{})
}

func (sub *subBatch) hasTake() bool {
	return slices.ContainsFunc(sub.ops, func(op noren.Op) bool { return op.Action == noren.Take })
}

// finish wakes the sub-batch's caller.
func (sub *subBatch) finish(err error) {
	sub.err = err
	sub.answered.Done()
}

func recycle(subBatches []*subBatch) {
	for _, sub := range subBatches {
		if sub.err == nil { // one that failed may be in a call that is still in doubt
			subBatchPool.Put(sub)
		}
	}
}

// splitForTrip splits off as many sub-batches as go in one round trip.
func splitForTrip(subBatches []*subBatch) (trip, rest []*subBatch) {
	// maxOps keeps one script call to a millisecond or two.
	const maxOps = 256
	n := 0
	for ops := 0; n < len(subBatches) && ops < maxOps; n++ {
		ops += len(subBatches[n].ops)
	}
	return subBatches[:n:n], subBatches[n:]
}
