package pace

import (
	"slices"
	"time"

	"github.com/noren/noren/internal/header"
)

// maxPause bounds how long one response can hold requests back, since its figure
// may be absurd, or the caller's plan may change.
const maxPause = time.Hour

// An outcome is what a response means for the request that got it.
type outcome struct {
	// heldSlots are the concurrency budgets that the response uses until its body ends.
	heldSlots []*budget

	// These two are set for a refusal.
	retryDelay       time.Duration
	retriesThrottled bool
}

// finish ends an attempt, and learns from its response.
func (p *pacer) finish(a *attempt, f *feedback) outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.removeFromFlight(a)
	p.sequence++
	budgets := p.updateBudgets(a, f, now)

	var result outcome
	if f.refused {
		result.retryDelay = p.recordRefusal(a, f, findCause(f, budgets), now)
		result.retriesThrottled = p.retries.isEmpty()
	} else {
		result.heldSlots = holdSlots(f, budgets)
		p.recordSuccess(a, now)
	}
	if len(p.queue) > 0 {
		p.dispatch(now)
	}
	return result
}

// abandon ends an attempt that got no response.
func (p *pacer) abandon(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeFromFlight(a)
	if len(p.queue) > 0 {
		p.dispatch(time.Now())
	}
}

func (p *pacer) removeFromFlight(a *attempt) {
	for _, b := range a.budgets {
		b.inFlight--
	}
	if len(a.budgets) == 0 {
		p.inFlightUnmatched--
	}
}

// updateBudgets passes each of f.Budgets to the budget that it describes, and returns
// those budgets in the same order.
func (p *pacer) updateBudgets(a *attempt, f *feedback, now time.Time) []*budget {
	// A fresh success that describes no budget shows that its route spends none.
	clearsRoute := f.freshSuccess && !p.budgets.isEmpty()
	if len(f.Budgets) == 0 && !clearsRoute {
		return nil
	}
	budgets := p.budgets.record(a.route(), f.Budgets)
	for i, b := range budgets {
		r := report{Budget: f.Budgets[i], sentAt: a.sentAt, receivedAt: p.sequence, refused: f.refused}
		b.update(now, r, p.inFlightUnmatched)
	}
	return budgets
}

// holdSlots counts a response against the concurrency budgets that it describes, and
// returns them.
func holdSlots(f *feedback, budgets []*budget) (held []*budget) {
	for i, b := range budgets {
		if f.Budgets[i].Unit == header.UnitSlots {
			b.openBodies++
			held = append(held, b)
		}
	}
	return held
}

// releaseSlots undoes holdSlots when the response's body has ended.
func (p *pacer) releaseSlots(held []*budget) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range held {
		b.openBodies--
	}
	p.dispatch(time.Now())
}

// recordSuccess learns from any response that is not a refusal.
func (p *pacer) recordSuccess(a *attempt, now time.Time) {
	if a.isProbe() {
		p.nextProbeAt = time.Time{}
		guessWasWrong := p.pause.cancelGuess(a.route().endpoint, now)
		if guessWasWrong {
			p.learner = rateLearner{} // the rate that it learnt was another endpoint's
		}
	}
	p.learner.recordSuccess(now)
	p.retries.recordSuccess()
	p.consecutivePauses = 0
}

// A refusalCause is the budgets that explain a refusal. There may be none.
type refusalCause struct {
	budgets []*budget
	wait    time.Duration // until all of them have room

	// rounding lengthens the pause, for a server that may have rounded its reset down.
	rounding time.Duration
}

func findCause(f *feedback, budgets []*budget) refusalCause {
	var cause refusalCause
	for i, b := range budgets {
		described := f.Budgets[i]
		if !f.isRefusalBy(described) {
			continue
		}
		cause.budgets = append(cause.budgets, b)
		cause.wait = max(cause.wait, timeUntilRoom(described, b.cost))
		if described.ResetIsTimestamp && described.Reset > 0 && !f.HasRetryAfter {
			cause.rounding = time.Second
		}
	}
	return cause
}

func (c refusalCause) hasReset() bool {
	return slices.ContainsFunc(c.budgets, func(b *budget) bool { return b.latest.HasReset })
}

// recordRefusal pauses the requests that the server would refuse too, and returns how
// long the refused request must wait before a retry.
func (p *pacer) recordRefusal(a *attempt, f *feedback, cause refusalCause, now time.Time) time.Duration {
	p.retries.recordRefusal(a, now)

	// A request that was already in flight when the latest pause began is refused for
	// the same excess, and so starts no further pause.
	startsPause := a.sentAt > p.pauseBeganAt
	if startsPause {
		p.consecutivePauses++
	}

	var delay time.Duration
	switch {
	case f.HasRetryAfter:
		delay = f.RetryAfter
	case f.unavailable || f.NoRetry:
		return backoff(a.retry) // one endpoint's trouble is no reason to pause the others
	case cause.hasReset():
		delay = cause.wait
	default:
		delay = backoff(max(a.retry, p.consecutivePauses-1))
	}

	length := min(delay, maxPause)
	until := now.Add(length + cause.rounding)
	for _, b := range cause.budgets {
		b.pauseUntil(until, f)
	}
	if len(cause.budgets) == 0 {
		p.pause.extend(a.route().endpoint, f, until.Add(p.random.margin()))
		if !f.unavailable {
			p.learner.recordRefusal(now, length, startsPause)
		}
	}
	if startsPause {
		p.pauseBeganAt = p.sequence
	}
	return delay
}
