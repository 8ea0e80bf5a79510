package pace

import (
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/header"
)

// probeInterval spaces probes until one succeeds, so that a guess that is right
// does not draw a flood of refusals.
const probeInterval = time.Second

// A pacer decides when the requests for one host, credential and model may be sent.
// It holds what is known of the server's limits, and the attempts that wait.
type pacer struct {
	random randomSource

	mu       sync.Mutex
	sequence sequence // of the latest request or response
	budgets  budgetTable
	learner  rateLearner
	pause    pause
	retries  retryThrottle

	pauseBeganAt      sequence // of the refusal that began the latest pause
	consecutivePauses int      // since the last response that was not a refusal
	nextProbeAt       time.Time

	// inFlightUnmatched counts the requests in flight that match no known budget.
	// Any budget may turn out to cover them.
	inFlightUnmatched int64

	queue []*attempt
	timer *time.Timer // calls dispatch when the next attempt is due

	// Only one attempt at a time waits for the transport's Limiter. The others stay
	// in the queue, where the responses that come meanwhile can still hold them back.
	limiterBusy bool

	// unusedReservation is the time of a place in the Limiter's queue that a cancelled
	// request has paid for. It is guarded by limiterBusy instead of mu.
	unusedReservation time.Time
}

// A sequence is a logical time: it numbers a pacer's requests and responses in
// order, which the clock may be too coarse to do.
type sequence uint64

func newPacer(random randomSource) *pacer {
	return &pacer{
		random:  random,
		budgets: budgetTable{random: random},
		retries: retryThrottle{tokens: maxRetryTokens},
	}
}

// size returns how many budgets, routes and paused endpoints the pacer remembers.
func (p *pacer) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.budgets.byID) + len(p.budgets.byRoute) + len(p.pause.byEndpoint)
}

// tryAdmit lets the attempt go on, if nothing holds it back. It then either starts,
// or becomes the one that waits for the Limiter.
func (p *pacer) tryAdmit(a *attempt, now time.Time) bool {
	a.admitted = p.checkReady(a, now)
	if !a.admitted {
		return false
	}
	if a.needsLimiter {
		p.limiterBusy = true
	} else {
		p.start(a, now)
	}
	return true
}

// checkReady fills in the attempt's readiness, and reports whether it may go now.
func (p *pacer) checkReady(a *attempt, now time.Time) bool {
	a.readiness = readiness{checkedAt: now, readyAt: now, giveUpStatus: http.StatusTooManyRequests}
	p.pause.hold(a, now)
	if at := p.learner.nextSendAt(now); a.canWaitUntil(at) {
		a.holdUntil(at, Spaced)
	}
	if !p.budgets.isEmpty() {
		p.holdForBudgets(a, now)
	}
	if a.isProbe() && now.Before(p.nextProbeAt) && a.canWaitUntil(p.nextProbeAt) {
		a.holdUntil(p.nextProbeAt, a.probeReason)
	}
	if p.limiterBusy {
		a.holdUntil(unknownTime, Limited)
	}
	return a.reason == ""
}

// holdForBudgets holds the attempt back until each budget that it is expected to
// spend has room.
func (p *pacer) holdForBudgets(a *attempt, now time.Time) {
	budgets, endpointKnown := p.budgets.predict(a.route())
	a.budgets = budgets
	for _, b := range budgets {
		at := b.readyAt(now, p.inFlightUnmatched)
		if a.hasPassed(at) {
			continue
		}
		if !endpointKnown && b.latest.Scope == header.ScopeResource && !b.sharedByEndpoints {
			// The API has a budget for each resource, and this one may cover only the
			// endpoint that it was seen on.
			a.probeReason = Spent
			continue
		}
		if endpointKnown && !a.modelUnknown && b.isConfirmedExhausted(now) {
			a.holdUntil(at, Spent)
		} else {
			a.holdOnGuess(at, Spent)
		}
		if b.inFlight+p.inFlightUnmatched > 0 && !b.isPaused(now) {
			a.mayBeReadySooner = true
		}
	}
}

// start counts the attempt as in flight.
func (p *pacer) start(a *attempt, now time.Time) {
	p.sequence++
	a.sentAt = p.sequence
	p.learner.recordSend(now)
	for _, b := range a.budgets {
		b.recordSend(now)
	}
	if len(a.budgets) == 0 {
		p.inFlightUnmatched++
	}
	if a.isProbe() {
		p.nextProbeAt = now.Add(probeInterval)
	}
}
