package pace

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// A retry that is refused again spends one of these, and a success earns half
	// of one back, as do five seconds. With none left, nothing is retried.
	maxFailedRetries = 30

	longestBackoff = 32 * time.Second
)

// An account is all that is known of one host's limits for one credential, and
// the requests that wait for them.
type account struct {
	mu      sync.Mutex
	budgets map[label]*budget
	routes  map[string][]label // by endpoint and by section
	learner learner
	step    step

	pausedUntil time.Time
	pausedAt    step
	pausedFor   int   // the status
	pauses      int   // in a row, without a success between them
	unforeseen  int64 // requests in flight that may spend any budget

	retries   float64
	retriesAt time.Time

	waiting []*turn
	alarm   *time.Timer
}

// A step numbers an account's requests and answers in order, which a clock may be
// too coarse to do.
type step uint64

// A turn is a request's leave to be sent once, and its place in line before that.
type turn struct {
	request *http.Request
	route   route // set once it is needed
	budgets []*budget
	sentAt  step // zero until it is sent

	worthWaiting func(until time.Time) bool
	opensAt      time.Time
	reason       Reason
	status       int           // for the caller, if it is turned away
	mayImprove   bool          // requests in flight may turn out to have cost nothing
	overdue      bool          // it has waited as long as it may
	decided      chan struct{} // closed once it is sent off or sent away
}

func (t *turn) knownRoute() route {
	if t.route.endpoint == "" {
		t.route = routeOf(t.request)
	}
	return t.route
}

// tryStart sends t off if nothing holds it back. Otherwise it notes why, and
// until when; that is the zero time if only an answer can tell.
func (a *account) tryStart(t *turn, now time.Time) bool {
	t.opensAt, t.reason, t.status, t.mayImprove = now, "", http.StatusTooManyRequests, false
	holdUntil := func(at time.Time, reason Reason) {
		if at.After(t.opensAt) && at.After(now) || at.IsZero() && t.reason == "" {
			t.opensAt, t.reason = at, reason
		}
	}
	// A guess may hold a request back, but is no ground to turn it away.
	bearable := func(at time.Time) bool { return t.worthWaiting == nil || !t.overdue && t.worthWaiting(at) }
	if now.Before(a.pausedUntil) {
		t.status = a.pausedFor
		holdUntil(a.pausedUntil, Paused)
	}
	if at := a.learner.openAt(now); bearable(at) {
		holdUntil(at, Spaced)
	}
	guess := false
	if len(a.budgets) > 0 {
		t.budgets, guess = a.budgetsFor(t.knownRoute())
		for _, b := range t.budgets {
			if at := b.openAt(now, a.unforeseen); !guess || bearable(at) {
				holdUntil(at, Spent)
				t.mayImprove = t.mayImprove || !at.Equal(now) && b.inFlight+a.unforeseen > 0 && !now.Before(b.pausedUntil)
			}
		}
	}
	if t.reason != "" {
		return false
	}

	if guess {
		a.presume(t.route)
	}
	a.step++
	t.sentAt = a.step
	a.learner.take(now)
	for _, b := range t.budgets {
		b.take(now)
	}
	if len(t.budgets) == 0 {
		a.unforeseen++
	}
	return true
}

// dispatch goes through the line in order, and sets the alarm for the next time.
func (a *account) dispatch(now time.Time) {
	var next time.Time
	a.waiting = slices.DeleteFunc(a.waiting, func(t *turn) bool {
		if a.tryStart(t, now) || t.overdue || !t.mayImprove && !t.opensAt.IsZero() && !t.worthWaiting(t.opensAt) {
			close(t.decided)
			return true
		}
		if next.IsZero() || !t.opensAt.IsZero() && t.opensAt.Before(next) {
			next = t.opensAt
		}
		return false
	})
	if a.alarm != nil {
		a.alarm.Stop()
	}
	if !next.IsZero() {
		a.alarm = time.AfterFunc(next.Sub(now), func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.dispatch(time.Now())
		})
	}
}
