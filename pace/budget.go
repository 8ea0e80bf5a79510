package pace

import (
	"slices"
	"time"

	"github.com/noren/noren/internal/header"
)

const (
	// scoutPatience is how long the answer to a scout is awaited before the next.
	scoutPatience = time.Second

	// maxReturns bounds the list of what is due back.
	maxReturns = 64
)

// A budget is one limit of the server's, as its headers have described it. A
// request may go if any of three things says that there is room:
//
//   - the last word on what remains, less the requests in flight;
//   - the largest allowance seen, less our requests that are not yet due back;
//   - the time since the last request, if the limit refills evenly.
//
// Failing all three, it waits for the reset, and then one scout goes ahead.
type budget struct {
	header.Budget // the last word
	seenAt        step
	wakeAt        time.Time // when the last word promises more
	pausedUntil   time.Time
	pauseTold     bool  // the server named that time
	cost          int64 // of a request, as far as is known
	inFlight      int64
	streaming     int64 // responses whose bodies still hold a slot
	scoutedAt     time.Time

	passedOver   header.Budget // the lowest word that has been ignored since the last
	passedOverAt step          // when the latest of those came; zero if there is none

	capacity   int64
	returns    []dueBack // in order of time
	owed       int64     // their sum
	doubtUntil time.Time // while others seem to spend it too, returns are not relied on

	nextDrip time.Time
	slack    float64 // by which drips have proved to need spacing out

	random randomSource

	firstRoute       route // of the first request that spent it
	severalEndpoints bool  // another endpoint has spent it too
	severalSections  bool
}

type dueBack struct {
	at    time.Time
	units int64
}

// openAt returns when a request may go, beside others that are in flight and may
// spend this budget. It is the zero time if only an answer can tell.
func (b *budget) openAt(now time.Time, others int64) time.Time {
	flying := b.inFlight + others
	needed := (flying + 1) * b.cost
	switch {
	case now.Before(b.pausedUntil):
		return b.pausedUntil
	case b.Unit == header.Slots && flying+b.streaming >= max(b.Limit, 1):
		return time.Time{}
	case b.Unit == header.Slots || b.Remaining >= needed:
		return now
	case b.dripInterval() > 0:
		return later(b.nextDrip, now)
	}

	open := b.wakeAt
	if flying > 0 {
		open = later(open, b.scoutedAt.Add(scoutPatience))
	}
	if now.Before(b.doubtUntil) {
		return open
	}
	b.collect(now)
	free := b.capacity - b.owed
	for i := 0; ; i++ {
		switch {
		case free >= needed && i == 0:
			return now
		case free >= needed:
			return earlier(open, b.returns[i-1].at)
		case i == len(b.returns):
			return open
		}
		free += b.returns[i].units
	}
}

// isSurelyFull reports whether a wait for the budget rests on the server's word,
// and not on an estimate of a request's cost or of when there will be room.
func (b *budget) isSurelyFull(now time.Time) bool {
	switch {
	case now.Before(b.pausedUntil):
		return b.pauseTold || b.Resets
	case b.Unit == header.Slots:
		return b.inFlight+b.streaming >= max(b.Limit, 1)
	default:
		return b.Resets && b.Remaining/max(b.Cost, 1) <= b.inFlight
	}
}

// dripInterval returns the time in which one request's cost comes back, if the
// limit is known to refill evenly or must do so to reach its stated rate. That is
// so for a bucket that holds less than a second's worth: its resets, rounded up to
// seconds, would leave most of the rate unused.
func (b *budget) dripInterval() time.Duration {
	var interval float64
	if used := b.Limit - b.Remaining; b.Refills && used > 0 && b.Unit == header.Requests {
		interval = float64(b.Reset) / float64(used)
	} else if b.Limit > 0 && b.Reset <= time.Second && b.Resets {
		if perUnit := float64(b.Window) / float64(b.Limit); perUnit*float64(b.capacity) < 0.9*float64(time.Second) {
			interval = perUnit
		}
	}
	return time.Duration(min(interval*float64(b.cost)*(1+b.slack), float64(24*time.Hour)))
}

func (b *budget) take(now time.Time) {
	b.inFlight++
	b.scoutedAt = now
	interval := b.dripInterval()
	// A timer that fires late is made up for, unless that has drawn refusals.
	if b.slack == 0 && b.nextDrip.Before(now) && now.Sub(b.nextDrip) < interval {
		now = b.nextDrip
	}
	b.nextDrip = now.Add(interval)
}

