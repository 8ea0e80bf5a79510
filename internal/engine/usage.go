package engine

import (
	"context"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/rule"
)

// A CallerUsage is what a caller reads at the usage path.
type CallerUsage struct {
	Client string       `json:"client,omitempty"`
	Group  string       `json:"group,omitempty"`
	User   string       `json:"user,omitempty"`
	Plan   string       `json:"plan,omitempty"`
	Limits []LimitUsage `json:"limits"`
}

// A LimitUsage is what a caller has used under one rule.
type LimitUsage struct {
	Name      string    `json:"name"`
	Kind      rule.Kind `json:"kind"`
	Unlimited bool      `json:"unlimited,omitempty"`
	*Figures
}

// Figures are how much of a limit one key has used.
type Figures struct {
	Limit     int64   `json:"limit"`
	Used      int64   `json:"used"`
	Remaining int64   `json:"remaining"`
	Window    float64 `json:"window,omitempty"` // seconds
	Reset     int64   `json:"reset,omitempty"`  // Unix seconds
	Banned    bool    `json:"banned,omitempty"`

	// Granted is the part of Limit that an operator has added for this period.
	Granted int64 `json:"granted,omitempty"`

	// Overage is set if the caller may go on beyond Limit.
	Overage *OverageFigures `json:"overage,omitempty"`

	// Currency is set if the amounts are millionths of it.
	Currency money.Currency `json:"currency,omitempty"`
}

// OverageFigures are how far a key has gone beyond its limit.
type OverageFigures struct {
	Used      int64  `json:"used"`
	Remaining *int64 `json:"remaining,omitempty"` // nil if there is no end to it
}

// Usage lists the allowances of a request's caller. It spends nothing.
func (e *Engine) Usage(ctx context.Context, s *rule.Subject) (CallerUsage, error) {
	caller := &s.Caller
	usage := CallerUsage{Client: caller.Client, Group: caller.Group, User: caller.User, Plan: caller.Plan, Limits: []LimitUsage{}}
	selection := selector{skipsUsageOnly: true}
	b := new(batch)
	selection.reset(s, b)
	var rows []int // of usage.Limits, by charge
	for _, r := range e.rules.Rules {
		if !isCallersOwn(r, s) {
			continue
		}
		row := LimitUsage{Name: r.Name, Kind: r.Kind, Unlimited: r.LimitFor(caller) == nil}
		_ = selection.addCharge(r) // a rule whose key cannot be read is left out
		isCounted := len(b.charges) > len(rows)
		if isCounted {
			rows = append(rows, len(usage.Limits))
		}
		if isCounted || row.Unlimited {
			usage.Limits = append(usage.Limits, row)
		}
	}
	if len(rows) == 0 {
		return usage, nil
	}

	if err := b.peek(ctx, e, s); err != nil {
		return usage, err
	}
	for i, row := range rows {
		usage.Limits[row].Figures = figuresOf(allowanceOf(b, &b.charges[i]))
	}
	return usage, nil
}

// isCallersOwn reports whether the rule can apply to the caller, and has one
// counter for it whatever the request.
func isCallersOwn(r *rule.Rule, s *rule.Subject) bool {
	if r.DryRun || !r.Key.NamesCaller() {
		return false
	}
	return r.Match.MayCover(&s.Subject) && !r.Except.AlwaysExempts(&s.Subject)
}

// figuresOf returns nil if the store could not be asked.
func figuresOf(a Allowance) *Figures {
	d := &a.Decision
	if d.Unchecked {
		return nil
	}
	asInHeaders := header.Allowance{Limit: a.Limit, Decision: d, DecidedAt: a.DecidedAt}
	f := &Figures{Used: d.Used, Granted: d.Granted, Window: asInHeaders.Per().Seconds(), Banned: d.Banned, Currency: a.Rule.Currency}
	f.Limit, f.Remaining = a.WithoutOverage()
	if a.Overage.IsAllowed() {
		f.Overage = &OverageFigures{Used: max(0, f.Used-f.Limit)}
	}
	if a.Overage.IsAllowed() && !a.Overage.Unlimited {
		f.Overage.Remaining = new(d.Remaining - f.Remaining)
	}
	if a.Limit.Algorithm != noren.Concurrency {
		f.Reset, _ = asInHeaders.Reset()
	}
	return f
}
