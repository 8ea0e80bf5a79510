package engine

import (
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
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

	// Clock is the one that the request's Time was read from, or nil for the real
	// one. The front door sets it before each decision.
	Clock request.Clock

	// For the operator: a failure of the store, and a limit whose estimate stood
	// because the response did not tell its cost.
	Err      error
	Uncosted *Limit

	engine         *Engine
	guessed        bool // the credentials failed
	unidentifiable bool // a service that checks credentials failed
	lack, dryLack  lack

	keys, shownPart []byte
	digests         key.Digests
	charges         []charge
	skipped         []*Limit // for want of their key
	periods         []noren.Period
	ops             []noren.Op
	decisions       []noren.Decision
	combined        []noren.Decision // by first op, of the charges that have two
	decidedAt       []time.Time
	askedAt         time.Time // the last reading of the clock before the store is asked

	awaitsOutcome bool // a charge depends on more than whether the caller keeps its place in a queue

	retryAfter time.Duration
	detail     string // of an answer that is not a limit's refusal
	allowed    string // the methods that a 405 lists
	document   []byte // of an answer that is no problem at all
	shown      []header.Allowance
	notes      *[]Note // set only while explaining

	// The upkeep's timer and a transfer's bytes run beside the request. While they
	// do, mu guards the decisions and the fields below.
	mu        sync.Mutex
	upkeep    upkeep
	following following
	followUp  followUp
	costs     []int64
}

func (v *Verdict) reset(e *Engine, at time.Time) {
	if at.IsZero() {
		at = time.Now()
	}
	v.Time, v.Result, v.By, v.Delay, v.Status, v.Err, v.Uncosted = at, Passed, nil, 0, 0, nil, nil
	v.Subject.Caller, v.Subject.Route = identity.Caller{Plan: identity.Anonymous}, nil
	v.engine, v.guessed, v.unidentifiable, v.lack, v.dryLack = e, false, false, lack{}, lack{}
	v.retryAfter, v.detail, v.document = 0, "", nil
	v.askedAt, v.awaitsOutcome = at, false
	v.digests.Forget()
	v.dropCharges()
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
	case v.unidentifiable:
		v.Result = Rejected
		v.AnswerUnavailable("Your credentials cannot be checked at the moment.")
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
