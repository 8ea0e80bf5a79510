package engine

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/rule/key"
)

// A usage is what a caller reads at the usage path.
type usage struct {
	Client string       `json:"client,omitempty"`
	Group  string       `json:"group,omitempty"`
	User   string       `json:"user,omitempty"`
	Plan   string       `json:"plan,omitempty"`
	Limits []limitUsage `json:"limits"`
}

type limitUsage struct {
	Name      string `json:"name"`
	Kind      Kind   `json:"kind"`
	Unlimited bool   `json:"unlimited,omitempty"`
	*Figures
}

// Figures are how one key stands under one limit.
type Figures struct {
	Limit     int64   `json:"limit"`
	Used      int64   `json:"used"`
	Remaining int64   `json:"remaining"`
	Window    float64 `json:"window,omitempty"` // seconds
	Reset     int64   `json:"reset,omitempty"`  // Unix seconds
	Banned    bool    `json:"banned,omitempty"`
}

// answerUsage makes the verdict an answer that lists the caller's allowances.
func (v *Verdict) answerUsage(ctx context.Context) {
	s := &v.Subject
	switch {
	case s.IsPreflight():
		v.Status, v.document = http.StatusNoContent, []byte{}
		return
	case s.Method != http.MethodGet && s.Method != http.MethodHead:
		v.refuseMethod("GET, HEAD", "Usage is read with GET.")
		return
	}

	report := usage{Client: s.Caller.Client, Group: s.Caller.Group, User: s.Caller.User, Plan: s.Caller.Plan, Limits: []limitUsage{}}
	peeks := Verdict{engine: v.engine, Subject: *s, askedAt: v.now()}
	var rows []int // of report.Limits, by charge
	for _, limit := range v.engine.rules.Limits {
		if !peeks.isCallersOwn(limit) {
			continue
		}
		charges := len(peeks.charges)
		if peeks.charge(limit) == nil && len(peeks.charges) > charges {
			rows = append(rows, len(report.Limits))
			report.Limits = append(report.Limits, limitUsage{Name: limit.Name, Kind: limit.Kind})
		} else if limit.numbersFor(&s.Caller) == nil {
			report.Limits = append(report.Limits, limitUsage{Name: limit.Name, Kind: limit.Kind, Unlimited: true})
		}
	}
	peeks.buildBatch()
	peeks.setAction(noren.Peek)
	if !peeks.apply(ctx) {
		v.Err = peeks.Err
		v.Answer(http.StatusServiceUnavailable, "The usage could not be read.")
		return
	}
	for i, row := range rows {
		report.Limits[row].Figures = figuresOf(peeks.allowance(&peeks.charges[i]))
	}
	v.document, _ = json.Marshal(report)
	v.Status, v.document = http.StatusOK, append(v.document, '\n')
}

// isCallersOwn reports whether the limit can apply to the caller, and has one
// counter for it whatever the request.
func (v *Verdict) isCallersOwn(l *Limit) bool {
	byRequest := []key.Kind{key.Global, key.Method, key.Path, key.Route, key.Param}
	return !l.DryRun && !slices.ContainsFunc(byRequest, l.Key.Has) &&
		l.Match.MayCover(&v.Subject) && !l.Except.AlwaysExempts(&v.Subject)
}

func figuresOf(a header.Allowance) *Figures {
	d := a.Decision
	if d.Unchecked {
		return nil
	}
	f := &Figures{Limit: d.Limit, Used: d.Used, Remaining: d.Remaining, Window: a.Per().Seconds(), Banned: d.Banned}
	if a.Limit.Algorithm != noren.Concurrency {
		f.Reset, _ = a.Reset()
	}
	return f
}
