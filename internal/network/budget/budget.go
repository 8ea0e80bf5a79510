// Package budget bounds the bytes that a process holds on its callers' behalf.
package budget

import (
	"context"
	"sync/atomic"
)

// DefaultBytes is the smallest size of a process's budget. Go's collector lets garbage
// grow to the size of the live heap, so a full budget takes about twice this much memory.
const DefaultBytes = 64 << 20

// maxSpareBytes bounds what [Budget.TryTakeSpare] hands out, however large the budget.
const maxSpareBytes = 16 << 20

// A Budget is a weighted semaphore of bytes, or of any other unit. It is safe for concurrent
// use, and takes no lock unless someone has to wait.
type Budget struct {
	size  int64
	used  atomic.Int64
	spare atomic.Int64 // the part of used that came from TryTakeSpare

	waiters  atomic.Int32
	turn     chan struct{} // a lock, held by the waiter at the front of the queue
	released chan struct{} // wakes that waiter when bytes are released
}

// New returns a budget of size bytes.
func New(size int64) *Budget {
	return &Budget{
		size:     size,
		turn:     make(chan struct{}, 1),
		released: make(chan struct{}, 1),
	}
}

// TryTake takes n bytes if that needs no waiting, and nobody is waiting already.
func (b *Budget) TryTake(n int64) bool {
	return b.waiters.Load() == 0 && b.TryTakeLeaving(n, 0)
}

// TryTakeLeaving takes n bytes if margin bytes stay free. It goes ahead of those
// who wait, so that a large job holds up no small one.
func (b *Budget) TryTakeLeaving(n, margin int64) bool {
	return tryAdd(&b.used, n, b.size-margin)
}

// tryAdd adds n to counter, unless that would take it above limit.
func tryAdd(counter *atomic.Int64, n, limit int64) bool {
	for {
		before := counter.Load()
		if before+n > limit {
			return false
		}
		if counter.CompareAndSwap(before, before+n) {
			return true
		}
	}
}

// Take waits until it has n bytes, or ctx ends. Waiters are served in order. A
// caller that waits while it holds other bytes may wait for ever, so take all that
// a job needs at once.
func (b *Budget) Take(ctx context.Context, n int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.TryTake(n) {
		return nil
	}
	if n > b.size { // it never fits, and must not hold up the others
		<-ctx.Done()
		return ctx.Err()
	}
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !b.TryTakeLeaving(n, 0) {
		select {
		case <-b.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Release gives back n bytes that were taken.
func (b *Budget) Release(n int64) {
	b.used.Add(-n)
	if b.waiters.Load() > 0 {
		select {
		case b.released <- struct{}{}:
		default:
		}
	}
}

// TryTakeSpare takes n bytes that the caller could do without. Such bytes get only
// a small part of the budget, and none once half of it is in use.
func (b *Budget) TryTakeSpare(n int64) bool {
	spareLimit := min(b.size/8, maxSpareBytes)
	if !tryAdd(&b.spare, n, spareLimit) {
		return false
	}
	if !b.TryTakeLeaving(n, b.size/2) {
		b.spare.Add(-n)
		return false
	}
	return true
}

// ReleaseSpare gives back n bytes from [Budget.TryTakeSpare].
func (b *Budget) ReleaseSpare(n int64) {
	b.spare.Add(-n)
	b.Release(n)
}

// Size returns how many bytes there are in all.
func (b *Budget) Size() int64 { return b.size }

// Used returns how many bytes are taken.
func (b *Budget) Used() int64 { return b.used.Load() }
