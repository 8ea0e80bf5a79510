package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// A KeyAnswer is how a key stands.
type KeyAnswer struct {
	engine.KeyUsage
	Ref string `json:"ref"`

	// Changed is set after a reset or a grant. It is false if there was nothing to reset,
	// or if the grant's ID had been used.
	Changed *bool `json:"changed,omitempty"`
}

// A GrantRequest asks for more in the running period.
type GrantRequest struct {
	KeyRequest
	Amount identity.Scalar `json:"amount"` // as a config writes it, such as 500, "10GB" or "$5"
	ID     identity.Scalar `json:"id,omitempty"`
}

func (h *Handler) usage(ctx context.Context, asked KeyRequest) (KeyAnswer, error) {
	t, err := h.findTarget(ctx, h.settings.Load(), asked)
	if err != nil {
		return KeyAnswer{}, err
	}
	return h.answerFor(ctx, t, nil)
}

func (h *Handler) answerFor(ctx context.Context, t target, changed *bool) (KeyAnswer, error) {
	value, usage, err := t.inspect(ctx)
	return KeyAnswer{KeyUsage: usage, Ref: h.refs.add(t.rule, value), Changed: changed}, err
}

// reset resets every key that the request may mean, so that its caller is surely let in.
func (h *Handler) reset(ctx context.Context, asked KeyRequest) (KeyAnswer, error) {
	t, err := h.findTarget(ctx, h.settings.Load(), asked)
	if err != nil {
		return KeyAnswer{}, err
	}
	var cleared []key.Value
	for _, value := range t.keys {
		changed, err := t.Engine.Reset(ctx, t.rule, value)
		if err != nil {
			return KeyAnswer{}, err
		}
		if changed { // a key that nobody has used may be a secret, typed in the wrong place
			h.log.Info("A key was reset.", "limit", t.rule.Name, "key", value.Shown)
			cleared = append(cleared, value)
		}
	}
	if len(cleared) > 0 {
		t.keys = cleared
	} else {
		h.log.Info("There was nothing to reset.", "limit", t.rule.Name)
	}
	return h.answerFor(ctx, t, new(len(cleared) > 0))
}

func (h *Handler) grant(ctx context.Context, asked GrantRequest) (KeyAnswer, error) {
	t, err := h.findTarget(ctx, h.settings.Load(), asked.KeyRequest)
	if err != nil {
		return KeyAnswer{}, err
	}
	amount, err := t.readGrant(string(asked.Amount))
	if err != nil {
		return KeyAnswer{}, err
	}
	value, before, err := t.inspect(ctx)
	if err != nil {
		return KeyAnswer{}, err
	}
	hasOwner := slices.ContainsFunc(t.rule.Key, key.Part.FromCredentials)
	if hasOwner && !value.Caller.IsKnown() && !before.IsInUse() {
		return KeyAnswer{}, notFound(errors.New("no gateway has seen that caller lately; check the spelling, or give its plan"))
	}

	changed, err := t.Engine.Grant(ctx, t.rule, value, amount, string(asked.ID))
	if err != nil {
		return KeyAnswer{}, err
	}
	if changed {
		h.log.Info("A key was granted more.", "limit", t.rule.Name, "key", value.Shown, "amount", config.DescribeQuantity(t.rule, amount), "id", string(asked.ID))
	}
	t.keys = []key.Value{value}
	return h.answerFor(ctx, t, &changed)
}

var errNoRecords = errors.New("this gateway counts in memory only; grants and reports need a state file or Redis")

func (t target) readGrant(text string) (int64, error) {
	switch {
	case !t.rule.HasAccounts():
		return 0, fmt.Errorf("%s is a %s limit, and only a quota or bandwidth has a period to grant more in; reset the key instead", t.rule.Name, t.rule.Kind)
	case !t.Config.Store.KeepsRecords():
		return 0, errNoRecords
	}
	amount, err := t.Config.ParseQuantity(t.rule, text)
	if err == nil && amount == 0 {
		err = errors.New("it must be more than nothing")
	}
	if err != nil {
		return 0, fmt.Errorf("the amount: %w", err)
	}
	return amount, nil
}
