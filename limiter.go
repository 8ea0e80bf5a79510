package noren

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrWaitTooLong is returned by [Limiter.Wait] when the key's turn would come
// after the context's deadline, or never.
var ErrWaitTooLong = errors.New("noren: no room before the deadline")

// A Limiter asks a [Store] for decisions. It is safe for concurrent use.
type Limiter struct {
	store Store
	now   func() time.Time
}

// New returns a limiter that counts in store, on the store's own clock.
func New(store Store) *Limiter {
	return &Limiter{store: store}
}

// WithClock returns a limiter on the same store that takes the time from now,
// for tests and simulations. [Limiter.Wait] still sleeps in real time.
func (l *Limiter) WithClock(now func() time.Time) *Limiter {
	return &Limiter{store: l.store, now: now}
}

// Allow spends one unit of key's allowance, if there is room.
func (l *Limiter) Allow(ctx context.Context, limit Limit, key string) (d Decision, err error) {
	err = l.take(ctx, &limit, key, 1, &d)
	return d, err
}

// AllowN spends cost units of key's allowance, or none.
func (l *Limiter) AllowN(ctx context.Context, limit Limit, key string, cost int64) (d Decision, err error) {
	err = l.take(ctx, &limit, key, cost, &d)
	return d, err
}

// Peek tells whether there is room for one unit, and spends nothing.
func (l *Limiter) Peek(ctx context.Context, limit Limit, key string) (Decision, error) {
	return l.apply(ctx, Op{Action: Peek, Limit: limit, Key: key, Cost: 1})
}

// Settle corrects an earlier charge to what it really cost; zero refunds it.
// A higher cost is charged even if that leaves the key in debt. Settle each
// ticket at most once.
func (l *Limiter) Settle(ctx context.Context, limit Limit, key string, ticket Ticket, cost int64) (Decision, error) {
	return l.apply(ctx, Op{Action: Settle, Limit: limit, Key: key, Ticket: ticket, Cost: cost})
}

// Reset gives key its whole allowance back.
func (l *Limiter) Reset(ctx context.Context, limit Limit, key string) error {
	_, err := l.apply(ctx, Op{Action: Reset, Limit: limit, Key: key})
	return err
}

// A Charge is one limit's part in [Limiter.AllowAll].
type Charge struct {
	Limit Limit
	Key   string
	Cost  int64 // zero means 1
}

// A Result is the answer of [Limiter.AllowAll].
type Result struct {
	// Allowed reports whether every limit had room.
	Allowed bool

	// Delay and RetryAfter are the longest among the limits.
	Delay, RetryAfter time.Duration

	// Decisions holds each limit's own answer, in the order of the charges.
	Decisions []Decision
}

// AllowAll makes every charge or, if one limit has no room, none.
func (l *Limiter) AllowAll(ctx context.Context, charges ...Charge) (Result, error) {
	ops := make([]Op, len(charges))
	for i, charge := range charges {
		ops[i] = Op{Limit: charge.Limit, Key: charge.Key, Cost: charge.Cost}
		if charge.Cost == 0 {
			ops[i].Cost = 1
		}
	}
	result := Result{Allowed: true, Decisions: make([]Decision, len(ops))}
	if err := l.store.Apply(ctx, l.time(), ops, result.Decisions); err != nil {
		return Result{}, err
	}
	for _, d := range result.Decisions {
		result.Allowed = result.Allowed && d.Allowed
		result.Delay = max(result.Delay, d.Delay)
		result.RetryAfter = max(result.RetryAfter, d.RetryAfter)
	}
	return result, nil
}

// Wait blocks until it has spent one unit of key's allowance. It returns
// [ErrWaitTooLong] as soon as it knows that ctx would end first.
//
// Only a leaky bucket's queue serves waiters in order of arrival. A waiter that
// gives up in that queue does not hand its turn on.
func (l *Limiter) Wait(ctx context.Context, limit Limit, key string) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		d, err := l.Allow(ctx, limit, key)
		if err != nil {
			return err
		}
		if d.Allowed {
			return sleep(ctx, d.Delay)
		}
		if err := sleep(ctx, d.RetryAfter); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	if wait == Never {
		return fmt.Errorf("%w: the limit allows nothing", ErrWaitTooLong)
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return fmt.Errorf("%w: the wait is %v", ErrWaitTooLong, wait)
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Limiter) take(ctx context.Context, limit *Limit, key string, cost int64, out *Decision) (err error) {
	// A batch passed through the interface would move to the heap.
	if memory, ok := l.store.(*MemoryStore); ok && l.now == nil {
		return memory.take(limit, key, cost, out)
	}
	*out, err = l.apply(ctx, Op{Limit: *limit, Key: key, Cost: cost})
	return err
}

func (l *Limiter) apply(ctx context.Context, op Op) (Decision, error) {
	out := make([]Decision, 1)
	if err := l.store.Apply(ctx, l.time(), []Op{op}, out); err != nil {
		return Decision{}, err
	}
	return out[0], nil
}

func (l *Limiter) time() time.Time {
	if l.now == nil {
		return time.Time{}
	}
	return l.now()
}
