package pace

import (
	"slices"
	"time"
)

const maxUsageEntries = 64

// A usageLog lists what our own requests have spent of a budget, and when the server
// will stop counting each amount.
type usageLog struct {
	entries []usageEntry // in order of expiry
	total   int64        // the sum of their units
}

type usageEntry struct {
	expiresAt time.Time
	units     int64
}

func (l *usageLog) add(units int64, expiresAt time.Time) {
	i, _ := slices.BinarySearchFunc(l.entries, expiresAt, func(e usageEntry, at time.Time) int {
		return e.expiresAt.Compare(at)
	})
	l.entries = slices.Insert(l.entries, i, usageEntry{expiresAt: expiresAt, units: units})
	l.total += units
	if len(l.entries) > maxUsageEntries {
		l.mergeClosest()
	}
}

// mergeClosest merges the two entries that expire closest together. It keeps the
// later time, so that no unit is expected back too early.
func (l *usageLog) mergeClosest() {
	closest := 0
	for i := range len(l.entries) - 1 {
		if l.gapAfter(i) < l.gapAfter(closest) {
			closest = i
		}
	}
	l.entries[closest+1].units += l.entries[closest].units
	l.entries = slices.Delete(l.entries, closest, closest+1)
}

func (l *usageLog) gapAfter(i int) time.Duration {
	return l.entries[i+1].expiresAt.Sub(l.entries[i].expiresAt)
}

func (l *usageLog) dropExpired(now time.Time) {
	for len(l.entries) > 0 && !l.entries[0].expiresAt.After(now) {
		l.total -= l.entries[0].units
		l.entries = l.entries[1:]
	}
}

// freedAt returns when the given number of units will have expired. It returns
// false if the log holds fewer.
func (l *usageLog) freedAt(units int64) (time.Time, bool) {
	var freed int64
	for _, entry := range l.entries {
		freed += entry.units
		if freed >= units {
			return entry.expiresAt, true
		}
	}
	return time.Time{}, false
}
