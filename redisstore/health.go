package redisstore

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// grace is how long beyond the timeout Redis may stay silent.
	grace = 500 * time.Millisecond

	watchInterval    = 100 * time.Millisecond
	reminderInterval = 15 * time.Second

	// Outages closer together than calmPeriod share one wait.
	calmPeriod = 30 * time.Second

	// maxWaiting bounds the decisions that wait out an outage.
	maxWaiting = 10_000
)

// An outage is a time in which a shard is not asked. It is also the error of the
// decisions that cannot be made without the shard.
type outage struct {
	cause     error
	waitUntil time.Time
	over      chan struct{}
}

func (o *outage) Error() string   { return ErrUnavailable.Error() + ": " + o.cause.Error() }
func (o *outage) Unwrap() []error { return []error{ErrUnavailable, o.cause} }

// health follows the outages of all shards together, to report them and to bound
// the time that decisions wait for them.
type health struct {
	wait     time.Duration
	onChange func(cause error)
	waiting  atomic.Int64

	mu          sync.Mutex
	outages     int
	waitUntil   time.Time
	recoveredAt time.Time
	reportedAt  time.Time // when the running outage was last reported
}

// beginOutage records an outage of a shard that has been failing since then.
func (h *health) beginOutage(cause error, since time.Time) *outage {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outages++
	if h.outages == 1 {
		wait := h.wait
		if time.Since(h.recoveredAt) < calmPeriod {
			wait = h.waitUntil.Sub(h.recoveredAt) // what the last outage left of it
		}
		h.waitUntil = since.Add(wait)
	}
	return &outage{cause: cause, waitUntil: h.waitUntil, over: make(chan struct{})}
}

func (h *health) endOutage(o *outage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(o.over)
	h.outages--
	if h.outages == 0 {
		h.recoveredAt = time.Now()
	}
}

// reportFailure tells of an outage when it begins, and again now and then, since
// its cause may change.
func (h *health) reportFailure(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outages > 0 && time.Since(h.reportedAt) >= reminderInterval {
		h.reportedAt = time.Now()
		h.onChange(cause)
	}
}

// reportServing tells that all of Redis serves, if it does.
func (h *health) reportServing() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outages == 0 {
		h.reportedAt = time.Time{}
		h.onChange(nil)
	}
}

// waitOut reports whether the outage has ended while waiting was still allowed.
func (h *health) waitOut(ctx context.Context, o *outage) bool {
	defer h.waiting.Add(-1)
	wait := time.Until(o.waitUntil)
	if h.waiting.Add(1) > maxWaiting || wait <= 0 {
		return false
	}
	select {
	case <-o.over:
		return true
	case <-time.After(wait):
		return false
	case <-ctx.Done():
		return false
	}
}

// watch declares outages, and starts the shards' maintenance. It runs at each watchInterval.
//
// It measures silence by counting its own runs, not by the clock. An answer that has
// arrived waits for the scheduler just as this goroutine does, so a process that
// is short of CPU does not take that for a silent Redis.
func (s *Store) watch(ctx context.Context) {
	runtime.Gosched() // a timer wakes its goroutine ahead of the others
	for _, shard := range s.topology.shards() {
		shard.sender.Load().watch()
		if shard.claimMaintenance() {
			s.background.Go(func() { shard.maintain(ctx) })
		}
	}
}
