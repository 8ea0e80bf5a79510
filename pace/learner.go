package pace

import (
	"math"
	"time"
)

const (
	// memory is how far back successes are counted.
	memory = 10 * time.Second

	// One refusal after fewer successes than this shows no rate.
	enoughPassed = 5

	// A rate that has held no request back for this long is forgotten.
	forgetAfter = time.Minute
)

// A learner finds the rate of a server that only ever refuses. After the first
// refusal it starts from what got through and doubles that each round, a round
// being as long as the longest pause. After a further one it falls back by a fifth and
// climbs slowly, then ever faster for as long as nothing is refused.
type learner struct {
	rate        float64 // requests a second; zero for no bound
	round       time.Duration
	cautious    bool
	refusedAt   time.Time // when it last fell back
	lastRefusal time.Time
	heldAt      time.Time // when it last held a request back
	sentAt      time.Time

	passed          float64
	since, passedAt time.Time
}

func (l *learner) openAt(now time.Time) time.Time {
	if l.rate > 0 && now.Sub(l.heldAt) > max(forgetAfter, 2*l.round) {
		l.rate, l.cautious, l.round = 0, false, 0
	}
	if l.rate == 0 {
		return now
	}
	open := l.sentAt.Add(time.Duration(float64(time.Second) / l.rate))
	if open.After(now) {
		l.heldAt = now
	}
	return open
}

func (l *learner) take(now time.Time) {
	if held := l.rate > 0 && !l.heldAt.Before(l.sentAt); held {
		rounds := 1 / l.rate / l.round.Seconds()
		growth := math.Ln2
		if l.cautious {
			growth = min(growth, 0.01+0.002*float64(now.Sub(l.refusedAt))/float64(l.round))
		}
		if growth *= min(rounds, 1); !l.cautious && l.rate < 10 {
			growth = max(growth, 0.05) // a long round must not keep a wrong guess for long
		}
		l.rate *= math.Exp(growth)
	}
	l.sentAt = now
}

func (l *learner) pass(now time.Time) {
	if span := now.Sub(l.since); l.passed == 0 || span > 2*max(memory, l.round) {
		l.passed, l.since = 0, now
	} else if span > max(memory, l.round) {
		l.passed, l.since = l.passed/2, now.Add(-span/2)
	}
	l.passed, l.passedAt = l.passed+1, now
}

// refuse is told of each refusal, and whether it is the first of its pause.
func (l *learner) refuse(now time.Time, pause time.Duration, news bool) {
	again := now.Sub(l.lastRefusal) < max(forgetAfter, 2*pause)
	l.lastRefusal = now
	measurable := l.passed > 0 && now.Sub(l.passedAt) <= max(memory, l.round)
	if !measurable || !news && l.rate > 0 || l.passed < enoughPassed && !again {
		return
	}
	pause = max(pause, time.Second)
	l.round = max(l.round, pause)
	if measured := l.passed / (now.Sub(l.since) + pause).Seconds(); l.rate == 0 {
		l.rate = measured
	} else {
		// The server's burst lets the rate overshoot before it refuses, so what
		// got through is the better guide if it is lower.
		l.rate, l.cautious = min(0.8*l.rate, 2*measured), true
	}
	l.rate = max(l.rate, 1/pause.Seconds())
	l.passed, l.refusedAt, l.heldAt = 0, now, now.Add(pause)
}
