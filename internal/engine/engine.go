// Package engine is the one decision path. A front door shows it a request and
// gets a [Verdict], acts on that, and reports the outcome.
package engine

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// An Engine applies one set of rules. It is safe for concurrent use.
type Engine struct {
	rules    *Rules
	store    noren.Store
	exposed  string
	guessers guessers
}

// New returns an engine that counts in store.
func New(rules *Rules, store noren.Store) *Engine {
	return &Engine{rules: rules, store: store, exposed: header.Exposed(rules.Dialects)}
}

// Rules returns the rules that the engine applies.
func (e *Engine) Rules() *Rules { return e.rules }

// Decide judges r and charges the limits that it passes. It overwrites v, whose
// buffers it reuses, and r must not change until v is done with.
func (e *Engine) Decide(ctx context.Context, r *request.Request, v *Verdict) {
	e.DecideFor(ctx, r, nil, v)
}

// DecideFor is Decide for a caller that is already known, if it is not nil.
func (e *Engine) DecideFor(ctx context.Context, r *request.Request, caller *identity.Caller, v *Verdict) {
	v.reset(e, r.Time)
	if err := v.understand(r, caller); err != nil {
		v.turnAway(http.StatusBadRequest, "Bad request: "+err.Error()+".")
		return
	}
	if len(v.ops) > 0 {
		v.decisions = slices.Grow(v.decisions, len(v.ops))[:len(v.ops)]
		if v.Err = e.store.Apply(ctx, r.Time, v.ops, v.decisions); v.Err != nil {
			v.retryAfter = time.Second
			v.turnAway(http.StatusServiceUnavailable, "The request could not be counted.")
			return
		}
	}
	v.judge()
}

// TurnAway makes v the verdict of a request that the front door refuses on its
// own. Nothing is charged.
func (e *Engine) TurnAway(r *request.Request, v *Verdict, status int, detail string) {
	v.reset(e, r.Time)
	_ = v.Subject.Read(r, &e.rules.Proxies) // for the log; it is refused either way
	v.turnAway(status, detail)
}

func (v *Verdict) turnAway(status int, detail string) {
	v.Result, v.charges, v.ops = Rejected, v.charges[:0], v.ops[:0]
	v.Answer(status, detail)
}

// understand finds the request's caller, its route, and what it must be charged.
func (v *Verdict) understand(r *request.Request, caller *identity.Caller) error {
	rules, s := v.engine.rules, &v.Subject
	err := s.Read(r, &rules.Proxies)
	if err != nil {
		return err
	}
	if caller != nil {
		s.Caller = *caller
	} else if s.Caller, err = rules.Identity.Resolve(&s.View); err != nil {
		return err
	}
	if err := s.ChooseRoute(rules.Routes); err != nil {
		return err
	}
	for _, limit := range rules.Limits {
		if err := v.consider(limit); err != nil {
			return err
		}
	}
	v.buildBatch()
	return nil
}
