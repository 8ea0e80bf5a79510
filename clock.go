package noren

import (
	"sync/atomic"
	"time"
)

// A clock tells Unix microseconds from the monotonic clock, which is cheaper to
// read than the wall clock and never runs backwards. Once a second it catches
// up with a wall clock that has jumped ahead, as after a suspend.
type clock struct {
	start     time.Time
	offset    atomic.Int64 // Unix time minus time since start
	nextCheck atomic.Int64 // in time since start
}

func (c *clock) now() int64 {
	elapsed := int64(uint64(time.Since(c.start)) / uint64(time.Microsecond))
	if elapsed >= c.nextCheck.Load() {
		elapsed = c.catchUp()
	}
	return elapsed + c.offset.Load()
}

func (c *clock) catchUp() (elapsed int64) {
	wall := time.Now()
	elapsed = wall.Sub(c.start).Microseconds()
	c.offset.Store(max(c.offset.Load(), wall.UnixMicro()-elapsed))
	c.nextCheck.Store(elapsed + second)
	return elapsed
}
