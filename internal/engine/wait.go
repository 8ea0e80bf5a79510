package engine

import (
	"context"
	"slices"
	"time"

	"github.com/noren/noren/internal/rule"
)

// MaxWait is how long a request waits for the costs of others before it is rejected.
const MaxWait = 30 * time.Second

// The request at the front of a queue asks the store at intervals that double between
// these. It has to ask, because the reservations may be another gateway's.
const (
	firstPoll   = 2 * time.Millisecond
	longestPoll = 50 * time.Millisecond
)

// waitsForRoom reports whether the request waits if only other calls' reservations
// refuse this charge. Those are the most that a call can cost, and are mostly refunded.
func (c *charge) waitsForRoom() bool {
	return c.rule.Cost.Tokens && c.rule.Kind == rule.Quota && !c.rule.DryRun && !c.isUsageOnly()
}

// askStoreUntilThereIsRoom is askStore, with up to MaxWait for the charges that wait.
func (d *decider) askStoreUntilThereIsRoom(ctx context.Context) bool {
	if !d.engine.rules.CountsTokens() || !slices.ContainsFunc(d.batch.charges, func(c charge) bool { return c.waitsForRoom() }) {
		return d.askStore(ctx)
	}

	// Only the last try is a refusal that counts.
	countingRefusals := d.batch.suspendCountRefused()
	if !d.tryAndWait(ctx) {
		return false
	}
	if len(countingRefusals) == 0 || longestRefusal(d.batch, enforced) == nil {
		return true
	}
	for _, op := range countingRefusals {
		d.batch.ops[op].Limit.CountRefused = true
	}
	return d.askStore(ctx)
}

func (b *batch) suspendCountRefused() (ops []int) {
	for i := range b.ops {
		if b.ops[i].Limit.CountRefused {
			b.ops[i].Limit.CountRefused = false
			ops = append(ops, i)
		}
	}
	return ops
}

func (d *decider) tryAndWait(ctx context.Context) bool {
	// A newcomer must not overtake those who wait. It only learns whether it is refused anyway.
	blocker := d.findQueuedCharge()
	d.batch.ops[0].Refused = blocker != nil
	if !d.askStore(ctx) {
		return false
	}
	d.batch.ops[0].Refused = false
	busy, canWait := d.findBusyCharge()
	if busy != nil {
		blocker = busy
	}
	if blocker == nil || !canWait {
		return true
	}

	d.beforeWaiting()
	deadline, cancel := context.WithTimeout(context.Background(), MaxWait)
	defer cancel()
	for blocker != nil {
		next, ok := d.waitInQueueOf(ctx, deadline, blocker)
		if !ok {
			return false
		}
		blocker = next
	}
	return true
}

// waitInQueueOf asks the store until c no longer holds the request back. It returns another
// charge that does so by then, or nil. If it reports false, the request has been rejected.
func (d *decider) waitInQueueOf(ctx, deadline context.Context, c *charge) (next *charge, ok bool) {
	leave, isAtFront := d.engine.queues.awaitFront(ctx, deadline, queueOf(c, forRoom), d.bodyBytes())
	if isAtFront {
		defer leave()
	}
	for interval := firstPoll; ; interval = min(2*interval, longestPoll) {
		d.askedAt = d.engine.Now()
		if !d.askStore(ctx) {
			return nil, false
		}
		busy, _ := d.findBusyCharge()
		if busy == nil || !isAtFront {
			return nil, true
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return nil, true
		case <-deadline.Done():
			return nil, true
		}
		if c.decision.Allowed {
			return busy, true // those behind it may need only c's counter
		}
	}
}

// findQueuedCharge returns a charge for whose counter other requests are waiting, or nil.
func (d *decider) findQueuedCharge() *charge {
	for i := range d.batch.charges {
		if c := &d.batch.charges[i]; c.waitsForRoom() && d.engine.queues.front.InUse(queueOf(c, forRoom)) {
			return c
		}
	}
	return nil
}

// findBusyCharge returns a charge that is refused only for others' reservations, or nil.
// canWait is false if the request is refused for any other reason.
func (d *decider) findBusyCharge() (busy *charge, canWait bool) {
	for i := range d.batch.charges {
		c := &d.batch.charges[i]
		switch {
		case c.rule.DryRun || c.decision.Allowed:
		case c.waitsForRoom() && c.decision.Busy:
			busy = c
		default:
			return nil, false
		}
	}
	return busy, true
}
