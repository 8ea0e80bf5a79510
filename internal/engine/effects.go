package engine

import (
	"iter"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// An Effect is what one rule made of a request.
type Effect struct {
	Rule *rule.Rule

	// Result is empty if the rule had room but the request was refused or shed, or if it let the
	// request by for want of a key.
	Result Result

	// Op is what the store was asked, or nil if the rule did not count the
	// request. It is valid until the evaluation is reused.
	Op *noren.Op

	// KeyMissing means that the request lacked a part of the rule's key.
	KeyMissing bool
}

// Effects yields one for each rule that covers the request.
func (ev *Evaluation) Effects() iter.Seq[Effect] {
	return func(yield func(Effect) bool) {
		b := &ev.Charges.open
		for i := range b.charges {
			c := &b.charges[i]
			if c.isUsageOnly() {
				continue
			}
			if !yield(Effect{Rule: c.rule, Result: ev.resultOf(c), Op: &b.ops[c.firstOp], KeyMissing: c.keyMissing}) {
				return
			}
		}
		for _, r := range ev.selector.skipped {
			if !yield(Effect{Rule: r, KeyMissing: true}) {
				return
			}
		}
		for _, r := range ev.selector.uncounted {
			if !yield(Effect{Rule: r, Result: Rejected}) {
				return
			}
		}
		if v := &ev.Verdict; v.By != nil && !ev.isCharged(v.By) {
			yield(Effect{Rule: v.By, Result: v.Result, KeyMissing: v.Reason == MissingKey})
		}
	}
}

func (ev *Evaluation) isCharged(r *rule.Rule) bool {
	charges := ev.Charges.open.charges
	for i := range charges {
		if charges[i].rule == r && !charges[i].isUsageOnly() {
			return true
		}
	}
	return false
}

func (ev *Evaluation) resultOf(c *charge) Result {
	ev.Charges.open.mu.Lock()
	defer ev.Charges.open.mu.Unlock()
	refuses := ev.Charges.open.refuses(c)
	delays := c.decision.Delay > 0
	switch {
	case refuses && c.rule.DryRun:
		return RejectedDryRun
	case refuses:
		return Rejected
	case ev.Verdict.Result == Rejected, ev.Slot.Result == Shed:
		return ""
	case delays && c.rule.DryRun:
		return DelayedDryRun
	case delays:
		return Delayed
	default:
		return Passed
	}
}

// An Allowance is what is left to a request's key under one enforced rule.
type Allowance struct {
	Rule      *rule.Rule
	Limit     *noren.Limit // valid until the evaluation is reused
	Cost      int64
	Overage   rule.Overage
	Included  int64 // the quota without its overage and its grants
	Decision  noren.Decision
	DecidedAt time.Time
	Exceeded  bool // the rule has refused the request
}

// AppendAllowances adds those that the store has told, as they now stand.
func (ev *Evaluation) AppendAllowances(dst []Allowance) []Allowance {
	ev.Charges.open.mu.Lock()
	defer ev.Charges.open.mu.Unlock()
	for i := range ev.Charges.open.charges {
		c := &ev.Charges.open.charges[i]
		if !c.rule.DryRun && !c.isUsageOnly() && !c.decision.Unchecked {
			dst = append(dst, allowanceOf(&ev.Charges.open.batch, c))
		}
	}
	return dst
}

func allowanceOf(b *batch, c *charge) Allowance {
	op := &b.ops[c.firstOp]
	a := Allowance{
		Rule:      c.rule,
		Limit:     &op.Limit,
		Cost:      op.Cost,
		Overage:   c.limit.Overage,
		Included:  c.limit.Rate,
		Decision:  c.decision,
		DecidedAt: b.decidedAt[c.firstOp],
		Exceeded:  b.refuses(c),
	}
	if c.reservation != nil {
		a.showLikelyCost(c)
	}
	return a
}

// WithoutOverage returns the limit that the caller has before any overage, and what is
// left of that.
func (a *Allowance) WithoutOverage() (limit, remaining int64) {
	d := &a.Decision
	if !a.Overage.IsAllowed() {
		return d.Limit, d.Remaining
	}
	limit = a.Included + d.Granted
	return limit, min(d.Remaining, max(0, limit-d.Used))
}

// showLikelyCost counts a call at what it will probably cost. The most that it could
// cost may exceed the whole limit, and an obedient client would then stop for nothing.
func (a *Allowance) showLikelyCost(c *charge) {
	a.Cost = c.reservation.Likely
	if !c.isOpen() || c.decision.Banned || c.rule.Kind != rule.Quota {
		return
	}
	d := &a.Decision
	d.Used = max(0, d.Used-(c.reservation.Amount-c.reservation.Likely))
	d.Remaining = max(0, d.Limit-d.Used)
	if d.Remaining > 0 {
		d.RefillAfter = 0
	}
}

// RetryAt returns when a rejected request may be tried again, to the nearest second.
func (ev *Evaluation) RetryAt() time.Time {
	return ev.Charges.open.decidedAt[0].Add(ev.Verdict.RetryAfter).Round(time.Second)
}

// ExceededRules yields the enforced rules that had no room for a rejected request.
func (ev *Evaluation) ExceededRules() iter.Seq[*rule.Rule] {
	return func(yield func(*rule.Rule) bool) {
		for i := range ev.Charges.open.charges {
			c := &ev.Charges.open.charges[i]
			if !c.rule.DryRun && ev.Charges.open.refuses(c) && !yield(c.rule) {
				return
			}
		}
	}
}

// MeasuredCosts yields, by rule, the costs that came from the response.
func (ev *Evaluation) MeasuredCosts() iter.Seq2[*rule.Rule, int64] {
	return func(yield func(*rule.Rule, int64) bool) {
		for i := range ev.Charges.open.charges {
			c := &ev.Charges.open.charges[i]
			if c.isMeasured && !yield(c.rule, c.measuredCost) {
				return
			}
		}
	}
}

// Untold stands for a cost that a response did not tell.
const Untold = -1

// ToldCosts yields what the response said for each rule that looked for a cost in it.
func (ev *Evaluation) ToldCosts() iter.Seq2[*rule.Rule, int64] {
	return func(yield func(*rule.Rule, int64) bool) {
		for i := range ev.Charges.open.charges {
			c := &ev.Charges.open.charges[i]
			if c.soughtCost && !yield(c.rule, c.toldCost) {
				return
			}
		}
	}
}

// Estimated returns a rule whose estimate stood, because the response did not tell
// its cost, or nil.
func (ev *Evaluation) Estimated() *rule.Rule { return ev.Charges.estimated }
