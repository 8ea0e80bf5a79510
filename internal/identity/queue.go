package identity

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

const (
	// lookupsPerAddress leaves half of the service's connections to other addresses.
	lookupsPerAddress = maxConnections / 2

	maxQueueWait = 30 * time.Second
)

// addressQueues limits how many lookups each address has in progress. It holds only
// the addresses that have a request running or waiting.
type addressQueues struct {
	mu        sync.Mutex
	byAddress map[netip.Prefix]*addressQueue
}

type addressQueue struct {
	slots    chan struct{} // a semaphore with one place for each lookup
	requests int           // running or waiting; guarded by addressQueues.mu
}

// AcquireLookupPermit waits, if the credentials hold a key that is new to the lookup, until
// their address has few other lookups in progress. So a flood of unknown keys from
// one address delays nobody else. The caller must call end, even after an error.
func (r *Resolver) AcquireLookupPermit(ctx context.Context, c Credentials, address netip.Prefix) (end func(), err error) {
	if r.Lookup == nil || !r.isNewKey(c) {
		return func() {}, nil
	}
	return r.Lookup.queues.acquire(ctx, address)
}

func (r *Resolver) isNewKey(c Credentials) bool {
	isToken := c.key == c.token && LooksLikeJWT(c.token)
	return c.key != "" && !isToken && !r.KnowsKey(c.key)
}

// acquire waits for one of the address's slots. The caller must call release, even
// after an error.
func (q *addressQueues) acquire(ctx context.Context, address netip.Prefix) (release func(), err error) {
	queue := q.join(address)
	leave := func() { q.leave(address) }
	select {
	case queue.slots <- struct{}{}:
	case <-time.After(maxQueueWait):
		return leave, ErrUnavailable
	case <-ctx.Done():
		return leave, ErrUnavailable
	}

	freeSlot := func() {
		<-queue.slots
		leave()
	}
	release = func() {
		if ctx.Err() != nil {
			// The lookup goes on after its caller has hung up, and so keeps the slot.
			time.AfterFunc(fetchTimeout, freeSlot)
		} else {
			freeSlot()
		}
	}
	return release, nil
}

func (q *addressQueues) join(address netip.Prefix) *addressQueue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byAddress == nil {
		q.byAddress = map[netip.Prefix]*addressQueue{}
	}
	queue := q.byAddress[address]
	if queue == nil {
		queue = &addressQueue{slots: make(chan struct{}, lookupsPerAddress)}
		q.byAddress[address] = queue
	}
	queue.requests++
	return queue
}

func (q *addressQueues) leave(address netip.Prefix) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queue := q.byAddress[address]
	queue.requests--
	if queue.requests == 0 {
		delete(q.byAddress, address)
	}
}
