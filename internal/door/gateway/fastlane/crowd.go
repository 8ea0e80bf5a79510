package fastlane

import (
	"runtime"
	"sync/atomic"
)

const (
	crowdSize = 8   // requests that must gather for the wait to pay
	yields    = 3   // the scheduler comes back early now and then
	loneTurns = 128 // writes that go ahead at once, after a crowd that was none
)

// A crowd is requests that are about to write. When many are ready, each waits for
// the others to get that far. Our code and the kernel's then run many times in a
// row, with warm caches, which saves a twentieth of the CPU.
//
// The last to join writes first. Go's poller wakes the latest arrival first, which
// would make the earliest wait twice as long as it need.
type crowd struct {
	last atomic.Pointer[member]
	skip atomic.Int32 // without a crowd, a yield would only wake an idle thread
}

type member struct {
	ahead *member
	turn  chan struct{}
}

// join comes before a write. The first to join lets the others in, and out again.
func (c *crowd) join(m *member) {
	if c.skip.Load() > 0 && c.skip.Add(-1) >= 0 {
		return
	}
	for m.ahead = c.last.Load(); !c.last.CompareAndSwap(m.ahead, m); {
		m.ahead = c.last.Load()
	}
	if m.ahead == nil {
		c.gather()
	}
	<-m.turn
}

func (c *crowd) gather() {
	for range yields {
		runtime.Gosched()
	}
	size := 0
	for m := c.last.Swap(nil); m != nil; size++ {
		ahead := m.ahead
		m.turn <- struct{}{}
		m = ahead
	}
	if size < crowdSize {
		c.skip.Store(loneTurns)
	}
}
