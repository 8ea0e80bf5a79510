package pace

import (
	"math/rand/v2"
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
	request  *http.Request
	route    route // set once it is needed
	budgets  []*budget
	foreseen bool
	sentAt   step // zero until it is sent

	worthWaiting func(until time.Time) bool
	opensAt      time.Time
	reason       Reason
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
	t.opensAt, t.reason = now, ""
	holdUntil := func(at time.Time, reason Reason) {
		if at.After(t.opensAt) && at.After(now) || at.IsZero() && t.reason == "" {
			t.opensAt, t.reason = at, reason
		}
	}
	if now.Before(a.pausedUntil) {
		holdUntil(a.pausedUntil, Paused)
	}
	holdUntil(a.learner.openAt(now), Spaced)
	if len(a.budgets) > 0 {
		t.budgets, t.foreseen = a.budgetsFor(t.knownRoute())
		for _, b := range t.budgets {
			holdUntil(b.openAt(now, a.unforeseen), Spent)
		}
	}
	if t.reason != "" {
		return false
	}

	a.step++
	t.sentAt = a.step
	a.learner.take(now)
	for _, b := range t.budgets {
		b.take(now)
	}
	if len(t.budgets) == 0 && !t.foreseen {
		a.unforeseen++
	}
	return true
}

// dispatch goes through the line in order, and sets the alarm for the next time.
func (a *account) dispatch(now time.Time) {
	var next time.Time
	a.waiting = slices.DeleteFunc(a.waiting, func(t *turn) bool {
		if a.tryStart(t, now) || !t.opensAt.IsZero() && !t.worthWaiting(t.opensAt) {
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

// finish takes in the answer to a turn, which is nil if there was none. For a
// refusal it returns how long the request must wait, and whether retries are left.
func (a *account) finish(t *turn, answer *answer, retry int) (delay time.Duration, mayRetry bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	for _, b := range t.budgets {
		b.inFlight--
	}
	if len(t.budgets) == 0 && !t.foreseen {
		a.unforeseen--
	}
	if answer != nil {
		delay = a.learn(t, answer, retry, now)
	}
	if len(a.waiting) > 0 {
		a.dispatch(now)
	}
	return delay, a.retries >= 1
}

func (a *account) learn(t *turn, answer *answer, retry int, now time.Time) (delay time.Duration) {
	a.step++
	var spent []*budget
	if len(answer.Budgets) > 0 {
		for i, b := range a.learnBudgets(t.knownRoute(), answer.Budgets) {
			word := answer.Budgets[i]
			b.observe(now, t.sentAt, a.step, word, answer.refused, b.inFlight+a.unforeseen)
			if answer.refused && isSpent(word) {
				spent, delay = append(spent, b), max(delay, waitForMore(word, b.cost)+clockMargin(word.ByClock && word.Reset > 0))
			}
		}
	}
	if !answer.refused {
		a.learner.pass(now)
		a.pauses, a.retries = 0, min(a.retries+0.5, maxFailedRetries)
		return 0
	}

	a.retries, a.retriesAt = min(a.retries+now.Sub(a.retriesAt).Seconds()/10, maxFailedRetries), now
	if retry > 0 {
		a.retries = max(0, a.retries-1)
	}
	news := t.sentAt > a.pausedAt // else it was under way when the last pause began
	if news {
		a.pauses++
	}
	switch {
	case answer.Told:
		delay = answer.RetryAfter
	case answer.unavailable || answer.Final:
		return backoff(retry) // one endpoint's trouble is no reason to pause the others
	case len(spent) == 0 || !slices.ContainsFunc(spent, func(b *budget) bool { return b.Resets }):
		delay = backoff(max(retry, a.pauses-1))
	}

	until := now.Add(min(delay, longestPause))
	for _, b := range spent {
		b.pausedUntil, b.wakeAt = later(b.pausedUntil, until.Add(margin())), until
	}
	if len(spent) == 0 {
		a.pausedUntil = later(a.pausedUntil, until.Add(margin()))
		if news && !answer.unavailable {
			a.learner.refuse(now, min(delay, longestPause))
		}
	}
	if news {
		a.pausedAt = a.step
	}
	return delay
}

// longestPause bounds how long one response can silence an account, since its
// figure may be absurd, or the caller's plan may change.
const longestPause = time.Hour

// clockMargin allows for a server that rounds its reset down.
func clockMargin(byClock bool) time.Duration {
	if byClock {
		return time.Second
	}
	return 0
}

func backoff(retry int) time.Duration { return min(time.Second<<min(retry, 10), longestBackoff) }

// jitter is added to a request's own wait, so that refused callers do not all
// return together. A server's own figure gets less of it than a guess.
func jitter(delay time.Duration, told bool) time.Duration {
	if told {
		return time.Millisecond + rand.N(min(delay/10, time.Second)+20*time.Millisecond)
	}
	return time.Millisecond + rand.N(delay/4+time.Millisecond)
}
