package engine

import (
	"math/rand/v2"
	"time"
)

// gridSteps is how many moments within one interval a ticker may fire at. Requests
// whose tickers fire together share one call to a remote store.
const gridSteps = 50

// A ticker calls a function at an interval while a request is in progress. It needs no
// goroutine, and is reused. Its owner's lock guards it.
type ticker struct {
	timer    *time.Timer
	interval time.Duration // zero while the ticker is off
}

// A tickHandler is what a ticker calls. It must be the same each time the ticker starts.
type tickHandler interface{ tick() }

func (t *ticker) start(interval time.Duration, owner tickHandler) {
	t.interval = interval
	headStart := rand.N(interval / 2) // spreads out requests that arrive in a burst
	wait := t.onGrid(interval - headStart)
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, owner.tick)
	} else {
		t.timer.Reset(wait)
	}
}

// advance sets the next tick. It reports false if the ticker has been stopped. Call it
// first in each tick, so that a slow store does not stretch the interval.
func (t *ticker) advance() bool {
	if t.interval == 0 {
		return false
	}
	t.timer.Reset(t.onGrid(t.interval))
	return true
}

// onGrid shortens a wait so that it ends at a moment that other requests share.
func (t *ticker) onGrid(wait time.Duration) time.Duration {
	due := time.Duration(time.Now().UnixNano()) + wait
	return wait - due%(t.interval/gridSteps)
}

func (t *ticker) stop() {
	if t.interval != 0 {
		t.interval = 0
		t.timer.Stop()
	}
}
