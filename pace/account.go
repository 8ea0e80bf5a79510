package pace

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/noren/noren/internal/header"
)

const (
	// A retry that is refused again spends one of these, and a success earns half
	// of one back, as do five seconds. With none left, nothing is retried.
	maxFailedRetries = 30

	longestBackoff = 32 * time.Second

	// probeInterval spaces probes until one is served, so that a right guess does
	// not draw a flood of refusals.
	probeInterval = time.Second
)

// An account is all that is known of one host's limits for one credential and
// model, and the requests that wait for them.
type account struct {
	random randomSource

	mu      sync.Mutex
	budgets map[label]*budget
	routes  map[string][]label // by endpoint and by section
	learner learner
	step    step

	pause      pause
	pausedAt   step
	pauses     int   // in a row, without a success between them
	unforeseen int64 // requests in flight that may spend any budget
	nextProbe  time.Time

	retries   float64
	retriesAt time.Time

	waiting []*turn
	alarm   *time.Timer

	// Only one request at a time waits for the transport's Limit. The others stay
	// in line, where they heed what the answers say meanwhile.
	atLimit bool

	// sparePlace is when the turn in the Limit's queue comes that a request has paid for
	// and given up. Only the request at the limit uses this.
	sparePlace time.Time
}

// A step numbers an account's requests and answers in order, which a clock may be
// too coarse to do.
type step uint64

// size returns how many entries the account remembers.
func (a *account) size() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.budgets) + len(a.routes) + len(a.pause.endpoints)
}

// mayStart reports whether nothing holds t back, and notes why in its verdict.
func (a *account) mayStart(t *turn, now time.Time) bool {
	t.verdict = verdict{lookedAt: now, opensAt: now, status: http.StatusTooManyRequests}
	a.pause.hold(t, now)
	if at := a.learner.openAt(now); t.canWait(at) {
		t.holdUntil(at, Spaced)
	}
	if len(a.budgets) > 0 {
		a.holdForBudgets(t, now)
	}
	if t.probeFor != "" && now.Before(a.nextProbe) && t.canWait(a.nextProbe) {
		t.holdUntil(a.nextProbe, t.probeFor)
	}
	if a.atLimit {
		t.holdUntil(time.Time{}, Limited)
	}
	return t.reason == ""
}

func (a *account) holdForBudgets(t *turn, now time.Time) {
	var seen bool
	t.budgets, seen = a.budgetsFor(t.knownRoute())
	for _, b := range t.budgets {
		at := b.openAt(now, a.unforeseen)
		if t.isDue(at) {
			continue
		}
		if !seen && b.Reach == header.Resource && !b.severalEndpoints {
			t.probeFor = Spent // the API names several budgets, and this may be one endpoint's own
			continue
		}
		t.holdFor(at, Spent, seen && !t.modelUnknown && b.isSurelyFull(now))
		if b.inFlight+a.unforeseen > 0 && !now.Before(b.pausedUntil) {
			t.mayImprove = true
		}
	}
}

// admit lets t leave the line, if nothing holds it back.
func (a *account) admit(t *turn, now time.Time) bool {
	t.admitted = a.mayStart(t, now)
	switch {
	case t.admitted && t.rated:
		a.atLimit = true
	case t.admitted:
		a.start(t, now)
	}
	return t.admitted
}

// start counts t as sent.
func (a *account) start(t *turn, now time.Time) {
	a.step++
	t.sentAt = a.step
	a.learner.take(now)
	for _, b := range t.budgets {
		b.take(now)
	}
	if len(t.budgets) == 0 {
		a.unforeseen++
	}
	if t.probeFor != "" {
		a.nextProbe = now.Add(probeInterval)
	}
}

// dispatch goes through the line in order, and sets the alarm for the next time.
func (a *account) dispatch(now time.Time) {
	var next time.Time
	a.waiting = slices.DeleteFunc(a.waiting, func(t *turn) bool {
		if a.admit(t, now) || t.isHopeless() {
			close(t.decided)
			return true
		}
		if next.IsZero() || (!t.opensAt.IsZero() && t.opensAt.Before(next)) {
			next = t.opensAt
		}
		return false
	})
	if len(a.waiting) == 0 {
		a.waiting = nil // a line that was once long keeps no memory
	}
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
