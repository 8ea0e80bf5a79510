package noren

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// firstSlotPoll is how soon a waiter asks again for a slot that another process
// may free. The interval doubles, up to the store's own RetryAfter.
const firstSlotPoll = 5 * time.Millisecond

// Acquire blocks until it holds one of key's slots under a [Concurrency] limit, or
// until ctx ends. The slot renews itself until release is called, whatever becomes
// of ctx, so the limit's Per is only how long a dead process keeps it.
//
// The callers of one Limiter get a key's slots in order of arrival. Calling
// release again does nothing. If the store fails to release a slot, the slot is
// free after Per.
func (l *Limiter) Acquire(ctx context.Context, limit Limit, key string) (release func(), err error) {
	if limit.Algorithm != Concurrency {
		return nil, fmt.Errorf("noren: limit %q: Acquire needs Algorithm: Concurrency; use Wait for any other limit", limit.Name)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	id := slotQueueID{name: limit.Name, key: key, slots: limit.Rate}
	ticket, err := l.takeSlot(ctx, limit, id)
	if err != nil {
		return nil, err
	}

	releaseSlot := l.holdSlot(context.WithoutCancel(ctx), limit, key, ticket)
	return sync.OnceFunc(func() {
		releaseSlot()
		l.queues.wake(id)
	}), nil
}

// takeSlot takes a free slot at once, unless that would overtake a waiter.
func (l *Limiter) takeSlot(ctx context.Context, limit Limit, id slotQueueID) (Ticket, error) {
	if l.queues.find(id) == nil {
		d, err := l.Allow(ctx, limit, id.key)
		if err != nil || d.Allowed {
			return d.Ticket, err
		}
	}

	queue := l.queues.join(id)
	defer l.queues.leave(id)
	select {
	case queue.front <- struct{}{}:
		defer func() { <-queue.front }()
		return l.pollForSlot(ctx, limit, id.key, queue.released)
	case <-ctx.Done():
		return Ticket{}, ctx.Err()
	}
}

// pollForSlot asks the store until it has a slot, and at once after each release.
func (l *Limiter) pollForSlot(ctx context.Context, limit Limit, key string, released <-chan struct{}) (Ticket, error) {
	interval := firstSlotPoll
	for ctx.Err() == nil {
		d, err := l.Allow(ctx, limit, key)
		if err != nil || d.Allowed {
			return d.Ticket, err
		}
		if d.RetryAfter == Never {
			return Ticket{}, errNeverRoom
		}
		select {
		case <-released:
		case <-ctx.Done():
		case <-time.After(interval):
			interval = max(firstSlotPoll, min(2*interval, d.RetryAfter))
		}
	}
	return Ticket{}, ctx.Err()
}

// holdSlot renews a slot until release is called.
func (l *Limiter) holdSlot(ctx context.Context, limit Limit, key string, ticket Ticket) (release func()) {
	stop := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		ticker := time.NewTicker(limit.lease() / 3) // so that the lease outlasts one failure
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = l.Renew(ctx, limit, key, &ticket)
			case <-stop:
				return
			}
		}
	})
	return func() {
		close(stop)
		renewing.Wait() // a renewal replaces the ticket
		_, _ = l.Settle(ctx, limit, key, &ticket, 0)
	}
}

// A slotQueueID includes the number of slots, so that a caller whose limit has
// room never waits behind one whose limit is smaller.
type slotQueueID struct {
	name, key string
	slots     int64
}

// A slotQueue holds the callers that wait for one key's slots. Only the one at
// its front asks the store.
type slotQueue struct {
	front    chan struct{} // full while a caller is at the front; the others block in order
	released chan struct{} // tells that caller of a release
	waiters  int           // guarded by slotQueues.mu
}

// slotQueues has a queue for each key that somebody waits for.
type slotQueues struct {
	mu   sync.Mutex
	byID map[slotQueueID]*slotQueue
}

// find returns nil if nobody waits.
func (q *slotQueues) find(id slotQueueID) *slotQueue {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byID[id]
}

func (q *slotQueues) join(id slotQueueID) *slotQueue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byID == nil {
		q.byID = map[slotQueueID]*slotQueue{}
	}
	queue := q.byID[id]
	if queue == nil {
		queue = &slotQueue{front: make(chan struct{}, 1), released: make(chan struct{}, 1)}
		q.byID[id] = queue
	}
	queue.waiters++
	return queue
}

func (q *slotQueues) leave(id slotQueueID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queue := q.byID[id]
	queue.waiters--
	if queue.waiters == 0 {
		delete(q.byID, id)
	}
}

// wake tells the caller at the front of a queue that a slot is free.
func (q *slotQueues) wake(id slotQueueID) {
	queue := q.find(id)
	if queue == nil {
		return
	}
	select {
	case queue.released <- struct{}{}:
	default: // it has been told already
	}
}
