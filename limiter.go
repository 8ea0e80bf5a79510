package noren

import (
	"context"
	"sync"
	"time"
)

// A Limiter asks a [Store] for decisions. It is safe for concurrent use.
type Limiter struct {
	store Store
	now   func() time.Time

	memory *MemoryStore // the store, if Allow may take its short cut
	queues slotQueues   // the callers that wait in Acquire
}

// New returns a limiter that counts in store, on the store's own clock.
func New(store Store) *Limiter {
	l := &Limiter{store: store}
	if memory, ok := store.(*MemoryStore); ok {
		l.memory = memory
	}
	return l
}

// WithClock returns a limiter on the same store that takes the time from now,
// for tests and simulations. [Limiter.Wait] and [Limiter.Acquire] still sleep in
// real time.
func (l *Limiter) WithClock(now func() time.Time) *Limiter {
	return &Limiter{store: l.store, now: now}
}

// Allow spends one unit of key's allowance, if there is room.
func (l *Limiter) Allow(ctx context.Context, limit Limit, key string) (d Decision, err error) {
	if l.memory != nil && l.memory.tryTake(&limit, key, 1, &d) {
		return d, nil
	}
	return l.apply(ctx, Op{Limit: limit, Key: key, Cost: 1})
}

// AllowN spends cost units of key's allowance, or none.
func (l *Limiter) AllowN(ctx context.Context, limit Limit, key string, cost int64) (d Decision, err error) {
	if l.memory != nil && l.memory.tryTake(&limit, key, cost, &d) {
		return d, nil
	}
	return l.apply(ctx, Op{Limit: limit, Key: key, Cost: cost})
}

// Peek tells whether there is room for one unit, and spends nothing.
func (l *Limiter) Peek(ctx context.Context, limit Limit, key string) (Decision, error) {
	return l.apply(ctx, Op{Action: Peek, Limit: limit, Key: key, Cost: 1})
}

// Reserve is [Limiter.AllowN] for an estimate that [Limiter.Settle] will
// correct. A refusal that only open reservations cause is [Decision.Busy], and
// starts no ban.
func (l *Limiter) Reserve(ctx context.Context, limit Limit, key string, estimate int64) (Decision, error) {
	return l.apply(ctx, Op{Limit: limit, Key: key, Cost: estimate, Reserve: true})
}

// Settle corrects an earlier charge to what it really cost; zero refunds it.
// A higher cost is charged even if that leaves the key in debt. Under
// [Concurrency] it frees the slots, whatever the cost.
//
// It empties the ticket, and an empty ticket changes nothing.
func (l *Limiter) Settle(ctx context.Context, limit Limit, key string, ticket *Ticket, cost int64) (Decision, error) {
	if *ticket == (Ticket{}) {
		return l.Peek(ctx, limit, key)
	}
	op := Op{Action: Settle, Limit: limit, Key: key, Ticket: *ticket, Cost: cost}
	*ticket = Ticket{}
	return l.apply(ctx, op)
}

// Renew keeps a [Concurrency] limit's slots for another Per, or a reservation open
// for another [ReservationLease], and updates the ticket.
func (l *Limiter) Renew(ctx context.Context, limit Limit, key string, ticket *Ticket) error {
	if *ticket == (Ticket{}) {
		return nil
	}
	d, err := l.apply(ctx, Op{Action: Renew, Limit: limit, Key: key, Ticket: *ticket})
	if err == nil {
		*ticket = d.Ticket
	}
	return err
}

// Reset gives key its whole allowance back, and lifts its ban.
func (l *Limiter) Reset(ctx context.Context, limit Limit, key string) error {
	_, err := l.apply(ctx, Op{Action: Reset, Limit: limit, Key: key})
	return err
}

// A Charge is what one limit is to be charged by [Limiter.AllowAll].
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

// A call is a batch of one. Arguments of an interface's method escape to the heap,
// so calls are reused.
type call struct {
	op  [1]Op
	out [1]Decision
}

var callPool = sync.Pool{New: func() any { return new(call) }}

func (l *Limiter) apply(ctx context.Context, op Op) (Decision, error) {
	c, _ := callPool.Get().(*call)
	defer callPool.Put(c)
	c.op[0] = op
	if err := l.store.Apply(ctx, l.time(), c.op[:], c.out[:]); err != nil {
		return Decision{}, err
	}
	return c.out[0], nil
}

// time returns zero if the store is to use its own clock.
func (l *Limiter) time() time.Time {
	if l.now == nil {
		return time.Time{}
	}
	return l.now()
}
