package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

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

	// One of these gives the key.
	Key   string   `json:"key"` // with spaces between its parts
	Parts []string `json:"parts,omitempty"`
	Ref   string   `json:"ref,omitempty"` // from an earlier answer of this gateway

	Plan string `json:"plan,omitempty"` // for a key whose owner no gateway knows
}

// A target is the key that a [KeyRequest] names, found in the running config. What an
// operator types can name several keys, as a header's value that looks like an address does.
type target struct {
	*Settings
	rule *rule.Rule
	keys []key.Value
}

func (h *Handler) findTarget(ctx context.Context, asked KeyRequest) (t target, err error) {
	t.Settings = h.settings.Load()
	if t.rule, err = t.findRule(asked.Limit); err != nil {
		return t, err
	}
	if err := t.checkPlan(asked.Plan); err != nil {
		return t, err
	}
	if asked.Ref != "" {
		t.keys, err = h.refs.find(t.rule, asked.Ref)
		t.refreshOwners(ctx)
	} else {
		t.keys, err = t.findKeys(ctx, t.rule, asked.texts(t.rule.Key))
	}
	for i := 0; i < len(t.keys) && err == nil; i++ {
		t.keys[i], err = t.Engine.WithPlan(ctx, t.rule, t.keys[i], asked.Plan)
	}
	return t, err
}

// refreshOwners takes up a change of plan since a key was referred to.
func (t target) refreshOwners(ctx context.Context) {
	for i, old := range t.keys {
		texts, isComplete := t.rule.Key.TextsOf(&old.Caller)
		if !isComplete {
			continue
		}
		if fresh, _ := t.Engine.ParseKey(ctx, t.rule, texts); len(fresh) == 1 && fresh[0].Stored == old.Stored && fresh[0].Caller.IsKnown() {
			t.keys[i] = fresh[0]
		}
	}
}

// texts returns a value for each part. The last takes any that are left over, and a
// single text is split at its spaces.
func (r KeyRequest) texts(k key.Key) []string {
	if len(r.Parts) == len(k) {
		return r.Parts
	}
	text := r.Key
	if r.Parts != nil {
		text = strings.Join(r.Parts, " ")
	}
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	return strings.SplitN(text, " ", len(k))
}

func (s *Settings) findRule(name string) (*rule.Rule, error) {
	var names []string
	for _, r := range s.Engine.Rules().Rules {
		if r.Name == name {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return nil, notFound(fmt.Errorf("no limit has that name; %s", config.LikelyFix(name, names)))
}

// checkPlan refuses only a likely typo. Any other unknown plan gets the default limit.
func (s *Settings) checkPlan(name string) error {
	plan := identity.FoldPlan(name)
	meant := s.Config.Plans.LikelyMeant(plan)
	if meant == "" || s.Config.Plans.Has(plan) {
		return nil
	}
	return notFound(fmt.Errorf("no plan has that name; did you mean %q?", meant))
}

// findKeys reads a key as an operator types it. Where the text does not say who the
// caller is, a busy key that is shown the same way is used, since its caller is known.
func (s *Settings) findKeys(ctx context.Context, r *rule.Rule, texts []string) ([]key.Value, error) {
	keys, err := s.Engine.ParseKey(ctx, r, texts)
	if err != nil {
		busy, found := s.Observer.FindKey(r, strings.Join(texts, " "))
		if found && !errors.Is(err, engine.ErrStore) {
			return []key.Value{busy}, nil
		}
		return nil, err
	}
	for i, parsed := range keys {
		busy, found := s.Observer.FindKey(r, parsed.Shown)
		if found && busy.Stored == parsed.Stored && parsed.Caller.Client == "" && parsed.Caller.User == "" {
			keys[i] = busy
		}
	}
	return keys, nil
}

// inspect returns the key that is nearest its limit, and how it stands.
func (t target) inspect(ctx context.Context) (fullest key.Value, usage engine.KeyUsage, err error) {
	for i, value := range t.keys {
		found, err := t.Engine.Inspect(ctx, t.rule, value)
		if err != nil {
			return value, found, err
		}
		if i == 0 || (found.IsInUse() && (!usage.IsInUse() || found.Remaining < usage.Remaining)) {
			fullest = value
			usage = found
		}
	}
	return fullest, usage, nil
}
