package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
)

// Sources identify callers at run time, and cache what they learn. A reload keeps
// those whose settings are unchanged, so cached callers still pass if the service
// behind a source is down just then.
type Sources struct {
	Lookup *identity.Lookup
	Tokens *token.Verifier

	onFailure func(what string, cause error)
	plans     Plans // the plans with which both were made
}

// For returns the sources that c needs, keeping those of s that still serve.
// New ones call onFailure with one of a few fixed sentences and its cause.
func (s Sources) For(c *Config, onFailure func(what string, cause error)) Sources {
	next := Sources{plans: c.Plans, onFailure: onFailure}
	samePlans := slices.Equal(s.plans, c.Plans)

	switch {
	case c.Lookup == nil:
	case s.Lookup != nil && samePlans && s.Lookup.Options() == *c.Lookup:
		next.Lookup = s.Lookup
	default:
		plans := plansWithTypoCheck(c.Plans, "The client lookup", onFailure)
		next.Lookup = identity.NewLookup(*c.Lookup, plans, s.Lookup, func(err error) {
			onFailure("The client lookup failed: known keys keep their last answer, and new ones get 503.", err)
		})
	}

	switch {
	case c.JWT == nil:
	case s.Tokens != nil && samePlans && reflect.DeepEqual(s.Tokens.Options(), *c.JWT):
		next.Tokens = s.Tokens
	default:
		next.Tokens = token.NewVerifier(*c.JWT, plansWithTypoCheck(c.Plans, "A token", onFailure), s.Tokens, onFailure)
	}
	return next
}

// plansWithTypoCheck returns plans that call onFailure when source gives a name
// that is nearly one of them.
func plansWithTypoCheck(plans Plans, source string, onFailure func(what string, cause error)) identity.Plans {
	what := source + " names a plan that looks misspelt, so the caller gets the default numbers."
	return identity.Plans{
		Has: plans.Has,
		OnUnknown: func(plan string) {
			if meant := plans.LikelyMeant(plan); meant != "" {
				onFailure(what, fmt.Errorf("the config has no plan %q, but has %q", plan, meant))
			}
		},
	}
}

// Close drops the sources' idle connections.
func (s Sources) Close() {
	if s.Lookup != nil {
		s.Lookup.Close()
	}
	if s.Tokens != nil {
		s.Tokens.Close()
	}
}
