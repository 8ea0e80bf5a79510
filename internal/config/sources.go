package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
)

// Sources learn of callers at run time, and remember them. They outlive a reload
// that leaves their settings alone, so an outage during it loses nobody.
type Sources struct {
	Lookup *identity.Lookup
	Tokens *token.Verifier

	plans Plans // that both were made for
}

// For returns the sources that c needs, keeping those of s that still serve.
// New ones report to trouble, with one of a few fixed sentences and its cause.
func (s Sources) For(c *Config, trouble func(what string, cause error)) Sources {
	next := Sources{plans: c.Plans}
	samePlans := slices.Equal(s.plans, c.Plans)

	switch {
	case c.Lookup == nil:
	case s.Lookup != nil && samePlans && s.Lookup.Options() == *c.Lookup:
		next.Lookup = s.Lookup
	default:
		plans := watchedPlans(c.Plans, "The client lookup", trouble)
		next.Lookup = identity.NewLookup(*c.Lookup, plans, s.Lookup, func(err error) {
			trouble("The client lookup failed: known keys keep their last answer, and new ones get 503.", err)
		})
	}

	switch {
	case c.JWT == nil:
	case s.Tokens != nil && samePlans && reflect.DeepEqual(s.Tokens.Options(), *c.JWT):
		next.Tokens = s.Tokens
	default:
		next.Tokens = token.NewVerifier(*c.JWT, watchedPlans(c.Plans, "A token", trouble), s.Tokens, trouble)
	}
	return next
}

// watchedPlans reports it when source gives a plan that is nearly one of plans.
func watchedPlans(plans Plans, source string, trouble func(what string, cause error)) identity.Plans {
	what := source + " names a plan that looks misspelt, so the caller gets the default numbers."
	return identity.Plans{
		Has: plans.Has,
		OnUnknown: func(plan string) {
			if meant := plans.LikelyMeant(plan); meant != "" {
				trouble(what, fmt.Errorf("the config has no plan %q, but has %q", plan, meant))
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
