package redisstore

import (
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren"
)

func TestAFloodOfRatesLeavesTheBacklogRoomForQuotas(t *testing.T) {
	var b backlog
	rate := noren.Op{Limit: noren.Limit{Rate: 9, Per: time.Hour}}
	for i := range maxBacklogForRates + 100 {
		rate.Key = strconv.Itoa(i)
		b.addRateDebt(&rate, time.Time{}, 1, &noren.Decision{Used: 1, ResetAfter: time.Hour})
	}
	if b.size.Load() != maxBacklogForRates || b.isFull() {
		t.Errorf("it holds %d debts, want %d", b.size.Load(), maxBacklogForRates)
	}
}

func TestRecentRefusalsAreBounded(t *testing.T) {
	var r recent
	now := time.Now()
	for i := range maxRecent + 100 {
		r.note(&noren.Op{Key: strconv.Itoa(i)}, noren.Decision{RetryAfter: time.Hour}, now, now)
	}
	if held := len(r.newer) + len(r.older); held != maxRecent {
		t.Errorf("it holds %d refusals, want %d", held, maxRecent)
	}
}
