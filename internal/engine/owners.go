package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// findOwner returns the caller that a text names under a part, or whose credential it is.
// It returns nil and no error for one that may exist, but that no gateway has seen.
func (e *Engine) findOwner(ctx context.Context, part key.Part, text string) (*identity.Caller, error) {
	owner, err := e.FindKnown(ctx, part, text)
	switch {
	case owner != nil || part.FromToken():
		return owner, err
	case e.rules.Identity.Lookup == nil:
		return nil, e.whyNoOwner(text)
	}
	// The text is most likely a name, so it is no error that the lookup service fails.
	if owner, _ := e.lookUpKey(ctx, text); owner != nil {
		return owner, nil
	}
	return nil, err
}

// whyNoOwner is for a text that is not what a part asks for, and may be a group's member.
func (e *Engine) whyNoOwner(text string) error {
	if member := findConfigured(&e.rules.Identity, key.Part{Kind: key.Client}, text); member != nil {
		return fmt.Errorf("the limit counts by group, so give that client's group, which is %s", member.Group)
	}
	return errNoSuchClient
}

// FindKnown returns the caller that a text names under a part, or nil. It does not ask the
// lookup service.
func (e *Engine) FindKnown(ctx context.Context, part key.Part, text string) (*identity.Caller, error) {
	resolver := &e.rules.Identity
	if part.FromToken() {
		return e.findHolder(ctx, part, text)
	}
	if caller := findConfigured(resolver, part, text); caller != nil || resolver.Lookup == nil {
		return caller, nil
	}
	return e.findSeen(ctx, part, text)
}

// lookUpKey keeps addresses and tokens from the lookup service.
func (e *Engine) lookUpKey(ctx context.Context, text string) (*identity.Caller, error) {
	resolver := &e.rules.Identity
	_, isAddress := key.ParseAddress(text)
	isToken := resolver.Tokens != nil && identity.LooksLikeJWT(text)
	if isAddress || isToken {
		return nil, nil
	}
	owner, err := resolver.ResolveKey(ctx, text)
	if owner.Client == "" {
		return nil, err
	}
	e.noteCaller(owner) // its own requests will find the answer cached, and so not note it
	return &owner, nil
}

// findConfigured takes a name or an API key. The first client by name stands for its
// group, so that the answer is the same each time.
func findConfigured(resolver *identity.Resolver, part key.Part, text string) *identity.Caller {
	clients := maps.Values(resolver.Clients)
	if part.Kind == key.Group {
		clients = slices.Values(slices.SortedFunc(clients, func(a, b *identity.Caller) int { return strings.Compare(a.Client, b.Client) }))
	}
	return cmp.Or(part.FindCaller(clients, text), resolver.Clients[identity.DigestOf(text)])
}

// findHolder takes the value of a claim, or a token that has it.
func (e *Engine) findHolder(ctx context.Context, part key.Part, text string) (*identity.Caller, error) {
	tokens := e.rules.Identity.Tokens
	if tokens == nil {
		return nil, nil
	}
	if identity.LooksLikeJWT(text) {
		holder, _, _ := tokens.Verify(ctx, text, e.Now(), identity.FullCheck)
		if holder != nil && part.ValueOf(holder) != "" {
			e.noteCaller(*holder)
			return holder, nil
		}
	}
	return e.findSeen(ctx, part, text)
}

// findSeen returns the caller as any gateway last saw it, or else as this one did.
func (e *Engine) findSeen(ctx context.Context, part key.Part, value string) (caller *identity.Caller, err error) {
	if e.options.Directory != nil {
		caller, err = e.options.Directory.Find(ctx, e.Now(), directoryName(part, value))
	}
	if caller == nil {
		caller = part.FindCaller(e.rules.Identity.Known(), value)
	}
	if caller != nil {
		return caller, nil
	}
	return nil, StoreFailure(err)
}

// FindCaller returns the caller that a text names in any way, or nil. For the name of a
// group or the value of a claim, it returns only what all who have that share. An error
// means that the store or the lookup service has failed.
func (e *Engine) FindCaller(ctx context.Context, text string) (*identity.Caller, error) {
	var storeErr error
	for _, part := range e.rules.CallerParts() {
		owner, err := e.FindKnown(ctx, part, text)
		if owner != nil {
			return part.Shared(owner), nil
		}
		storeErr = cmp.Or(storeErr, err)
	}
	owner, lookupErr := e.lookUpKey(ctx, text)
	if owner != nil {
		return owner, nil
	}
	return nil, cmp.Or(storeErr, lookupErr)
}

// IsKey reports whether a text is a token or some client's API key. It may ask the lookup service.
func (e *Engine) IsKey(ctx context.Context, text string) bool {
	if e.rules.IsCredential(text) {
		return true
	}
	owner, _ := e.lookUpKey(ctx, text)
	return owner != nil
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
			return nil, nil // its count needs no store
		}
		if owner != nil && part.ValueOf(owner) == text && r.LimitFor(owner) == nil {
			return cmp.Or(e.findLimitedPeer(r, part, owner), owner), nil
		}
		return owner, err
	})
}

// findLimitedPeer returns the first known caller, by name, that shares the owner's group or
// claim and that r limits, or nil. Their key's counter is that of the limited ones.
func (e *Engine) findLimitedPeer(r *rule.Rule, part key.Part, owner *identity.Caller) *identity.Caller {
	var peers []*identity.Caller
	for caller := range e.rules.Identity.Known() {
		if part.IsSharedBy(owner, caller) && r.LimitFor(caller) != nil {
			peers = append(peers, caller)
		}
	}
	if len(peers) == 0 {
		return nil
	}
	return slices.MinFunc(peers, func(a, b *identity.Caller) int {
		return cmp.Or(strings.Compare(a.Client, b.Client), strings.Compare(a.User, b.User))
	})
}
