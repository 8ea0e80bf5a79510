package engine

import (
	"context"
	"net/http"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/match"
)

// A Result is what the limits made of a request, in the words of nginx.
type Result string

// The results.
const (
	Passed         Result = "PASSED"
	Delayed        Result = "DELAYED"
	Rejected       Result = "REJECTED"
	DelayedDryRun  Result = "DELAYED_DRY_RUN"
	RejectedDryRun Result = "REJECTED_DRY_RUN"
)

// A Verdict tells a front door what to do with a request: wait for Delay, then
// forward it or, if Status is set, answer it. Reusing one saves all allocation.
type Verdict struct {
	Subject match.Subject
	Time    time.Time
	Result  Result
	By      *Limit // the limit behind Result, if there is one
	Delay   time.Duration
	Status  int
	Err     error // of the store, for the operator

	engine        *Engine
	keys          []byte
	charges       []charge
	ops           []noren.Op
	decisions     []noren.Decision
	lack, dryLack lack
	retryAfter    time.Duration
	detail        string // of an answer that is not a limit's refusal
	shown         []header.Allowance
	notes         *[]Note // set only while explaining
}

func (v *Verdict) reset(e *Engine, at time.Time) {
	if at.IsZero() {
		at = time.Now()
	}
	v.Time, v.Result, v.By, v.Delay, v.Status, v.Err = at, Passed, nil, 0, 0, nil
	v.Subject.Caller, v.Subject.Route = identity.Caller{Plan: identity.Anonymous}, nil
	v.engine, v.keys, v.charges, v.ops, v.decisions = e, v.keys[:0], v.charges[:0], v.ops[:0], v.decisions[:0]
	v.lack, v.dryLack, v.retryAfter, v.detail = lack{}, lack{}, 0, ""
}

// judge draws the verdict from the store's decisions.
func (v *Verdict) judge() {
	v.hideKeysFromGuessers()
	if refusal := v.longestRefusal(false); refusal != nil {
		v.Result, v.By, v.Status = Rejected, refusal.limit, refusal.limit.Status
		for i := range v.charges {
			if c := &v.charges[i]; !c.limit.DryRun {
				v.retryAfter = max(v.retryAfter, v.decision(c).RetryAfter)
			}
		}
		return
	}

	delay, dryDelay := v.longestDelay(false), v.longestDelay(true)
	if delay != nil {
		v.Delay = v.decision(delay).Delay
	}
	switch dryRefusal := v.longestRefusal(true); {
	case v.lack.limit != nil:
		v.Result, v.By = Rejected, v.lack.limit
		v.Answer(http.StatusUnauthorized, v.lack.describe(v.engine.rules.Identity.Place))
	case dryRefusal != nil:
		v.Result, v.By = RejectedDryRun, dryRefusal.limit
	case v.dryLack.limit != nil:
		v.Result, v.By = RejectedDryRun, v.dryLack.limit
	case delay != nil:
		v.Result, v.By = Delayed, delay.limit
	case dryDelay != nil:
		v.Result, v.By = DelayedDryRun, dryDelay.limit
	}
}

func (v *Verdict) longestRefusal(dryRun bool) (longest *charge) {
	for i := range v.charges {
		c := &v.charges[i]
		if c.limit.DryRun == dryRun && v.refuses(c) &&
			(longest == nil || v.decision(c).RetryAfter > v.decision(longest).RetryAfter) {
			longest = c
		}
	}
	return longest
}

func (v *Verdict) longestDelay(dryRun bool) (longest *charge) {
	var delay time.Duration
	for i := range v.charges {
		if c := &v.charges[i]; c.limit.DryRun == dryRun && v.decision(c).Delay > delay {
			longest, delay = c, v.decision(c).Delay
		}
	}
	return longest
}

// Key returns the key that v.By counted the request under, fit for a log.
func (v *Verdict) Key() string {
	if v.By == nil {
		return ""
	}
	return v.By.Key.Show(v.keySource(v.By))
}

// An Outcome is what became of a request after its verdict.
type Outcome struct {
	// Abandoned means that the caller hung up during the verdict's delay.
	Abandoned bool
}

// Finish settles the request's charges. Call it once for each verdict.
func (v *Verdict) Finish(ctx context.Context, outcome Outcome) error {
	if !outcome.Abandoned {
		return nil
	}
	// A place in a queue is not given back: those behind it have been told
	// their times, and a newcomer would leave together with the last of them.
	var refunds []noren.Op
	for i, op := range v.ops {
		if d := v.decisions[i]; d.Ticket.Cost > 0 && d.Delay == 0 {
			refunds = append(refunds, noren.Op{Action: noren.Settle, Limit: op.Limit, Key: op.Key, Ticket: d.Ticket})
		}
	}
	return v.engine.store.Apply(ctx, v.Subject.Time, refunds, make([]noren.Decision, len(refunds)))
}