// observe takes in what a response says. flying counts the other requests that
// may have spent this budget without an answer yet.
func (b *budget) observe(now time.Time, sentAt, answeredAt step, word header.Budget, refused bool, flying int64) {
	first := b.seenAt == 0
	if word.Cost > 0 {
		b.cost = word.Cost
	} else if drop := b.Remaining - word.Remaining; word.Unit == header.Amounts && !first && drop > 0 {
		b.cost = min((b.cost+drop)/2, max(b.capacity/2, 1))
	}

	b.collect(now)
	// A request that leaves the whole limit has cost nothing.
	if b.capacity = max(b.capacity, word.Remaining); !refused && (word.Remaining != word.Limit || word.Limit == 0) {
		b.capacity = max(b.capacity, word.Remaining+b.cost)
		b.owe(now, word)
	}
	blamed := refused && isSpent(word)
	if blamed || !word.Resets || word.Remaining < b.capacity-b.owed-flying*b.cost {
		b.doubtUntil = now.Add(min(max(word.Reset, word.Window, time.Second), time.Hour) * 3)
	}
	if blamed && !first && b.dripInterval() > 0 && now.After(b.pausedUntil) {
		b.slack = min(2*b.slack+0.02, 4)
	} else if !refused {
		b.slack *= 0.9995
	}

	b.believe(now, sentAt, answeredAt, word)
}

// believe makes word the last, if it can be trusted. Responses overtake each other.
// One that may be older than another can only lower what that said, and since it may
// be of an earlier window, not hasten its reset.
func (b *budget) believe(now time.Time, sentAt, answeredAt step, word header.Budget) {
	overtaken := sentAt < b.seenAt
	if overtaken && word.Remaining > b.Remaining {
		if b.passedOverAt == 0 || word.Remaining < b.passedOver.Remaining {
			b.passedOver = word
		}
		b.passedOverAt = answeredAt
		return
	}
	if sentAt < b.passedOverAt && b.passedOver.Remaining < word.Remaining {
		word = b.passedOver
	}
	wakeAt := now.Add(min(waitForMore(word, b.cost), longestPause) + b.random.margin())
	if overtaken && !word.Refills && (!word.NextOnly || word.Remaining == b.Remaining) {
		wakeAt = later(wakeAt, b.wakeAt)
	}
	b.Budget, b.seenAt, b.wakeAt, b.passedOverAt = word, answeredAt, wakeAt, 0
	if b.nextDrip.IsZero() || b.Refills && b.Remaining < b.cost {
		b.nextDrip = later(b.nextDrip, now.Add(b.dripInterval()))
	}
}

// waitForMore returns how long it is until a spent budget has room for cost.
func waitForMore(word header.Budget, cost int64) time.Duration {
	switch used := word.Limit - word.Remaining; {
	case word.Refills && used > 0:
		return time.Duration(float64(word.Reset) * min(1, float64(max(cost-word.Remaining, 1))/float64(used)))
	case word.ByClock:
		return max(word.Reset, time.Second) // a reset in the second of Date may be yet to come
	case word.Resets:
		return word.Reset
	case word.Limit > 0 && word.Window > 0:
		return max(word.Window/time.Duration(word.Limit), time.Second)
	default:
		return time.Second
	}
}

// owe notes when an admitted request will have stopped counting: by the reset
// that its own response gives, whatever the algorithm.
func (b *budget) owe(now time.Time, word header.Budget) {
	wait := word.Reset
	if word.NextOnly {
		wait = max(wait, word.Window)
	} else if word.ByClock {
		wait = max(wait, time.Second)
	}
	due := dueBack{now.Add(wait + b.random.margin()), b.cost}
	b.owed += due.units
	i, _ := slices.BinarySearchFunc(b.returns, due.at, func(d dueBack, at time.Time) int { return d.at.Compare(at) })
	if b.returns = slices.Insert(b.returns, i, due); len(b.returns) <= maxReturns {
		return
	}
	// Join the two that lie closest, at the later time.
	closest := 0
	for i := range len(b.returns) - 1 {
		if b.returns[i+1].at.Sub(b.returns[i].at) < b.returns[closest+1].at.Sub(b.returns[closest].at) {
			closest = i
		}
	}
	b.returns[closest+1].units += b.returns[closest].units
	b.returns = slices.Delete(b.returns, closest, closest+1)
}

func (b *budget) collect(now time.Time) {
	for len(b.returns) > 0 && !b.returns[0].at.After(now) {
		b.owed -= b.returns[0].units
		b.returns = b.returns[1:]
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
