package engine

import (
	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/usage"
)

// A charge is one rule's claim on a request.
type charge struct {
	rule       *rule.Rule
	limit      *rule.Limit // the caller's, under the rule
	keyMissing bool        // the address stands in for a part of the key
	amount     int64       // charged up front

	// untoldCost, unless it is zero, replaces the amount if the response never tells its cost.
	untoldCost int64

	// These are for a call to a language model.
	reservation *rule.Reservation // set under cost: tokens
	readsUsage  bool              // the cost comes from the usage that the API reports

	// The names of its counters. Most charges have no second one.
	counter, secondCounter string

	// secondIsOverride means that a method override has led to the second counter.
	secondIsOverride bool

	// reportedKey is the name under which the first counter keeps its usage, or empty.
	reportedKey string

	// firstOp indexes the batch's ops and decisions. A second counter's comes next.
	firstOp int

	// decision is what its counters have last decided between them.
	decision noren.Decision

	// measuredCost is what the response cost, if isMeasured.
	measuredCost int64
	isMeasured   bool

	// toldCost is what the response itself said, or Untold, if soughtCost.
	toldCost   int64
	soughtCost bool

	// costToLearn, unless it is zero, is for the rule's estimate once it is settled.
	costToLearn int64
}

// endOp returns the index after the charge's last op.
func (c *charge) endOp() int {
	if c.secondCounter != "" {
		return c.firstOp + 2
	}
	return c.firstOp + 1
}

// mayOverdraw reports whether the amount is our own estimate. That may be more than the
// limit holds, so it is admitted while anything is left.
func (c *charge) mayOverdraw() bool { return c.rule.Cost.Tokens || c.rule.Cost.LearnsEstimate }

// isUsageOnly reports whether the charge only keeps usage, and so has no say on the request.
func (c *charge) isUsageOnly() bool { return c.limit.IsUsageOnly() }

// isOpen reports whether the charge has been made and is yet to be settled.
func (c *charge) isOpen() bool { return c.decision.Ticket != (noren.Ticket{}) }

// reason says why a charge was refused.
func (c *charge) reason() Reason {
	switch {
	case c.decision.Banned:
		return Banned
	case c.decision.Busy:
		return Busy
	default:
		return OverLimit
	}
}

// combine returns the decision of a limit from those of its one or two counters: the
// figures of the tighter, and the longer of each wait.
func combine(decisions []noren.Decision) noren.Decision {
	if len(decisions) == 1 {
		return decisions[0]
	}
	first, second := &decisions[0], &decisions[1]
	both := *first
	if both.Ticket == (noren.Ticket{}) {
		both.Ticket = second.Ticket
	}
	if second.Granted == usage.MaxGranted { // it is not enforced; see usage.Account.OnlyForFormat1
		return both
	}
	both.Allowed = first.Allowed && second.Allowed
	both.Busy = !both.Allowed && (first.Allowed || first.Busy) && (second.Allowed || second.Busy)
	both.Banned = first.Banned || second.Banned
	both.Delay = max(first.Delay, second.Delay)
	both.RetryAfter = max(first.RetryAfter, second.RetryAfter)
	both.RefillAfter = max(first.RefillAfter, second.RefillAfter)
	both.ResetAfter = max(first.ResetAfter, second.ResetAfter)

	// A counter that was not checked has zeros for figures.
	both.Unchecked = first.Unchecked && second.Unchecked
	both.Limit = max(first.Limit, second.Limit)
	both.Granted = max(first.Granted, second.Granted)
	both.Used = max(first.Used, second.Used)
	secondIsTighter := !second.Unchecked && second.Remaining < first.Remaining
	if first.Unchecked || secondIsTighter {
		both.Remaining = second.Remaining
	}
	return both
}
