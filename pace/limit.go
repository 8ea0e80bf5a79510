package pace

import (
	"errors"
	"fmt"
	"time"

	"github.com/noren/noren"
)

// checkLimit reports what is wrong with the transport's Limiter and Limit.
func (t *Transport) checkLimit() error {
	switch {
	case t.Limiter == nil && t.Limit == (noren.Limit{}):
		return nil
	case t.Limiter == nil:
		return errors.New("pace: a Limit needs a Limiter to count it")
	case t.Limit.Algorithm == noren.Concurrency:
		return errors.New("pace: Limit must be a rate or a quota, not Concurrency")
	}
	if err := t.Limit.Validate(); err != nil {
		return fmt.Errorf("pace: %w", err)
	}
	return nil
}

// waitForLimiter makes an admitted attempt wait for the transport's Limiter, and reports
// whether the Limiter allowed it. If so it starts, unless the pacer now holds it back.
func (t *Transport) waitForLimiter(p *pacer, a *attempt) (allowed bool, err error) {
	// This must run even after a panic, or the pacer's queue would never move again.
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		now := time.Now()
		p.limiterBusy = false
		if allowed && p.checkReady(a, now) {
			p.start(a, now)
		}
		p.dispatch(now)
	}()
	return t.spendUnit(p, a)
}

// spendUnit waits until it has spent one unit of the transport's Limit. If that would
// take too long, it returns false and notes in the attempt when there will be room.
//
// [noren.Limiter.Wait] does not serve here. It does not say how long a wait will be,
// which OnWait and Retry-After need, and it cannot pass on a cancelled reservation.
func (t *Transport) spendUnit(p *pacer, a *attempt) (spent bool, err error) {
	if p.unusedReservation.After(time.Now()) && a.canWaitUntil(p.unusedReservation) {
		return t.waitForReservation(p, a, p.unusedReservation)
	}
	ctx := a.request.Context()
	for ctx.Err() == nil {
		decision, err := t.Limiter.Allow(ctx, t.limitFor(a), hostOf(a.request))
		if err != nil {
			return false, fmt.Errorf("pace: cannot count the request: %w", err)
		}
		if decision.Allowed {
			return t.waitForReservation(p, a, time.Now().Add(decision.Delay))
		}

		untilRoom := max(decision.RetryAfter, decision.RefillAfter)
		a.reason = Limited
		a.readyAt = time.Now().Add(min(untilRoom, noren.MaxWindow))
		if !a.canWaitUntil(a.readyAt) {
			return false, nil
		}
		t.notify(Wait{Request: a.request, Duration: decision.RetryAfter, Reason: Limited})
		sleep(ctx, decision.RetryAfter)
	}
	return false, ctx.Err()
}

// limitFor adapts the transport's Limit to an attempt that can wait only so long.
func (t *Transport) limitFor(a *attempt) noren.Limit {
	limit := t.Limit.Resolved()

	// These are meant for callers that do not wait.
	limit.CountRefused = false
	limit.Ban = 0

	if t.Limit.Queue > 0 {
		// Shorten the queue to the places that come before the attempt gives up.
		places := float64(time.Until(a.giveUpAt)) / float64(limit.Per) * float64(limit.Rate)
		places = min(places, float64(t.Limit.Queue))
		limit.Queue = int64(max(0, places))
	}
	return limit
}

// waitForReservation waits for a place in the Limiter's queue that is already paid
// for. If the request is cancelled, the next one gets that place. Otherwise callers
// that time out would push every later request further off.
func (t *Transport) waitForReservation(p *pacer, a *attempt, at time.Time) (spent bool, err error) {
	ctx := a.request.Context()
	if wait := time.Until(at); wait > 0 {
		t.notify(Wait{Request: a.request, Duration: wait, Reason: Limited})
		sleep(ctx, wait)
	}
	if err := ctx.Err(); err != nil {
		p.unusedReservation = at
		return false, err
	}
	return true, nil
}
