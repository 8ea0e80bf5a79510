package engine

import (
	"context"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/usage"
)

// A batch maps a request's charges to the store's ops, one for each counter, and the
// store's decisions back to the charges.
type batch struct {
	charges   []charge
	ops       []noren.Op
	decisions []noren.Decision // by op
	decidedAt []time.Time      // by op

	// The ops point into these.
	periods  []noren.Period
	accounts []usage.Account
}

func (b *batch) reset() {
	b.charges = b.charges[:0]
	b.ops = b.ops[:0]
	b.decisions = b.decisions[:0]
	b.periods = b.periods[:0]
	b.accounts = b.accounts[:0]
}

func (b *batch) keepOnly(keep func(*rule.Rule) bool) {
	b.charges = slices.DeleteFunc(b.charges, func(c charge) bool { return !keep(c.rule) })
}

// buildOps makes a take for each counter. Charges that share one share its op.
func (b *batch) buildOps(s *rule.Subject) {
	for i := range b.charges {
		c := &b.charges[i]
		c.firstOp = b.findSharedOp(c)
		if c.firstOp < 0 {
			b.addOps(c, s)
			continue
		}
		for op := c.firstOp; op < c.endOp(); op++ {
			tighten(&b.ops[op], c)
		}
	}
	b.decisions = slices.Grow(b.decisions[:0], len(b.ops))[:len(b.ops)]
}

// findSharedOp returns the index of the op that already charges c's counter, or -1.
func (b *batch) findSharedOp(c *charge) int {
	if !c.rule.SharesCounter() {
		return -1
	}
	return slices.IndexFunc(b.ops, func(op noren.Op) bool { return op.Limit.Name == c.limit.Name && op.Key == c.counter })
}

func (b *batch) addOps(c *charge, s *rule.Subject) {
	op := noren.Op{Limit: *c.limit.Enforced(), Key: c.counter, Cost: c.amount, Reserve: c.rule.Reserves(), Overdraft: c.mayOverdraw(), DryRun: c.rule.DryRun}
	if c.limit.Period != nil {
		own := len(b.periods)
		b.periods = c.rule.AppendPeriods(b.periods, c.limit.Period, &s.Caller)
		op.Limit.Period = &b.periods[own]
		op.OtherPeriods = b.periods[own+1:]
	}
	op.Account = b.addAccount(c, s, c.reportedKey)
	c.firstOp = len(b.ops)
	b.ops = append(b.ops, op)
	if c.secondCounter != "" {
		op.Key = c.secondCounter
		op.OtherPeriods = nil
		op.Account = b.addAccount(c, s, "")
		if op.Account != nil {
			op.Account.OnlyForFormat1 = !c.secondIsOverride
		}
		b.ops = append(b.ops, op)
	}
}

// addAccount returns nil if c's rule has no accounts.
func (b *batch) addAccount(c *charge, s *rule.Subject, reportedKey string) *usage.Account {
	if !c.rule.HasAccounts() {
		return nil
	}
	b.accounts = append(b.accounts, s.Set().Account(c.rule, c.limit, reportedKey, &s.Caller))
	return &b.accounts[len(b.accounts)-1]
}

// isBilledReservation reports whether a row of usage waits for op's charge to be settled.
func isBilledReservation(op *noren.Op) bool {
	return op.Reserve && op.Account != nil && op.Account.IsReported()
}

// tighten makes op pass only what c would pass too.
func tighten(op *noren.Op, c *charge) {
	room := min(capacity(&op.Limit), capacity(c.limit.Enforced()))
	op.Limit.Burst = min(op.Limit.Burst, c.limit.Enforced().Burst)
	op.Limit.Queue = room - op.Limit.Burst
	if op.Limit.Queue > 0 {
		op.Limit.Algorithm = noren.LeakyBucket
	}
	op.Limit.Rate = min(op.Limit.Rate, c.limit.Enforced().Rate) // only limits on concurrency may differ in it
	op.Limit.CountRefused = op.Limit.CountRefused || c.limit.CountRefused
	op.Limit.Ban = max(op.Limit.Ban, c.limit.Ban)
	op.Cost = max(op.Cost, c.amount)
	op.Overdraft = op.Overdraft || c.mayOverdraw()
	op.Reserve = op.Reserve || c.rule.Reserves()
}

func capacity(limit *noren.Limit) int64 { return limit.Burst + limit.Queue }

// useLongestLease makes up for there being no timer to renew them.
func (b *batch) useLongestLease() {
	for i := range b.ops {
		if b.ops[i].Limit.Algorithm == noren.Concurrency {
			b.ops[i].Limit.Per = noren.MaxWindow
		}
	}
}

// peek has the store decide on the charges without making them.
func (b *batch) peek(ctx context.Context, e *Engine, s *rule.Subject) error {
	b.buildOps(s)
	for i := range b.ops {
		b.ops[i].Action = noren.Peek
	}
	decidedAt, err := e.apply(ctx, b.ops, b.decisions)
	b.recordDecisions(decidedAt)
	return err
}

// canRefuse reports whether any charge is enforced.
func (b *batch) canRefuse() bool {
	return slices.ContainsFunc(b.charges, func(c charge) bool { return !c.rule.DryRun && !c.isUsageOnly() })
}

// rulesThatNeedStore returns those to blame when a failure of the store rejects a request:
// the ones that are set to refuse then, or else all that are enforced.
func (b *batch) rulesThatNeedStore() []*rule.Rule {
	var refusing, others []*rule.Rule
	for i := range b.charges {
		switch c := &b.charges[i]; {
		case c.rule.DryRun || c.isUsageOnly():
		case c.limit.OnStoreError == noren.RefuseOnError:
			refusing = append(refusing, c.rule)
		default:
			others = append(others, c.rule)
		}
	}
	if len(refusing) > 0 {
		return refusing
	}
	return others
}

func (b *batch) dependsOnOutcome() bool {
	for i := range b.charges {
		if b.charges[i].rule.DependsOnOutcome() {
			return true
		}
	}
	return false
}

// recordDecisions gives the charges what the store has decided for all the ops.
func (b *batch) recordDecisions(decidedAt time.Time) {
	b.decidedAt = b.decidedAt[:0]
	for range b.ops {
		b.decidedAt = append(b.decidedAt, decidedAt)
	}
	b.updateCharges()
}

// updateCharges must follow every change to b.decisions.
func (b *batch) updateCharges() {
	for i := range b.charges {
		c := &b.charges[i]
		c.decision = combine(b.decisions[c.firstOp:c.endOp()])
	}
}

// refuses reports whether c had no room. Of the rules that share a counter, only the
// tightest are to blame.
func (b *batch) refuses(c *charge) bool {
	return !c.decision.Allowed && capacity(c.limit.Enforced()) == capacity(&b.ops[c.firstOp].Limit)
}
