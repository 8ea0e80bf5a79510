package sqlitestore

import (
	"sync"
	"time"
)

// probation is how long a clock must stay ahead of the trusted time before it is believed.
const probation = 7 * 24 * time.Hour

// A trustedClock tells a time that has surely passed, by which counts may be
// deleted. It follows the store's clock backwards at once, but forwards no faster
// than time passes in this process. So a clock that jumps ahead deletes nothing
// early, even across a restart.
//
// Downtime looks just like such a jump, and so delays deletion. Once the store's clock
// has stayed ahead for a whole probation, the trusted time catches up with it.
type trustedClock struct {
	mu sync.Mutex
	clockState
	advancedAt  time.Time // monotonic
	lastReading int64
}

// A clockState is what a restart keeps, in microseconds.
type clockState struct {
	trusted   int64 // Unix time, or 0 before the first reading
	leastLead int64 // the least that the store's clock has been ahead in this probation
	observed  int64 // how much of this probation has passed
}

func newTrustedClock(state clockState) *trustedClock {
	return &trustedClock{clockState: state, advancedAt: time.Now()}
}

// observe takes a reading of the store's clock, and returns the trusted time.
func (c *trustedClock) observe(reading time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.lastReading = reading.UnixMicro()
	if c.trusted == 0 || c.trusted > c.lastReading {
		c.trusted = c.lastReading
	}
	c.leastLead = min(c.leastLead, c.lastReading-c.trusted)
	if c.observed >= probation.Microseconds() {
		c.trusted += c.leastLead
		c.leastLead = c.lastReading - c.trusted
		c.observed = 0
	}
	return time.UnixMicro(c.trusted)
}

func (c *trustedClock) advance() {
	elapsed := time.Since(c.advancedAt).Truncate(time.Microsecond)
	c.advancedAt = c.advancedAt.Add(elapsed)
	if c.trusted != 0 {
		c.trusted += elapsed.Microseconds()
		c.observed += elapsed.Microseconds()
	}
}

// passedSecond returns a Unix second that both clocks have reached. The store's may
// stand still, as in a simulation.
func (c *trustedClock) passedSecond() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.UnixMicro(min(c.trusted, c.lastReading)).Unix()
}

func (c *trustedClock) state() clockState {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	return c.clockState
}
