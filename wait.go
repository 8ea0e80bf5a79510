package noren

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrWaitTooLong is returned by [Limiter.Wait] and [Limiter.WaitN] when the key's
// turn would come after the context's deadline, or never. [Limiter.Acquire] returns
// it for a limit that has no slots.
var ErrWaitTooLong = errors.New("noren: no room before the deadline")

var errNeverRoom = fmt.Errorf("%w: the limit will never have room", ErrWaitTooLong)

// Wait is [Limiter.WaitN] for one unit.
func (l *Limiter) Wait(ctx context.Context, limit Limit, key string) error {
	return l.WaitN(ctx, limit, key, 1)
}

// WaitN blocks until it has spent cost units of key's allowance, all at once. It
// returns [ErrWaitTooLong] as soon as it knows that ctx would end first, or that the
// cost is more than the limit can ever hold. A cost of zero spends nothing, and waits
// only while the key is in debt. A negative cost is an error.
//
// Only a leaky bucket's queue serves waiters in order of arrival, so elsewhere small
// costs can keep a large one waiting. A waiter that is cancelled in that queue does
// not hand its turn on. WaitN ignores CountRefused and Ban, which are meant for
// callers that do not wait.
//
// A [Concurrency] limit is an error, because its slot could never be released.
// Use [Limiter.Acquire] for one.
func (l *Limiter) WaitN(ctx context.Context, limit Limit, key string, cost int64) error {
	if limit.Algorithm == Concurrency {
		return fmt.Errorf("noren: limit %q: a Concurrency slot must be released, so use Acquire instead of Wait", limit.Name)
	}
	limit = limit.Resolved()
	limit.CountRefused = false
	limit.Ban = 0
	mayQueue := limit.Queue > 0 && cost > 0

	for ctx.Err() == nil {
		asked := limit
		if mayQueue {
			asked.Queue = queueBeforeDeadline(ctx, &limit)
		}
		d, err := l.AllowN(ctx, asked, key, cost)
		if err != nil {
			return err
		}
		if d.Allowed {
			return sleep(ctx, d.Delay)
		}
		if mayQueue {
			if err := checkWait(ctx, timeUntilTurn(&limit, &d, cost)); err != nil {
				return err
			}
		}
		if err := sleep(ctx, d.RetryAfter); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// queueBeforeDeadline returns as much of a leaky bucket's queue as drains before ctx
// ends. Asking with that queue takes no turn that would come too late.
func queueBeforeDeadline(ctx context.Context, limit *Limit) int64 {
	deadline, ok := ctx.Deadline()
	if !ok {
		return limit.Queue
	}
	drained := float64(time.Until(deadline)) / float64(limit.Per) * float64(limit.Rate)
	return int64(max(0, min(drained, float64(limit.Queue))))
}

// timeUntilTurn returns how soon a cost that a leaky bucket has refused could have
// passed through its queue. RetryAfter tells only when it could join the queue.
func timeUntilTurn(limit *Limit, d *Decision, cost int64) time.Duration {
	if cost > limit.Burst+limit.Queue || d.RefillAfter == Never {
		return Never
	}
	// The decision gives two known moments: RefillAfter, when the first unit may pass, and
	// ResetAfter, when a whole burst may. The rest of the cost follows at the rate.
	known, unitsLeft := d.RefillAfter, cost-1
	if d.Remaining > 0 {
		known, unitsLeft = d.ResetAfter, cost-limit.Burst
	}
	rest := float64(unitsLeft) * float64(limit.Per) / float64(limit.Rate)
	const longest = 100 * MaxWindow // so that the sum fits a Duration
	return known + time.Duration(min(rest, float64(longest)))
}

// checkWait returns an error if a wait would outlast ctx.
func checkWait(ctx context.Context, wait time.Duration) error {
	if wait == Never {
		return errNeverRoom
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return fmt.Errorf("%w: the wait is %v", ErrWaitTooLong, wait)
	}
	return nil
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	if err := checkWait(ctx, wait); err != nil {
		return err
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
