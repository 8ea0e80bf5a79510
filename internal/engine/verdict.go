package engine

import (
	"time"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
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

// A Reason says why a request is rejected, or would be if a dry run were enforced.
type Reason uint8

// The reasons.
const (
	NotRejected         Reason = iota
	OverLimit                  // the allowance is used up
	Busy                       // requests in progress hold the allowance
	Banned                     // the key is under the limit's ban
	MissingKey                 // the request lacks a key that a rule insists on
	Malformed                  // the request cannot be read, or is ambiguous
	Unmetered                  // a rule that counts tokens cannot see or price what the request spends
	Blocked                    // an operator has cut the caller off
	RefusedByDoor              // see Engine.Refuse
	IdentityUnavailable        // a service that checks credentials has failed
	StoreUnavailable           // the request could not be counted
)

// A Verdict says what to do with a request: refuse it, or let it go on after Delay.
// It does not change once it is given.
type Verdict struct {
	Time   time.Time // of the request's arrival
	Result Result
	Reason Reason
	By     *rule.Rule // the rule behind Result, if there is one
	Delay  time.Duration

	// RetryAfter is how long until every limit has room, or [noren.Never].
	RetryAfter time.Duration

	// AsksUsage means that the request is for the usage path, and goes no further.
	AsksUsage bool

	MissingPart *key.Part    // of By's key, if that is the Reason
	Block       *block.Block // if that is the Reason
	Cause       error        // what is Malformed or Unmetered

	// StoreErr is a failure of the store. Under dry runs alone, the request passes despite it.
	StoreErr error
}

func (v *Verdict) set(result Result, reason Reason, by *rule.Rule) {
	v.Result = result
	v.Reason = reason
	v.By = by
}
