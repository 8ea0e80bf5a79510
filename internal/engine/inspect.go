package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A KeyUsage is what one key has used under one rule, for an operator.
type KeyUsage struct {
	Name      string    `json:"name"`
	Kind      rule.Kind `json:"kind"`
	Key       string    `json:"key"`
	Plan      string    `json:"plan,omitempty"`
	DryRun    bool      `json:"dry_run,omitempty"`
	Unlimited bool      `json:"unlimited,omitempty"`
	*Figures
}

// Inspect spends nothing. A plan, if given, replaces that of the key's owner.
func (e *Engine) Inspect(ctx context.Context, r *rule.Rule, value key.Value, plan string) (KeyUsage, error) {
	caller := value.Caller
	caller.Plan = cmp.Or(strings.ToLower(plan), caller.Plan)
	usage := KeyUsage{Name: r.Name, Kind: r.Kind, Key: value.Shown, DryRun: r.DryRun}
	if len(r.ByPlan) > 0 {
		usage.Plan = caller.Plan
	}

	var ops []noren.Op
	for _, counter := range r.Counters(value.Stored, &caller) {
		counter.Limit.OnStoreError = noren.RefuseOnError // one node's guess is no answer to an operator
		ops = append(ops, noren.Op{Action: noren.Peek, Limit: counter.Limit, Key: counter.Key, Cost: r.Cost.Amount})
	}
	if len(ops) == 0 {
		usage.Unlimited = true
		return usage, nil
	}
	decisions := make([]noren.Decision, len(ops))
	decidedAt, err := e.apply(ctx, ops, decisions)
	usage.Figures = figuresOf(Allowance{Rule: r, Limit: &ops[0].Limit, Decision: combine(decisions), DecidedAt: decidedAt})
	return usage, err
}

// resetBatch bounds the counters that one call to the store resets. A shared key
// has one for each client with an override.
const resetBatch = 256

// Reset clears a key's counts under every plan and override, and lifts its bans.
func (e *Engine) Reset(ctx context.Context, r *rule.Rule, value key.Value) error {
	var ops []noren.Op
	for _, counter := range r.AllCounters(value) {
		ops = append(ops, noren.Op{Action: noren.Reset, Limit: counter.Limit, Key: counter.Key})
	}
	for chunk := range slices.Chunk(ops, resetBatch) {
		if _, err := e.apply(ctx, chunk, make([]noren.Decision, len(chunk))); err != nil {
			return err
		}
	}
	return nil
}
