package counter

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	second = 1_000_000

	// LastSecond is the last Unix second that an entry can name. A lifetime quota
	// ends then.
	LastSecond = math.MaxUint32

	// clockSlack is how far time may step back and be waited out, as between callers
	// whose clocks differ a little. A longer step means that a clock was corrected.
	clockSlack = 10 * second
)

func timeUntil(now, then int64) time.Duration {
	if then == LastSecond*second {
		return never
	}
	return time.Duration(then-now) * time.Microsecond
}

// A clock tells Unix microseconds from the monotonic clock, which is cheaper to
// read than the wall clock. Once a second it follows a wall clock that has jumped
// ahead, as after a suspend, or has been set back by more than clockSlack.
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
	offset := wall.UnixMicro() - elapsed
	if step := offset - c.offset.Load(); step > 0 || step < -clockSlack {
		c.offset.Store(offset)
	}
	c.nextCheck.Store(elapsed + second)
	return elapsed
}
