package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A Failure is the body of an error.
type Failure struct {
	Error string `json:"error"`
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, why string) { answer(w, status, Failure{why}) }

type status struct {
	Store    storeStatus      `json:"store"`
	Requests monitor.Activity `json:"requests"`
	Limits   []limitStatus    `json:"limits"`
}

type storeStatus struct {
	Kind      string `json:"kind"`
	Trouble   string `json:"trouble,omitempty"`
	Nodes     int    `json:"nodes"`
	Keys      int64  `json:"keys"`
	Bytes     int64  `json:"bytes"`
	MaxBytes  int64  `json:"max_bytes"`
	Evictions int64  `json:"evictions"`
}

type limitStatus struct {
	monitor.Activity
	Name   string           `json:"name"`
	Allows string           `json:"allows"`
	DryRun bool             `json:"dry_run"`
	Top    []monitor.TopKey `json:"top"`
}

func (h *Handler) status(w http.ResponseWriter, _ *http.Request) {
	s := h.settings.Load()
	state, trouble := h.monitor.Store()
	body := status{Requests: s.Observer.Total(), Limits: []limitStatus{}, Store: storeStatus{
		Kind: state.Kind, Nodes: state.Nodes, Keys: state.Keys, Bytes: state.Bytes, MaxBytes: s.Config.Store.MaxMemory, Evictions: state.Evictions,
	}}
	if trouble != nil {
		body.Store.Trouble = trouble.Error()
	}
	for _, limit := range s.Engine.Rules().Rules {
		activity, top := s.Observer.Limit(limit)
		allows := config.Summarize(limit)
		body.Limits = append(body.Limits, limitStatus{activity, limit.Name, allows, limit.DryRun, top})
	}
	answer(w, http.StatusOK, body)
}

// A KeyRequest names one key of one limit. It travels in a body, because the key
// may be a secret.
type KeyRequest struct {
	Limit string `json:"limit"`
	Key   string `json:"key"`
	Plan  string `json:"plan,omitempty"` // for a key whose owner the gateway does not know
}

func (h *Handler) reset(ctx context.Context, e *engine.Engine, limit *rule.Rule, typed key.Value, plan string) error {
	before, err := e.Inspect(ctx, limit, typed, plan)
	if err == nil {
		err = e.Reset(ctx, limit, typed)
	}
	if err != nil {
		return err
	}
	if before.Figures == nil || before.Used == 0 && !before.Banned {
		typed.Shown = "(unused)" // it may be a secret, typed in the wrong place
	}
	h.log.Info("A key was reset.", "limit", limit.Name, "key", typed.Shown)
	return nil
}

// onKey answers with the key's standing, after a reset if asked for one.
func (h *Handler) onKey(reset bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked KeyRequest
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, 128<<10)).Decode(&asked) != nil {
			fail(w, http.StatusBadRequest, `send JSON of the form {"limit": "NAME", "key": "KEY"}`)
			return
		}
		s := h.settings.Load()
		var names []string
		for _, limit := range s.Config.Limits {
			names = append(names, limit.Name)
		}
		i := slices.Index(names, asked.Limit)
		if i < 0 {
			fail(w, http.StatusNotFound, fmt.Sprintf("no limit has that name; %s", config.LikelyFix(asked.Limit, names)))
			return
		}
		plan := identity.FoldPlan(asked.Plan)
		if meant := s.Config.Plans.LikelyMeant(plan); meant != "" && !s.Config.Plans.Has(plan) {
			fail(w, http.StatusNotFound, fmt.Sprintf("no plan has that name; did you mean %q?", meant))
			return
		}
		limit := s.Engine.Rules().Rules[i]
		typed, err := s.Engine.Rules().ParseKey(limit, asked.Key)
		if busy, found := s.Observer.FindKey(limit, cmp.Or(typed.Shown, asked.Key)); found && typed.Caller.Client+typed.Caller.User == "" &&
			(err != nil || busy.Stored == typed.Stored) {
			typed, err = busy, nil
		}
		if err != nil {
			fail(w, http.StatusBadRequest, err.Error())
			return
		}

		if reset {
			err = h.reset(r.Context(), s.Engine, limit, typed, asked.Plan)
		}
		standing, inspectErr := s.Engine.Inspect(r.Context(), limit, typed, asked.Plan)
		if err = cmp.Or(err, inspectErr); err != nil {
			fail(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		answer(w, http.StatusOK, standing)
	}
}
