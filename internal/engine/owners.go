package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// ErrStore is wrapped by a failure of the store, as against a mistake of the operator's.
var ErrStore = errors.New("the store cannot answer")

// StoreFailure wraps cause in [ErrStore], unless it is nil.
func StoreFailure(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrStore, cause)
}

var errNoSuchClient = errors.New("no client or group has that name or API key")

func directoryName(part key.Part, value string) string { return part.String() + "\t" + value }

// noteCaller files a caller whose credentials have just been checked.
func (e *Engine) noteCaller(caller identity.Caller) {
	if e.options.Directory == nil || !e.rules.DependsOnOwners() {
		return
	}
	for _, part := range e.rules.CallerParts() {
		value := part.ValueOf(&caller)
		if value == "" {
			continue
		}
		owner := caller
		if !part.FromToken() { // many users may share a client's key
			owner.User = ""
			owner.Claims = nil
		}
		e.options.Directory.Note(directoryName(part, value), &owner)
	}
}

// findOwner returns the caller that a text names under a part, or whose API key it is. It
// returns nil and no error for one that may exist, but that no gateway has seen.
func (e *Engine) findOwner(ctx context.Context, part key.Part, text string) (*identity.Caller, error) {
	resolver := &e.rules.Identity
	if caller := part.FindCaller(maps.Values(resolver.Clients), text); caller != nil {
		return caller, nil
	}
	if e.options.Directory != nil && (part.FromToken() || resolver.Lookup != nil) {
		caller, err := e.options.Directory.Find(ctx, e.Now(), directoryName(part, text))
		if caller != nil || err != nil {
			return caller, StoreFailure(err)
		}
	}
	if caller := part.FindCaller(resolver.Known(), text); caller != nil || part.FromToken() {
		return caller, nil
	}
	if caller := resolver.ResolveKey(ctx, text); caller.Client != "" {
		return &caller, nil
	}
	if resolver.Lookup == nil {
		return nil, errNoSuchClient
	}
	return nil, nil
}

// FindCaller returns the caller that a text names in any way, or nil. For the name of a
// group or the value of a claim, it returns only what all who have that share.
func (e *Engine) FindCaller(ctx context.Context, text string) (*identity.Caller, error) {
	for _, part := range e.rules.CallerParts() {
		caller, err := e.findOwner(ctx, part, text)
		switch {
		case errors.Is(err, ErrStore):
			return nil, err
		case caller == nil:
		case part.Kind == key.Group:
			return &identity.Caller{Group: caller.Group, Plan: caller.Plan, GroupCalendar: caller.GroupCalendar}, nil
		case part.Kind == key.Claim:
			return &identity.Caller{Claims: map[string]string{part.Name: text}, Plan: caller.Plan}, nil
		default:
			return caller, nil
		}
	}
	return nil, nil
}

// FindClient is FindCaller for a client's name or API key. It returns an error if there
// can be no such client.
func (e *Engine) FindClient(ctx context.Context, text string) (*identity.Caller, error) {
	return e.findOwner(ctx, key.Part{Kind: key.Client}, text)
}

// ParseKey returns the keys that an operator may mean by the values of a rule's parts.
func (e *Engine) ParseKey(ctx context.Context, r *rule.Rule, texts []string) ([]key.Value, error) {
	return e.rules.ParseKey(r, texts, func(part key.Part, text string) (*identity.Caller, error) {
		owner, err := e.findOwner(ctx, part, text)
		if errors.Is(err, ErrStore) && r.Limit.Scope != noren.Shared {
			return part.FindCaller(e.rules.Identity.Known(), text), nil // its count needs no store
		}
		return owner, err
	})
}
