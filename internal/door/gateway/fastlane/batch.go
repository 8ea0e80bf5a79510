package fastlane

import (
	"runtime"
	"sync/atomic"
)

const (
	// minBatchSize is the smallest batch that is worth the wait.
	minBatchSize = 8

	// yieldsPerBatch is how often a batch's first goroutine yields to let others join.
	// Once is not enough, because the scheduler sometimes comes straight back.
	yieldsPerBatch = 3

	// skipsAfterSmallBatch is how many writes go ahead without waiting after a batch
	// that was too small. Under light load, a yield would only wake an idle thread.
	skipsAfterSmallBatch = 128
)

// A writeBatcher holds back goroutines that are about to write, until the other
// runnable ones have got that far too. Under load, the lane's code and then the
// kernel's each run many times in a row with warm caches, which saves about a tenth of the CPU.
//
// A batch is released in reverse order of joining. Go's poller wakes the newest
// request first, so otherwise the oldest would wait twice as long as it needs to.
type writeBatcher struct {
	last      atomic.Pointer[batchEntry] // the top of the stack of waiting goroutines
	skipsLeft atomic.Int32
}

// A batchEntry is one goroutine's place in a batch.
type batchEntry struct {
	previous *batchEntry
	released chan struct{}
}

func newBatchEntry() batchEntry { return batchEntry{released: make(chan struct{}, 1)} }

// wait joins the current batch, and returns when that is released. Call it just before
// a write. The first goroutine to join a batch is the one that releases it.
func (b *writeBatcher) wait(entry *batchEntry) {
	if b.takeSkip() {
		return
	}
	b.push(entry)
	if entry.previous == nil {
		for range yieldsPerBatch {
			runtime.Gosched()
		}
		b.releaseAll()
	}
	<-entry.released
}

// takeSkip uses up one of the skips, and reports whether there was one.
func (b *writeBatcher) takeSkip() bool {
	if b.skipsLeft.Load() <= 0 {
		return false
	}
	return b.skipsLeft.Add(-1) >= 0
}

func (b *writeBatcher) push(entry *batchEntry) {
	for {
		entry.previous = b.last.Load()
		if b.last.CompareAndSwap(entry.previous, entry) {
			return
		}
	}
}

func (b *writeBatcher) releaseAll() {
	size := 0
	entry := b.last.Swap(nil)
	for entry != nil {
		previous := entry.previous // once released, the entry may be reused at any moment
		entry.released <- struct{}{}
		entry = previous
		size++
	}
	if size < minBatchSize {
		b.skipsLeft.Store(skipsAfterSmallBatch)
	}
}
