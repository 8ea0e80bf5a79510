package pace

import (
	"testing"
	"time"

	"github.com/noren/noren/internal/header"
)

func TestAnIgnoredReportStillBoundsOneThatOverlapsIt(t *testing.T) {
	now, b := time.Now(), &budget{cost: 1}
	hear := func(sentAt, receivedAt sequence, remaining, want int64) {
		t.Helper()
		described := header.Budget{Limit: 20, Remaining: remaining, Reset: time.Second, HasReset: true}
		b.update(now, report{Budget: described, sentAt: sentAt, receivedAt: receivedAt}, 0)
		if b.latest.Remaining != want {
			t.Errorf("after hearing of %d, it believes that %d remain, want %d", remaining, b.latest.Remaining, want)
		}
	}
	hear(1, 3, 2, 2)
	hear(2, 5, 8, 2) // it may be the older of the two
	hear(4, 6, 9, 8) // the server may have taken this one first
	hear(7, 8, 12, 12)
}

func TestAReportOutOfOrderDoesNotBringTheNextUnitForward(t *testing.T) {
	now, b := time.Now(), &budget{cost: 1}
	described := header.Budget{Limit: 20, Reset: 2 * time.Second, HasReset: true, ResetIsPartial: true}
	b.update(now, report{Budget: described, sentAt: 2, receivedAt: 3}, 0)
	described.Reset = time.Second
	b.update(now, report{Budget: described, sentAt: 1, receivedAt: 4}, 0)
	if wait := b.roomAt.Sub(now); wait < 2*time.Second {
		t.Errorf("it expects more after %v, but the later request may have taken that", wait)
	}
}
