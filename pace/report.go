package pace

import (
	"time"

	"github.com/noren/noren/internal/header"
)

// A report is what one response says about one budget.
type report struct {
	header.Budget
	sentAt     sequence // of the request
	receivedAt sequence // of the response
	refused    bool
}

// isRefusalByBudget reports whether the request was refused for lack of this budget.
func (r *report) isRefusalByBudget() bool { return r.refused && r.Exhausted() }

// update brings the budget up to date with a report. unmatched counts the requests
// in flight that may spend any budget.
func (b *budget) update(now time.Time, r report, unmatched int64) {
	b.updateCost(&r)
	b.updateUsage(now, &r)
	b.checkUsage(now, &r, unmatched)
	b.updateSlowdown(now, &r)
	b.updateLatest(now, &r)
}

func (b *budget) hasReport() bool { return b.latestAt != 0 }

// updateCost takes the cost that the server states. If there is none and the budget
// counts tokens or bytes, it keeps a moving average of how much each report drops.
func (b *budget) updateCost(r *report) {
	if r.Cost > 0 {
		b.cost = r.Cost
		return
	}
	drop := b.latest.Remaining - r.Remaining
	if r.Unit == header.UnitAmount && b.hasReport() && drop > 0 {
		average := (b.cost + drop) / 2
		highest := max(b.capacity/2, 1)
		b.cost = min(average, highest)
	}
}

func (b *budget) updateUsage(now time.Time, r *report) {
	b.usage.dropExpired(now)
	b.capacity = max(b.capacity, r.Remaining)

	leftWholeLimit := r.Limit != 0 && r.Remaining == r.Limit
	if r.refused || leftWholeLimit {
		return // the request cost nothing
	}
	b.capacity = max(b.capacity, r.Remaining+b.cost)
	expiresAt := now.Add(timeUntilExpiry(r.Budget) + b.random.margin())
	b.usage.add(b.cost, expiresAt)
}

// checkUsage sets the usage log aside for three windows, if the report does not bear it out.
func (b *budget) checkUsage(now time.Time, r *report, unmatched int64) {
	inFlight := b.inFlight + unmatched
	leastExpected := b.capacity - b.usage.total - inFlight*b.cost
	if r.isRefusalByBudget() || !r.HasReset || r.Remaining < leastExpected {
		window := max(r.Reset, r.Window, time.Second)
		b.distrustUsageUntil = now.Add(3 * min(window, time.Hour))
	}
}

// updateSlowdown lengthens the refill interval sharply when keeping to it has drawn
// a refusal, and shortens it a little with each success.
func (b *budget) updateSlowdown(now time.Time, r *report) {
	const (
		firstSlowdown = 0.02
		maxSlowdown   = 4
		decay         = 0.9995
	)
	if !r.refused {
		b.slowdown *= decay
		return
	}
	wasSpacing := b.hasReport() && b.refillInterval() > 0
	if r.isRefusalByBudget() && wasSpacing && now.After(b.pausedUntil) {
		b.slowdown = min(2*b.slowdown+firstSlowdown, maxSlowdown)
	}
}

// updateLatest makes the report the latest, as far as it can be trusted.
//
// Responses can arrive out of order. If this request was sent before the latest
// report came, the server may have handled it first. Its report may then lower what
// remains, but not raise it. It may also be from an earlier window, so it does not
// bring the reset forward.
func (b *budget) updateLatest(now time.Time, r *report) {
	mayBeOlder := r.sentAt < b.latestAt
	if mayBeOlder && r.Remaining > b.latest.Remaining {
		b.ignore(r)
		return
	}
	next := r.Budget
	// In the same way, this report may be older than one that was ignored.
	if r.sentAt < b.lastIgnoredAt && b.lowestIgnored.Remaining < next.Remaining {
		next = b.lowestIgnored
	}

	wait := min(timeUntilRoom(next, b.cost), maxPause)
	roomAt := now.Add(wait + b.random.margin())
	// A reset that depends on what remains belongs with that figure, and replaces the old one.
	replacesReset := next.RefillsEvenly || (next.ResetIsPartial && next.Remaining != b.latest.Remaining)
	if mayBeOlder && !replacesReset {
		roomAt = later(roomAt, b.roomAt)
	}

	b.latest = next
	b.latestAt = r.receivedAt
	b.roomAt = roomAt
	b.lastIgnoredAt = 0

	awaitsRefill := next.RefillsEvenly && next.Remaining < b.cost
	if b.nextRefillAt.IsZero() || awaitsRefill {
		b.nextRefillAt = later(b.nextRefillAt, now.Add(b.refillInterval()))
	}
}

func (b *budget) ignore(r *report) {
	if b.lastIgnoredAt == 0 || r.Remaining < b.lowestIgnored.Remaining {
		b.lowestIgnored = r.Budget
	}
	b.lastIgnoredAt = r.receivedAt
}

// timeUntilRoom returns how long it is until an exhausted budget has room for cost.
func timeUntilRoom(described header.Budget, cost int64) time.Duration {
	used := described.Limit - described.Remaining
	switch {
	case described.RefillsEvenly && used > 0:
		missing := max(cost-described.Remaining, 1)
		share := min(1, float64(missing)/float64(used))
		return time.Duration(float64(described.Reset) * share)
	case described.ResetIsTimestamp:
		// Date has only whole seconds, so a reset in that same second may be yet to come.
		return max(described.Reset, time.Second)
	case described.HasReset:
		return described.Reset
	case described.Limit > 0 && described.Window > 0:
		return max(described.Window/time.Duration(described.Limit), time.Second)
	default:
		return time.Second
	}
}

// timeUntilExpiry returns how long the server goes on counting a request that it has
// admitted. Whatever its algorithm, that ends by the full reset in the request's response.
func timeUntilExpiry(described header.Budget) time.Duration {
	switch {
	case described.ResetIsPartial:
		return max(described.Reset, described.Window)
	case described.ResetIsTimestamp:
		return max(described.Reset, time.Second)
	default:
		return described.Reset
	}
}
