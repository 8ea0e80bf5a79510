package noren

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrWaitTooLong is returned by [Limiter.Wait] when the key's turn would come
// after the context's deadline, or never, and by [Limiter.Acquire] for a limit
// that has no slots.
var ErrWaitTooLong = errors.New("noren: no room before the deadline")

var errNeverRoom = fmt.Errorf("%w: the limit will never have room", ErrWaitTooLong)

// Wait blocks until it has spent one unit of key's allowance. It returns
// [ErrWaitTooLong] as soon as it knows that ctx would end first.
//
// Only a leaky bucket's queue serves waiters in order of arrival. A waiter that
// is cancelled in that queue does not hand its turn on. Wait ignores
// CountRefused and Ban, which are meant for callers that do not wait.
//
// A [Concurrency] limit is an error, because its slot could never be released.
// Use [Limiter.Acquire] for one.
func (l *Limiter) Wait(ctx context.Context, limit Limit, key string) error {
	if limit.Algorithm == Concurrency {
		return fmt.Errorf("noren: limit %q: a Concurrency slot must be released, so use Acquire instead of Wait", limit.Name)
	}
	limit = limit.Resolved()
	limit.CountRefused, limit.Ban = false, 0
	queue := limit.Queue
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if deadline, ok := ctx.Deadline(); ok && queue > 0 {
			// Take no turn that would come too late.
			turns := float64(time.Until(deadline)) / float64(limit.Per) * float64(limit.Rate)
			limit.Queue = int64(max(0, min(turns, float64(queue))))
		}
		d, err := l.Allow(ctx, limit, key)
		switch {
		case err != nil:
			return err
		case d.Allowed:
			return sleep(ctx, d.Delay)
		case queue > 0 && tooLong(ctx, d.RefillAfter):
			return sleep(ctx, d.RefillAfter)
		}
		if err := sleep(ctx, d.RetryAfter); err != nil {
			return err
		}
	}
}

func tooLong(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < wait
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	if wait == Never {
		return errNeverRoom
	}
	if tooLong(ctx, wait) {
		return fmt.Errorf("%w: the wait is %v", ErrWaitTooLong, wait)
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
