package pace

import (
	"time"

	"github.com/noren/noren/internal/header"
)

// After a reset one request goes first, so that its response can say how much room
// there is. If none comes within firstResponseTimeout, the next request goes.
const firstResponseTimeout = time.Second

// A budget is one limit of the server's, as its headers have described it. A
// request may go if any of three things says that there is room:
//
//   - what remained in the latest report, less the requests in flight;
//   - the time since the last request, if the limit refills evenly;
//   - the capacity, less what our own requests are still using of it.
//
// Failing all three, requests wait for the reset, and then one of them goes first.
type budget struct {
	random randomSource

	latest   header.Budget // the most recent report that can be trusted
	latestAt sequence      // when it came; zero before the first
	roomAt   time.Time     // when it says that there will be room again

	// Reports that may have been out of date are ignored, but the lowest is kept.
	lowestIgnored header.Budget
	lastIgnoredAt sequence // zero if none has been ignored since the latest

	pausedUntil     time.Time // set by a refusal
	pauseFromServer bool      // that refusal had a Retry-After

	cost       int64 // of one request, as far as is known
	inFlight   int64
	openBodies int64 // responses that hold a concurrency slot until their bodies end
	lastSentAt time.Time

	capacity int64 // the most that has been seen available
	usage    usageLog

	// While other clients seem to spend the budget too, our own usage does not show
	// what is free.
	distrustUsageUntil time.Time

	// These two apply to a limit that refills evenly.
	nextRefillAt time.Time
	slowdown     float64 // the fraction by which refusals have lengthened the refill interval

	firstRoute        route // of the first request that spent the budget
	sharedByEndpoints bool  // another endpoint has spent it too
	sharedBySections  bool  // another section has spent it too
}

// readyAt returns when the budget has room for one more request, or [unknownTime].
// unmatched counts the requests in flight that may spend any budget.
func (b *budget) readyAt(now time.Time, unmatched int64) time.Time {
	if b.isPaused(now) {
		return b.pausedUntil
	}
	inFlight := b.inFlight + unmatched
	if b.latest.Unit == header.UnitSlots {
		if inFlight+b.openBodies >= b.slots() {
			return unknownTime
		}
		return now
	}
	needed := (inFlight + 1) * b.cost
	if b.latest.Remaining >= needed {
		return now
	}
	if b.refillInterval() > 0 {
		return later(b.nextRefillAt, now)
	}

	afterReset := b.roomAt
	if inFlight > 0 {
		afterReset = later(afterReset, b.lastSentAt.Add(firstResponseTimeout))
	}
	if now.Before(b.distrustUsageUntil) {
		return afterReset
	}
	b.usage.dropExpired(now)
	free := b.capacity - b.usage.total
	if free >= needed {
		return now
	}
	if freedAt, ok := b.usage.freedAt(needed - free); ok {
		return earlier(afterReset, freedAt)
	}
	return afterReset
}

func (b *budget) isPaused(now time.Time) bool { return now.Before(b.pausedUntil) }

// slots returns the size of a budget that counts concurrent requests.
func (b *budget) slots() int64 { return max(b.latest.Limit, 1) }

// isConfirmedExhausted reports whether a wait for the budget rests on what the server
// said, and not on an estimate of a request's cost or of when there will be room.
func (b *budget) isConfirmedExhausted(now time.Time) bool {
	switch {
	case b.isPaused(now):
		return b.pauseFromServer || b.latest.HasReset
	case b.latest.Unit == header.UnitSlots:
		return b.inFlight+b.openBodies >= b.slots()
	default:
		requestsLeft := b.latest.Remaining / max(b.latest.Cost, 1)
		return b.latest.HasReset && requestsLeft <= b.inFlight
	}
}

// refillInterval returns the time in which the cost of one request comes back, or
// zero if the limit is not taken to refill evenly.
func (b *budget) refillInterval() time.Duration {
	const longest = 24 * time.Hour
	interval := b.nanosecondsPerUnit() * float64(b.cost) * (1 + b.slowdown)
	return time.Duration(min(interval, float64(longest)))
}

func (b *budget) nanosecondsPerUnit() float64 {
	latest := &b.latest
	used := latest.Limit - latest.Remaining
	if latest.RefillsEvenly && used > 0 && latest.Unit == header.UnitRequests {
		return float64(latest.Reset) / float64(used)
	}

	// A bucket that holds less than a second's worth must refill evenly to reach its
	// stated rate. Its resets are rounded up to seconds, so waiting for them would
	// leave most of that rate unused.
	resetsWithinSecond := latest.HasReset && latest.Reset <= time.Second
	if latest.Limit > 0 && resetsWithinSecond {
		perUnit := float64(latest.Window) / float64(latest.Limit)
		timeToFill := perUnit * float64(b.capacity)
		if timeToFill < 0.9*float64(time.Second) {
			return perUnit
		}
	}
	return 0
}

func (b *budget) recordSend(now time.Time) {
	b.inFlight++
	b.lastSentAt = now

	interval := b.refillInterval()
	slightlyLate := b.nextRefillAt.Before(now) && now.Sub(b.nextRefillAt) < interval
	if slightlyLate && b.slowdown == 0 {
		// Make up for a timer that fired late, unless refusals call for caution.
		b.nextRefillAt = b.nextRefillAt.Add(interval)
	} else {
		b.nextRefillAt = now.Add(interval)
	}
}

func (b *budget) recordRoute(rt route) {
	if rt.endpoint != b.firstRoute.endpoint {
		b.sharedByEndpoints = true
	}
	if rt.section != b.firstRoute.section {
		b.sharedBySections = true
	}
}

// pauseUntil holds back all requests that spend the budget, after the refusal f.
func (b *budget) pauseUntil(until time.Time, f *feedback) {
	b.pausedUntil = later(b.pausedUntil, until.Add(b.random.margin()))
	b.pauseFromServer = f.HasRetryAfter
	b.roomAt = until
}
