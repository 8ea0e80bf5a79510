package engine

import (
	"context"
	"strings"
	"sync"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/keyed"
)

// A waiter has been charged to no limit yet, so only this bounds what one key's waiters
// hold: as much as one largest body, or about a thousand small ones.
const (
	maxQueueBytes  = body.DefaultMaxBytes
	bytesPerWaiter = 32 << 10
)

// queues hold the requests that wait for the costs of others, in order of arrival.
type queues struct {
	front keyed.Semaphores[queueID]

	mu    sync.Mutex
	bytes map[queueID]int64
}

// A queueID names the requests that wait for one thing on one counter.
type queueID struct {
	limit, counter string
	purpose        purpose
}

type purpose uint8

const (
	forRoom purpose = iota
	forFirstCost
)

func queueOf(c *charge, why purpose) queueID {
	name := c.limit.Name
	if why == forFirstCost {
		name = c.rule.Name // or a request would wait for itself under rules that share a counter
	}
	return queueID{limit: name, counter: strings.Clone(c.counter), purpose: why}
}

// awaitFront waits until the request is at the front of a queue. It reports false if
// the queue is full, or ctx or deadline ends first.
func (q *queues) awaitFront(ctx, deadline context.Context, id queueID, bodyBytes int) (leave func(), ok bool) {
	size := bytesPerWaiter + int64(bodyBytes)
	if !q.add(id, size) {
		return nil, false
	}
	defer q.add(id, -size)
	return q.front.Acquire(ctx, deadline, id, 1)
}

// add changes a queue's size, and reports whether there was room. An empty queue has room for anything.
func (q *queues) add(id queueID, bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := q.bytes[id]
	switch {
	case bytes > 0 && before > 0 && before+bytes > maxQueueBytes:
		return false
	case before+bytes == 0:
		delete(q.bytes, id)
	case q.bytes == nil:
		q.bytes = map[queueID]int64{id: bytes}
	default:
		q.bytes[id] = before + bytes
	}
	return true
}

func (d *decider) bodyBytes() int {
	if d.subject.Body == nil {
		return 0
	}
	return len(d.subject.Body.Bytes())
}
