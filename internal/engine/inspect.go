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
	"github.com/noren/noren/internal/key"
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
	return limit.Key.ParseTyped(text, e.rules.IPv6Prefix, e.ownerOf)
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

func (l *Limit) opFor(action noren.Action, typed *key.Typed, numbers *noren.Limit) noren.Op {
	op := noren.Op{Action: action, Limit: *numbers, Key: string(l.appendPace([]byte(typed.Stored), numbers, &typed.Caller)), Cost: l.Cost}
	if numbers.Period != nil {
		op.Limit.Period = new(l.calendarFor(&typed.Caller).Place(*numbers.Period))
	}
	return op
}

// Inspect spends nothing. A plan, if given, replaces that of the key's owner.
// A zero time means now.
func (e *Engine) Inspect(ctx context.Context, at time.Time, limit *Limit, typed key.Typed, plan string) (Standing, error) {
	typed.Caller.Plan = cmp.Or(strings.ToLower(plan), typed.Caller.Plan)
	standing := Standing{Name: limit.Name, Kind: limit.Kind, Key: typed.Shown, DryRun: limit.DryRun}
	if len(limit.ByPlan) > 0 {
		standing.Plan = typed.Caller.Plan
	}
	numbers := limit.numbersFor(&typed.Caller)
	if standing.Unlimited = numbers == nil; standing.Unlimited {
		return standing, nil
	}
	ops, out, now := []noren.Op{limit.opFor(noren.Peek, &typed, numbers)}, make([]noren.Decision, 1), cmp.Or(at, time.Now())
	ops[0].Limit.OnStoreError = noren.RefuseOnError // one node's guess is no answer to an operator
	err := e.store.Apply(ctx, at, ops, out)
	standing.Figures = figuresOf(header.Allowance{Limit: &ops[0].Limit, Decision: &out[0], DecidedAt: now})
	return standing, err
}

// Reset clears a key's counts under every plan, and lifts its ban.
func (e *Engine) Reset(ctx context.Context, at time.Time, limit *Limit, typed key.Typed) error {
	var ops []noren.Op
	for _, numbers := range append(slices.Collect(maps.Values(limit.ByPlan)), limit.Default, limit.ByClient[typed.Caller.Client]) {
		if numbers == nil {
			continue
		}
		if op := limit.opFor(noren.Reset, &typed, numbers); !slices.ContainsFunc(ops, func(o noren.Op) bool { return o.Key == op.Key }) {
			ops = append(ops, op)
		}
	}
	return e.store.Apply(ctx, at, ops, make([]noren.Decision, len(ops)))
}

// StoredKey returns the request's key under a limit, as [Engine.ParseKey] would.
func (v *Verdict) StoredKey(limit *Limit) key.Typed {
	stored, _, _ := limit.Key.Append(nil, v.keySource(limit))
	return key.Typed{Stored: string(stored), Shown: v.KeyUnder(limit), Caller: v.Subject.Caller}
}
