package engine

import (
	"context"
	"sync"

	"github.com/noren/noren"
)

// An openBatch is the batch of a request in progress. It sends the store later ops
// about the same counters, and keeps the decisions current.
type openBatch struct {
	// Timers and a transfer run beside the request. While they do, mu guards the
	// batch, and all that the renewer and the byteCharger hold.
	mu sync.Mutex
	batch

	engine   *Engine
	followUp followUp
}

// A followUp is a later batch about some of a request's ops. It is reused.
type followUp struct {
	opIndexes []int // for each of its ops, the index of the request's op
	ops       []noren.Op
	decisions []noren.Decision
}

func (f *followUp) reset() {
	f.opIndexes = f.opIndexes[:0]
	f.ops = f.ops[:0]
	f.decisions = f.decisions[:0]
}

func (f *followUp) add(opIndex int, op noren.Op) {
	f.opIndexes = append(f.opIndexes, opIndex)
	f.ops = append(f.ops, op)
	f.decisions = append(f.decisions, noren.Decision{})
}

// applyFollowUp sends the follow-up, whose decisions replace the request's.
func (b *openBatch) applyFollowUp(ctx context.Context) error {
	f := &b.followUp
	if len(f.ops) == 0 {
		return nil
	}
	decidedAt, err := b.engine.apply(ctx, f.ops, f.decisions)
	if err != nil {
		return err
	}
	for i, op := range f.opIndexes {
		latest := f.decisions[i]
		latest.Delay = b.decisions[op].Delay // the request may still be in its queue
		if latest.Unchecked && latest.Ticket == (noren.Ticket{}) {
			latest.Ticket = b.decisions[op].Ticket // what could not be renewed must still be settled
		}
		b.decisions[op] = latest
		b.decidedAt[op] = decidedAt
	}
	b.updateCharges()
	return nil
}
