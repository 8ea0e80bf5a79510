package counter

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockFollowsACorrectionButNotASmallStepBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ranAhead, stillAhead := range map[time.Duration]time.Duration{
			30 * 24 * time.Hour: 0, -time.Hour: 0, 5 * time.Second: 5 * time.Second,
		} {
			c := clock{start: time.Now()}
			c.offset.Store(c.start.Add(ranAhead).UnixMicro())
			if got := time.Until(time.UnixMicro(c.now())); got != stillAhead {
				t.Errorf("a clock that was %v ahead is now %v ahead, want %v", ranAhead, got, stillAhead)
			}
		}
	})
}
