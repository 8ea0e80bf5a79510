package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A KeyRequest names one key of one rule. It travels in a body, because the key
// may be a secret.
type KeyRequest struct {
	Limit string `json:"limit"`
	Key   string `json:"key"`
	Plan  string `json:"plan,omitempty"` // for a key whose owner the gateway does not know
}

const maxKeyRequestBytes = 128 << 10

// A keyTarget is the key that a [KeyRequest] names, found in the running config.
type keyTarget struct {
	engine *engine.Engine
	rule   *rule.Rule
	key    key.Value
	plan   string
}

func (t keyTarget) inspect(ctx context.Context) (engine.KeyUsage, error) {
	return t.engine.Inspect(ctx, t.rule, t.key, t.plan)
}

func (h *Handler) serveUsage(w http.ResponseWriter, r *http.Request) {
	if target, ok := h.readTarget(w, r); ok {
		writeUsage(r.Context(), w, target)
	}
}

// serveReset resets a key, and answers with its usage after that.
func (h *Handler) serveReset(w http.ResponseWriter, r *http.Request) {
	target, ok := h.readTarget(w, r)
	if !ok {
		return
	}
	if err := h.reset(r.Context(), target); err != nil {
		writeError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	writeUsage(r.Context(), w, target)
}

func writeUsage(ctx context.Context, w http.ResponseWriter, target keyTarget) {
	usage, err := target.inspect(ctx)
	if err != nil {
		writeError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	writeJSON(w, http.StatusOK, usage)
}

func (h *Handler) reset(ctx context.Context, target keyTarget) error {
	before, err := target.inspect(ctx)
	if err != nil {
		return err
	}
	if err := target.engine.Reset(ctx, target.rule, target.key); err != nil {
		return err
	}
	shown := "(unused)" // a key that nobody has used may be a secret, typed in the wrong place
	if before.Figures != nil && (before.Used != 0 || before.Banned) {
		shown = target.key.Shown
	}
	h.log.Info("A key was reset.", "limit", target.rule.Name, "key", shown)
	return nil
}

// readTarget reads a [KeyRequest]. If that names no key, it answers with the reason
// and returns false.
func (h *Handler) readTarget(w http.ResponseWriter, r *http.Request) (keyTarget, bool) {
	var asked KeyRequest
	body := http.MaxBytesReader(w, r.Body, maxKeyRequestBytes)
	if err := json.NewDecoder(body).Decode(&asked); err != nil {
		writeError(w, http.StatusBadRequest, `send JSON of the form {"limit": "NAME", "key": "KEY"}`)
		return keyTarget{}, false
	}
	s := h.settings.Load()
	target := keyTarget{engine: s.Engine, plan: asked.Plan}
	var err error
	if target.rule, err = s.findRule(asked.Limit); err != nil {
		writeError(w, http.StatusNotFound, err.Error())
		return keyTarget{}, false
	}
	if err = s.checkPlan(asked.Plan); err != nil {
		writeError(w, http.StatusNotFound, err.Error())
		return keyTarget{}, false
	}
	if target.key, err = s.findKey(target.rule, asked.Key); err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return keyTarget{}, false
	}
	return target, true
}

func (s *Settings) findRule(name string) (*rule.Rule, error) {
	var names []string
	for _, r := range s.Engine.Rules().Rules {
		if r.Name == name {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return nil, fmt.Errorf("no limit has that name; %s", config.LikelyFix(name, names))
}

// checkPlan refuses only a likely typo. Any other unknown plan gets the default limit.
func (s *Settings) checkPlan(name string) error {
	plan := identity.FoldPlan(name)
	meant := s.Config.Plans.LikelyMeant(plan)
	if meant == "" || s.Config.Plans.Has(plan) {
		return nil
	}
	return fmt.Errorf("no plan has that name; did you mean %q?", meant)
}

// findKey reads a key as an operator types it. If the text does not say who the
// caller is, a busy key that is shown the same way is used, since its caller is known.
func (s *Settings) findKey(r *rule.Rule, text string) (key.Value, error) {
	parsed, err := s.Engine.Rules().ParseKey(r, text)
	if parsed.Caller.Client != "" || parsed.Caller.User != "" {
		return parsed, err
	}
	busy, found := s.Observer.FindKey(r, cmp.Or(parsed.Shown, text))
	if found && (err != nil || busy.Stored == parsed.Stored) {
		return busy, nil
	}
	return parsed, err
}
