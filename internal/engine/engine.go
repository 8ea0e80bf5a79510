// Package engine is the one decision path. It turns a request into a [Verdict] and
// [Charges], and settles those once it is told the [Outcome]. It renders no HTTP.
package engine

import (
	"context"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// Options may all be left out.
type Options struct {
	// Now, if set, is the clock that limits are decided on, in place of the store's own.
	Now func() time.Time

	// Replay is for requests from a log. Their time passes without any waiting, so
	// no timer is set, and a slot is held until it is settled.
	Replay bool

	Blocks *block.List

	// Directory and Usage serve an operator's questions, and no request depends on them.
	Directory *identity.Directory
	Usage     records.Usage
}

// An Engine applies one set of rules. It is safe for concurrent use.
type Engine struct {
	rules    *rule.Set
	store    noren.Store
	options  Options
	guessers guessers

	estimates []learnedEstimate // by rule
	queues    queues
}

// New returns an engine that counts in store.
func New(rules *rule.Set, store noren.Store, options Options) *Engine {
	return &Engine{rules: rules, store: store, options: options, estimates: make([]learnedEstimate, len(rules.Rules))}
}

// Rules returns the rules that the engine applies.
func (e *Engine) Rules() *rule.Set { return e.rules }

// Options returns what the engine was made with.
func (e *Engine) Options() Options { return e.options }

// An Evaluation is what the engine has made of one request. It may be reused once
// its charges are finished, which saves all allocation.
type Evaluation struct {
	Subject rule.Subject
	Verdict Verdict
	Charges Charges
	Slot    SlotWait

	selector selector
}

// Decide judges r, charges the limits that it passes, and overwrites ev with the
// result. What r refers to must not change until ev's charges are finished.
func (e *Engine) Decide(ctx context.Context, r *request.Request, ev *Evaluation) {
	e.DecideFor(ctx, r, Known{}, ev)
}

// Known is what a log tells of a request, which would otherwise be read from its
// credentials and its bodies. Each field may be left out.
type Known struct {
	Caller *identity.Caller
	Model  string
	Usage  *llm.Usage
}

// DecideFor is Decide for a request of which something is known already.
func (e *Engine) DecideFor(ctx context.Context, r *request.Request, known Known, ev *Evaluation) {
	d := e.newDecider(ev)
	if err := d.decide(ctx, r, known); err != nil {
		d.refuseUncharged(Malformed)
		ev.Verdict.Cause = err
	}
}

// Refuse is Decide for a request that its front door has refused already. Nothing
// is charged.
func (e *Engine) Refuse(r *request.Request, ev *Evaluation) {
	d := e.newDecider(ev)
	_ = ev.Subject.Read(e.rules, r) // for the log; it is refused either way
	d.refuseUncharged(RefusedByDoor)
}

// HasOwnClock reports whether limits are decided on [Options.Now].
func (e *Engine) HasOwnClock() bool { return e.options.Now != nil }

// Now returns the time on the clock that limits are decided on.
func (e *Engine) Now() time.Time {
	if e.HasOwnClock() {
		return e.options.Now()
	}
	return time.Now()
}

// storeTime returns what to tell the store for a reading of [Engine.Now]. Zero
// leaves the time to the store.
func (e *Engine) storeTime(now time.Time) time.Time {
	if e.HasOwnClock() {
		return now
	}
	return time.Time{}
}

// apply sends ops to the store. It returns the time that their waits count from.
func (e *Engine) apply(ctx context.Context, ops []noren.Op, out []noren.Decision) (time.Time, error) {
	now := e.Now()
	return now, e.store.Apply(ctx, e.storeTime(now), ops, out)
}
