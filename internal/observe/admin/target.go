package admin

import (
	"cmp"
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

func (h *Handler) findTarget(ctx context.Context, s *Settings, asked KeyRequest) (t target, err error) {
	t.Settings = s
	if t.rule, err = t.findRule(asked.Limit); err != nil {
		return t, err
	}
	if err := t.checkPlan(asked.Plan); err != nil {
		return t, err
	}
	if asked.Ref != "" {
		t.keys, err = h.refs.find(t.Observer, t.rule, asked.Ref)
	} else {
		t.keys, err = t.findReadings(ctx, asked.readings(t.rule.Key))
	}
	for i := 0; i < len(t.keys) && err == nil; i++ {
		if asked.Ref != "" {
			t.refreshOwner(ctx, &t.keys[i].Caller)
		}
		t.keys[i], err = t.Engine.WithPlan(ctx, t.rule, t.keys[i], asked.Plan)
	}
	return t, err
}

// refreshOwner takes up a change of plan since a key's caller was last seen here.
func (s *Settings) refreshOwner(ctx context.Context, caller *identity.Caller) {
	for _, part := range s.Engine.Rules().CallerParts() {
		name := part.ValueOf(caller)
		if name == "" {
			continue
		}
		if owner, _ := s.Engine.FindKnown(ctx, part, name); owner != nil {
			*caller = part.JoinOwner(*caller, *part.Shared(owner))
		}
		return
	}
}

// readings returns the ways to give each part a value.
func (r KeyRequest) readings(k key.Key) [][]string {
	text := r.Key
	if r.Parts != nil {
		text = strings.Join(r.Parts, " ")
	}
	switch {
	case len(r.Parts) == len(k):
		return [][]string{r.Parts}
	case strings.TrimSpace(text) == "":
		return [][]string{nil}
	case k.IsReportable() && k.SplitReported(text) != nil:
		return [][]string{k.SplitReported(text)}
	case strings.Count(text, " ") < len(k)-1:
		return [][]string{{text}} // too few, as the parser will say
	default:
		return splitsOf(text, len(k))
	}
}

// maxSplits bounds the readings of one text.
const maxSplits = 16

// splitsOf returns the ways to cut a text into parts at its spaces, since a value may
// have spaces of its own.
func splitsOf(text string, parts int) (splits [][]string) {
	if parts == 1 {
		return [][]string{{text}}
	}
	for i, c := range text {
		if c != ' ' {
			continue
		}
		for _, rest := range splitsOf(text[i+1:], parts-1) {
			splits = append(splits, append([]string{text[:i]}, rest...))
			if len(splits) == maxSplits {
				return splits
			}
		}
	}
	return splits
}

// findReadings returns the keys of all the readings that make sense, or the first error.
func (t target) findReadings(ctx context.Context, readings [][]string) (all []key.Value, firstErr error) {
	for _, texts := range readings {
		keys, err := t.findKeys(ctx, t.rule, texts)
		if errors.Is(err, engine.ErrStore) {
			return nil, err
		}
		firstErr = cmp.Or(firstErr, err)
		all = append(all, keys...)
	}
	if len(all) == 0 {
		return nil, firstErr
	}
	return all, nil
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
		hasOwner := parsed.Caller.Client != "" || parsed.Caller.User != ""
		if found && busy.Stored == parsed.Stored && !hasOwner {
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
		isFuller := found.IsInUse() && (!usage.IsInUse() || found.Remaining < usage.Remaining)
		if i == 0 || isFuller {
			fullest = value
			usage = found
		}
	}
	return fullest, usage, nil
}
