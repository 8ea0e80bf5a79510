package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// A Standing is how one key stands under one limit, for an operator.
type Standing struct {
	Name      string `json:"name"`
	Kind      Kind   `json:"kind"`
	Key       string `json:"key"`
	Plan      string `json:"plan,omitempty"`
	DryRun    bool   `json:"dry_run,omitempty"`
	Unlimited bool   `json:"unlimited,omitempty"`
	*Figures
}

// ParseKey reads a key that a person has typed for a limit. Its plan is that of
// its owner, if one is known.
func (e *Engine) ParseKey(limit *Limit, text string) (key.Typed, error) {
	redact := func(path string) string { return string(e.rules.appendRedacted(nil, path)) }
	return limit.Key.ParseTyped(text, e.rules.IPv6Prefix, e.ownerOf, redact)
}

var errNoSuchClient = errors.New("no client or group has that name or API key")

// ownerOf takes a client's API key for its name.
func (e *Engine) ownerOf(part key.Part, value string) (*identity.Caller, error) {
	if !part.FromCredentials() {
		return nil, nil
	}
	resolver := &e.rules.Identity
	for caller := range resolver.Known() {
		if part.ValueOf(caller) == value {
			return caller, nil
		}
	}
	if part.Kind != key.Client && part.Kind != key.Group {
		return nil, nil
	}
	if caller := resolver.RecallKey(value); caller.Client != "" {
		return &caller, nil
	}
	if resolver.Lookup == nil {
		return nil, errNoSuchClient
	}
	return nil, nil
}

// opsFor returns an op for each counter that caller is charged to under a key.
func (l *Limit) opsFor(action noren.Action, storedKey string, caller *identity.Caller) []noren.Op {
	numbers := l.numbersFor(caller)
	if numbers == nil {
		return nil
	}
	op := noren.Op{Action: action, Limit: *numbers, Cost: l.Cost}
	if numbers.Period != nil {
		op.Limit.Period = new(l.calendarFor(caller).Place(*numbers.Period))
	}
	op.Key = string(l.appendFirstSuffix([]byte(storedKey), numbers, caller))
	ops := []noren.Op{op}
	if l.hasSecondCounter(numbers, caller) {
		op.Key = string(l.appendSecondSuffix([]byte(storedKey), numbers, caller))
		ops = append(ops, op)
	}
	return ops
}

// Inspect spends nothing. A plan, if given, replaces that of the key's owner.
// A zero time means now.
func (e *Engine) Inspect(ctx context.Context, at time.Time, limit *Limit, typed key.Typed, plan string) (Standing, error) {
	typed.Caller.Plan = cmp.Or(strings.ToLower(plan), typed.Caller.Plan)
	standing := Standing{Name: limit.Name, Kind: limit.Kind, Key: typed.Shown, DryRun: limit.DryRun}
	if len(limit.ByPlan) > 0 {
		standing.Plan = typed.Caller.Plan
	}
	ops := limit.opsFor(noren.Peek, typed.Stored, &typed.Caller)
	if len(ops) == 0 {
		standing.Unlimited = true
		return standing, nil
	}
	for i := range ops {
		ops[i].Limit.OnStoreError = noren.RefuseOnError // one node's guess is no answer to an operator
	}
	now := cmp.Or(at, time.Now())
	out := make([]noren.Decision, len(ops))
	err := e.store.Apply(ctx, at, ops, out)
	decision := out[0]
	if len(out) > 1 {
		decision = combine(&out[0], &out[1])
	}
	standing.Figures = figuresOf(header.Allowance{Limit: &ops[0].Limit, Decision: &decision, DecidedAt: now})
	return standing, err
}

// resetBatch bounds the counters that one call to the store resets. A shared key
// has one for each client with an override.
const resetBatch = 256

// Reset clears a key's counts under every plan and override, and lifts its bans.
func (e *Engine) Reset(ctx context.Context, at time.Time, limit *Limit, typed key.Typed) error {
	var ops []noren.Op
	listed := map[string]bool{}
	for _, caller := range limit.possibleCallers(typed.Caller) {
		for _, op := range limit.opsFor(noren.Reset, typed.Stored, &caller) {
			if !listed[op.Key] {
				listed[op.Key] = true
				ops = append(ops, op)
			}
		}
	}
	if limit.Default.Period != nil {
		// This second counter is out of use, until an edit changes the limit's own period.
		name := paceOf(limit.Default).appendTo([]byte(typed.Stored))
		ops = append(ops, noren.Op{Action: noren.Reset, Limit: *limit.Default, Key: string(name)})
	}
	for batch := range slices.Chunk(ops, resetBatch) {
		if err := e.store.Apply(ctx, at, batch, make([]noren.Decision, len(batch))); err != nil {
			return err
		}
	}
	return nil
}

// possibleCallers returns a caller for each set of numbers that the key of owner
// may have been counted by.
func (l *Limit) possibleCallers(owner identity.Caller) []identity.Caller {
	callers := []identity.Caller{owner}
	plans := slices.AppendSeq([]string{""}, maps.Keys(l.ByPlan)) // "" gets the limit's own numbers
	for _, plan := range plans {
		ownerOnPlan := owner
		ownerOnPlan.Plan = plan
		callers = append(callers, ownerOnPlan, identity.Caller{Plan: plan})
	}
	if !l.Key.Has(key.Client) {
		for client := range l.ByClient {
			callers = append(callers, identity.Caller{Client: client, Group: owner.Group})
		}
	}
	return callers
}

// StoredKey returns the request's key under a limit, as [Engine.ParseKey] would.
func (v *Verdict) StoredKey(limit *Limit) key.Typed {
	stored, _, _ := limit.Key.Append(nil, v.keySource(limit))
	return key.Typed{Stored: string(stored), Shown: v.KeyUnder(limit), Caller: v.Subject.Caller}
}
