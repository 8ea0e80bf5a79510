package engine

import (
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// An Outcome is what has become of a request since its verdict.
type Outcome struct {
	Abandoned bool // the caller hung up during the verdict's delay
	Reached   bool // the upstream may have received the request
	TimedOut  bool // we gave up on the upstream, which may still do the work

	Status int            // of the response, or 0 if there was none
	Header request.Header // of the response; may be nil

	Meter    *meter.Meter // closed; nil unless the body was measured
	Complete bool         // the response's body was read to its end
	Bytes    int64        // of both bodies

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
	known     certainty = iota
	estimated           // the response has ended without telling it
	pending             // the charge must stay open for now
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
		return r.Cost.Amount, known
	case o.Abandoned, r.ChargesForService() && !o.Reached, o.failsCountIf(r):
		return 0, known
	case !r.MeasuresResponse():
		return r.Cost.Amount, known
	}

	if cost, found := o.statedCost(r); found {
		return min(max(cost, 0), noren.MaxAmount), known
	}
	if when != atEnd {
		return 0, pending
	}
	if cost, found := o.measuredCost(r); found {
		return cost, known
	}
	if o.Status >= http.StatusBadRequest && !o.TimedOut {
		return 0, known
	}
	return r.Cost.Amount, estimated
}

// failsCountIf reports whether the status is one that the rule does not count. A
// request that reached the upstream and got no status may have had any.
func (o *Outcome) failsCountIf(r *rule.Rule) bool {
	statusIsUnknown := o.Status == 0 && o.Reached
	return len(r.CountIf) > 0 && !statusIsUnknown && !r.CountIf.Contain(o.Status)
}

// statedCost returns the cost that a log, a handler or a header gives.
func (o *Outcome) statedCost(r *rule.Rule) (int64, bool) {
	if cost, found := o.LoggedCosts[r.Name]; found {
		return cost, true
	}
	if o.ReportedCost != nil && r.Cost.FromResponse() {
		return *o.ReportedCost, true
	}
	if r.Cost.Header == "" || o.Header == nil {
		return 0, false
	}
	for _, value := range slices.Backward(o.Header.Values(r.Cost.Header)) {
		if cost, found := meter.ParseCost(value); found {
			return cost, true
		}
	}
	return 0, false
}

// measuredCost returns the cost that the bodies give, once they have ended.
func (o *Outcome) measuredCost(r *rule.Rule) (cost int64, found bool) {
	if r.Kind == rule.Bandwidth {
		return min(o.Bytes, noren.MaxAmount), true
	}
	if o.Meter == nil {
		return 0, false
	}
	cost, found = o.Meter.Sum(r.Cost.Paths)
	if !o.Complete {
		cost = max(cost, r.Cost.Amount) // the rest of the body may have said more
	}
	return cost, found
}
