package pace

import (
	"math"
	"time"
)

const (
	// minSampleWindow is the least time over which successes are counted.
	minSampleWindow = 10 * time.Second

	// minSuccesses is how many successes must precede a lone refusal for it to show a rate.
	minSuccesses = 5

	// A rate that has delayed no request for forgetAfter is forgotten.
	forgetAfter = time.Minute
)

// A rateLearner finds the rate of a server that refuses without describing its
// limits. It works as TCP's congestion control does.
//
// At the first refusal it takes the rate that got through, and doubles it each round
// (slow start). At any later refusal it cuts the rate by at least a fifth. It then
// raises the rate slowly, and ever faster for as long as nothing is refused
// (congestion avoidance).
type rateLearner struct {
	rate                float64       // in requests a second; zero means no limit
	round               time.Duration // as long as the longest pause so far
	congestionAvoidance bool          // slow start is over

	loweredAt time.Time // when a refusal last set the rate
	refusedAt time.Time // when the last refusal came
	delayedAt time.Time // when the rate last delayed a request
	sentAt    time.Time // when the last request was sent

	successes    float64 // since countingFrom
	countingFrom time.Time
	succeededAt  time.Time
}

// nextSendAt returns when the rate allows the next request. It also notes whether the
// rate is still delaying requests, and forgets one that has long delayed none.
func (l *rateLearner) nextSendAt(now time.Time) time.Time {
	if l.rate == 0 {
		return now
	}
	if now.Sub(l.delayedAt) > max(forgetAfter, 2*l.round) {
		l.rate = 0
		l.round = 0
		l.congestionAvoidance = false
		return now
	}
	interval := time.Duration(float64(time.Second) / l.rate)
	next := l.sentAt.Add(interval)
	if next.After(now) {
		l.delayedAt = now
	}
	return next
}

// recordSend raises the rate if it has delayed a request since the last one was
// sent. A rate that is not being used up shows nothing about the server.
func (l *rateLearner) recordSend(now time.Time) {
	wasDelayed := l.rate > 0 && !l.delayedAt.Before(l.sentAt)
	if wasDelayed {
		l.rate *= math.Exp(l.growth(now))
	}
	l.sentAt = now
}

// growth returns the logarithm of the factor by which one request raises the rate.
func (l *rateLearner) growth(now time.Time) float64 {
	const (
		doubling      = math.Ln2
		initialGrowth = 0.01  // for each round, just after a refusal
		acceleration  = 0.002 // added for each round without a refusal

		// In slow start, each request raises a low rate by at least minGrowth.
		// Otherwise a long round would keep a wrong guess for a long time.
		lowRate   = 10
		minGrowth = 0.05
	)
	shareOfRound := min(1/l.rate/l.round.Seconds(), 1)
	if l.congestionAvoidance {
		perRound := initialGrowth + acceleration*float64(now.Sub(l.loweredAt))/float64(l.round)
		return min(perRound, doubling) * shareOfRound
	}
	if l.rate < lowRate {
		return max(doubling*shareOfRound, minGrowth)
	}
	return doubling * shareOfRound
}

func (l *rateLearner) sampleWindow() time.Duration { return max(minSampleWindow, l.round) }

// recordSuccess counts a request that got through. Old successes are dropped, so
// that the count follows the recent rate.
func (l *rateLearner) recordSuccess(now time.Time) {
	elapsed := now.Sub(l.countingFrom)
	switch {
	case l.successes == 0 || elapsed > 2*l.sampleWindow():
		l.successes = 0
		l.countingFrom = now
	case elapsed > l.sampleWindow():
		l.successes /= 2
		l.countingFrom = now.Add(-elapsed / 2)
	}
	l.successes++
	l.succeededAt = now
}

// recordRefusal lowers the rate, if the refusal shows something new. startsPause is
// false for a request that was already in flight when the current pause began.
func (l *rateLearner) recordRefusal(now time.Time, pauseLength time.Duration, startsPause bool) {
	repeated := now.Sub(l.refusedAt) < max(forgetAfter, 2*pauseLength)
	l.refusedAt = now

	if l.successes == 0 || now.Sub(l.succeededAt) > l.sampleWindow() {
		return // there is no recent rate to measure
	}
	if !startsPause && l.rate > 0 {
		return // each pause lowers the rate only once
	}
	if l.successes < minSuccesses && !repeated {
		return
	}
	l.lower(now, max(pauseLength, time.Second))
}

func (l *rateLearner) lower(now time.Time, pauseLength time.Duration) {
	l.round = max(l.round, pauseLength)
	measured := l.successes / (now.Sub(l.countingFrom) + pauseLength).Seconds()
	if l.rate == 0 {
		l.rate = measured
	} else {
		// The server's burst lets the rate overshoot before it refuses, so what
		// got through is the better guide if it is much lower.
		l.rate = min(0.8*l.rate, 2*measured)
		l.congestionAvoidance = true
	}
	l.rate = max(l.rate, 1/pauseLength.Seconds())
	l.successes = 0
	l.loweredAt = now
	l.delayedAt = now.Add(pauseLength)
}
