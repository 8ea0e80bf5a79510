package pace

import (
	"net/http"
	"time"
)

// An attempt is one try at sending a request, from its wait in the pacer's queue
// to its response.
type attempt struct {
	request      *http.Request
	retry        int   // zero for the first attempt
	cachedRoute  route // see [attempt.route]
	modelUnknown bool  // the pacer's budgets may therefore be another model's
	needsLimiter bool  // it must also wait for the transport's Limiter
	giveUpAt     time.Time

	readiness
	timedOut bool          // it has waited as long as it may
	admitted bool          // the pacer lets it go; it may still have to wait for the Limiter
	dequeued chan struct{} // closed when the pacer admits it or gives up on it
	sentAt   sequence      // zero until it starts
}

// readiness is what the pacer found when it last checked an attempt.
type readiness struct {
	checkedAt    time.Time
	budgets      []*budget // those that the attempt is expected to spend
	reason       Reason    // why it must wait; empty if it need not
	readyAt      time.Time // may be [unknownTime]
	giveUpStatus int       // what the caller gets if the attempt is not sent

	// mayBeReadySooner is set if requests in flight may turn out to cost nothing.
	mayBeReadySooner bool

	// probeReason is set if the attempt is a probe: it is sent although a guess says
	// that it should wait, to find out whether the guess is right.
	probeReason Reason
}

// unknownTime is the zero time. It stands for the end of a wait that depends on
// what other requests do.
var unknownTime time.Time

// route is worked out on first use, since an API without limits never needs it.
func (a *attempt) route() route {
	if a.cachedRoute.endpoint == "" {
		a.cachedRoute = routeOf(a.request)
	}
	return a.cachedRoute
}

func (a *attempt) started() bool { return a.sentAt != 0 }

func (a *attempt) isProbe() bool { return a.probeReason != "" }

func (a *attempt) canWaitUntil(at time.Time) bool { return !a.timedOut && !at.After(a.giveUpAt) }

// mustGiveUp reports whether the attempt cannot become ready in time.
func (a *attempt) mustGiveUp() bool {
	if a.timedOut {
		return true
	}
	return !a.mayBeReadySooner && !a.canWaitUntil(a.readyAt)
}

// hasPassed reports whether a wait until at is over. A wait until [unknownTime] is not.
func (a *attempt) hasPassed(at time.Time) bool { return !at.IsZero() && !at.After(a.checkedAt) }

// holdUntil makes the attempt wait until at, unless it already waits longer.
// [unknownTime] counts as the shortest wait.
func (a *attempt) holdUntil(at time.Time, reason Reason) {
	if a.hasPassed(at) {
		return
	}
	if a.reason == "" || at.After(a.readyAt) {
		a.readyAt = at
		a.reason = reason
	}
}

// holdOnGuess is holdUntil for a wait that the server has not confirmed. A guess may
// delay a request, but never fail it: if the wait is too long, it goes as a probe.
func (a *attempt) holdOnGuess(at time.Time, reason Reason) {
	if a.hasPassed(at) {
		return
	}
	if a.canWaitUntil(at) {
		a.holdUntil(at, reason)
	} else {
		a.probeReason = reason
	}
}

// expectedWait describes the attempt's wait for [Transport.OnWait].
func (a *attempt) expectedWait() Wait {
	return Wait{Request: a.request, Duration: max(0, time.Until(a.readyAt)), Reason: a.reason}
}
