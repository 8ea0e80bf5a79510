package engine

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// An Outcome is what has become of a request since its verdict.
type Outcome struct {
	Abandoned bool // it never had its turn: the caller hung up while it waited, or it was shed
	Reached   bool // the upstream may have received the request
	TimedOut  bool // we gave up on the upstream, which may still do the work

	Status int            // of the response, or 0 if there was none
	Header request.Header // of the response; may be nil

	// StatusIsPending means that the status comes at the response's end, as in gRPC.
	StatusIsPending bool

	// BodyHasArrived means that the response will end without any wait.
	BodyHasArrived bool

	// What the response's body has told, once it has ended. Each may be nil.
	Numbers *meter.Numbers
	Usage   *llm.Usage

	UsageIsFinal bool  // the body would not have told more, even if it was cut off
	Complete     bool  // the response's body was read to its end
	Bytes        int64 // of both bodies

	ReportedCost *int64           // by a handler behind the middleware
	LoggedCosts  map[string]int64 // by rule, for a request from a log that has them
}

// A stage says how much of the outcome is known.
type stage uint8

const (
	afterHeaders stage = iota
	atEnd
)

// A certainty says how well a cost is known.
type certainty uint8

const (
	known     certainty = iota // without the response's word
	told                       // by the response
	estimated                  // the response has ended without telling it
	pending                    // the charge must stay open for now
)

// costOf returns what a charge comes to.
func (o *Outcome) costOf(c *charge, when stage) (int64, certainty) {
	r := c.rule
	switch {
	case r.Kind == rule.Concurrency && when != atEnd:
		return 0, pending
	case o.Abandoned && c.decision.Delay > 0:
		// A place in a queue is not given back: those behind it have been told
		// their times, and a newcomer would leave together with the last of them.
		return c.amount, known
	case o.Abandoned, r.ChargesForService() && !o.Reached, o.failsCountIf(r):
		return 0, known
	case o.StatusIsPending && len(r.CountIf) > 0 && when != atEnd:
		return 0, pending
	case !r.MeasuresResponse():
		return c.amount, known
	}

	if cost, found := o.statedCost(c); found {
		return min(max(cost, 0), noren.MaxAmount), told
	}
	if when != atEnd {
		return 0, pending
	}
	if cost, found := o.measuredCost(c); found {
		return cost, told
	}
	if o.Status >= http.StatusBadRequest && !o.TimedOut {
		return 0, known
	}
	return cmp.Or(c.untoldCost, c.amount), estimated
}

// failsCountIf reports whether the status is one that the rule does not count. A
// request that reached the upstream and got no status may have had any.
func (o *Outcome) failsCountIf(r *rule.Rule) bool {
	statusIsUnknown := o.Status == 0 && o.Reached
	return len(r.CountIf) > 0 && !statusIsUnknown && !r.CountIf.Contain(o.Status)
}

// statedCost returns the cost that a log, a handler or a header gives.
func (o *Outcome) statedCost(c *charge) (int64, bool) {
	r := c.rule
	hasTokensToPrice := c.reservation != nil && o.Usage != nil
	if cost, found := o.LoggedCosts[r.Name]; found && !hasTokensToPrice {
		return cost, true
	}
	if o.ReportedCost != nil && r.Cost.FromResponse() {
		return *o.ReportedCost, true
	}
	if r.Cost.Header == "" || o.Header == nil {
		return 0, false
	}
	for _, value := range slices.Backward(o.Header.Values(r.Cost.Header)) {
		if cost, found := meter.ParseCost(value, r.Scale()); found {
			return cost, true
		}
	}
	return 0, false
}

// measuredCost returns the cost that the bodies give, once they have ended.
func (o *Outcome) measuredCost(c *charge) (int64, bool) {
	if c.rule.Kind == rule.Bandwidth {
		return min(o.Bytes, noren.MaxAmount), true
	}
	cost, found := o.costInBody(c)
	isAll := o.Complete
	if c.readsUsage && o.Usage != nil {
		isAll = o.UsageIsFinal
	}
	if !isAll {
		cost = max(cost, c.amount) // the rest of the body may have said more
	}
	return cost, found
}

func (o *Outcome) costInBody(c *charge) (cost int64, found bool) {
	r := c.rule
	if o.Numbers != nil {
		cost, found = o.Numbers.Sum(r.Cost.Paths, r.Scale())
	}
	if found || !c.readsUsage || o.Usage == nil {
		return cost, found
	}
	if c.reservation != nil {
		return c.reservation.CostOf(*o.Usage), true
	}

	// This API has other names for what the paths mean.
	counted := map[string]bool{}
	for _, path := range r.Cost.Paths {
		tokens, isKnown := o.Usage.Field(path.UsageField())
		if isKnown && r.Currency == "" && !counted[path.UsageField()] {
			counted[path.UsageField()] = true
			cost += tokens
		}
	}
	return cost, len(counted) > 0
}
