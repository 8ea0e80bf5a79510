package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/usage"
)

// A KeyUsage is what one key has used under one rule, for an operator.
type KeyUsage struct {
	Name      string    `json:"name"`
	Kind      rule.Kind `json:"kind"`
	Key       string    `json:"key"`
	Plan      string    `json:"plan,omitempty"`
	DryRun    bool      `json:"dry_run,omitempty"`
	Unlimited bool      `json:"unlimited,omitempty"`

	// PlanUnknown means that the figures are by the limit's own numbers, for want of better.
	PlanUnknown bool `json:"plan_unknown,omitempty"`

	// ByAddress means that the count is of requests which lacked a part of the key.
	ByAddress bool `json:"by_address,omitempty"`

	// Local means that each gateway has a count of its own, and this is one gateway's.
	Local bool `json:"local,omitempty"`

	// Exhausted means that the limit has no room for the key's next request.
	Exhausted bool `json:"exhausted,omitempty"`

	*Figures
}

// IsInUse reports whether the key has spent anything, is banned, or has been granted more.
func (u *KeyUsage) IsInUse() bool {
	return u.Figures != nil && (u.Used > 0 || u.Banned || u.Granted > 0)
}

// WithPlan returns a key whose caller is on the given plan. Without one, a caller that is
// not known gets the plan of the key's last charge, if the key is reported.
func (e *Engine) WithPlan(ctx context.Context, r *rule.Rule, value key.Value, plan string) (key.Value, error) {
	if plan != "" {
		value.Caller.Plan = identity.FoldPlan(plan)
		return value, nil
	}
	if value.Caller.IsKnown() || !slices.ContainsFunc(r.Key, key.Part.FromCredentials) {
		return value, nil
	}
	rows, err := e.History(ctx, r, value)
	if len(rows) > 0 {
		value.Caller.Plan = rows[0].Plan
	}
	return value, err
}

// Inspect spends nothing.
func (e *Engine) Inspect(ctx context.Context, r *rule.Rule, value key.Value) (KeyUsage, error) {
	result := KeyUsage{Name: r.Name, Kind: r.Kind, Key: value.Shown, DryRun: r.DryRun, ByAddress: value.ByAddress, Local: r.Limit.Scope != noren.Shared}
	if len(r.ByPlan) > 0 {
		result.Plan = value.Caller.Plan
		result.PlanUnknown = !value.Caller.IsKnown()
	}
	limit := r.LimitForKey(&value.Caller, value.ByAddress)
	if limit == nil {
		result.Unlimited = true
		return result, nil
	}

	ops := opsFor(e.rules.Counters(r, limit, value), noren.Peek, r.Cost.Amount)
	decisions := make([]noren.Decision, len(ops))
	decidedAt, err := e.apply(ctx, ops, decisions)
	decision := combine(decisions)
	result.Exhausted = err == nil && !decision.Allowed
	result.Figures = figuresOf(Allowance{
		Rule:      r,
		Limit:     &ops[0].Limit,
		Overage:   limit.Overage,
		Included:  limit.Rate,
		Decision:  decision,
		DecidedAt: decidedAt,
	})
	return result, StoreFailure(err)
}

func opsFor(counters []rule.Counter, action noren.Action, cost int64) []noren.Op {
	ops := make([]noren.Op, len(counters))
	for i, counter := range counters {
		counter.Limit.OnStoreError = noren.RefuseOnError // one node's guess is no answer to an operator
		ops[i] = noren.Op{Action: action, Limit: counter.Limit, Key: counter.Key, Account: counter.Account, Cost: cost}
	}
	return ops
}

// maxOperatorOps bounds the ops of one call to the store. A shared key has a counter for
// each client with an override.
const maxOperatorOps = 256

func (e *Engine) applyInChunks(ctx context.Context, ops []noren.Op) (all []noren.Decision, err error) {
	for chunk := range slices.Chunk(ops, maxOperatorOps) {
		decisions := make([]noren.Decision, len(chunk))
		if _, err := e.apply(ctx, chunk, decisions); err != nil {
			return nil, StoreFailure(err)
		}
		all = append(all, decisions...)
	}
	return all, nil
}

// Reset clears a key's counts under every plan and override, and lifts its bans. It
// reports whether there were any.
func (e *Engine) Reset(ctx context.Context, r *rule.Rule, value key.Value) (changed bool, err error) {
	counters := e.rules.AllCounters(r, value)
	before, err := e.applyInChunks(ctx, opsFor(counters, noren.Peek, 0))
	if err != nil {
		return false, err
	}
	ops := opsFor(counters, noren.Reset, 0)
	for i := range ops {
		ops[i].Limit = counters[i].Limit // so that this node's mirror of the counter is reset too
	}
	_, err = e.applyInChunks(ctx, ops)
	return slices.ContainsFunc(before, func(d noren.Decision) bool { return d.Used > 0 || d.Banned }), err
}

// Grant adds to a key's allowance for the running period. It reports false if a grant
// with this ID has been made before. The rule must have accounts.
func (e *Engine) Grant(ctx context.Context, r *rule.Rule, value key.Value, amount int64, id string) (changed bool, err error) {
	limit := r.LimitFor(&value.Caller)
	switch {
	case limit == nil:
		return false, errors.New("the caller is unlimited, so there is nothing to add to; if others share its key, give their plan")
	case e.rules.StandsForModels(r, value):
		return false, errors.New("that row is shared by models that each have their own quota; name one of them")
	}
	ops := opsFor(e.rules.Counters(r, limit, value), usage.GrantAction, amount)
	for i := range ops {
		ops[i].Account.GrantID = id
	}
	decisions, err := e.applyInChunks(ctx, ops)
	if err != nil {
		return false, err
	}
	return decisions[0].Allowed, nil
}

// History returns a key's rows of usage, the newest first.
func (e *Engine) History(ctx context.Context, r *rule.Rule, value key.Value) (all []usage.Row, err error) {
	if e.options.Usage == nil {
		return nil, nil
	}
	for _, counter := range r.ReportedCounters(value) {
		rows, err := e.options.Usage.History(ctx, r.Limit.Name, counter)
		if err != nil {
			return nil, StoreFailure(err)
		}
		all = append(all, rows...)
	}
	now := e.Now().UnixMicro()
	all = slices.DeleteFunc(all, func(row usage.Row) bool { return !row.IsWorthReporting(now) })
	slices.SortFunc(all, func(a, b usage.Row) int { return cmp.Or(cmp.Compare(b.Start, a.Start), cmp.Compare(b.End, a.End)) })
	return all, nil
}

// AdoptOldCounts begins the rows of the configured clients whose counts are from before
// there were any. Other keys' counts join the report when they are next used.
func (e *Engine) AdoptOldCounts(ctx context.Context, r *rule.Rule) error {
	var counters []rule.Counter
	listed := map[string]bool{}
	for _, caller := range e.rules.Identity.Clients {
		value, isComplete := r.Key.OfCaller(caller)
		limit := r.LimitFor(caller)
		if isComplete && limit != nil && !listed[value.Stored] {
			listed[value.Stored] = true
			counters = append(counters, e.rules.Counters(r, limit, value)[0])
		}
	}
	_, err := e.applyInChunks(ctx, opsFor(counters, usage.GrantAction, 0)) // any write does, and this one changes nothing else
	return err
}
