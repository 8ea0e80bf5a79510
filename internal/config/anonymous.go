package config

import (
	"errors"
	"reflect"
	"slices"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// checkAnonymousAccess makes sure that no route gives the operator's key to anonymous
// callers by mistake. A config that identifies nobody is plainly meant for everyone.
func (rd *reader) checkAnonymousAccess(forMiddleware bool) {
	mentionsCallers := rd.hasAPIKeys() || rd.JWT != nil
	mayBeMistake := mentionsCallers && !forMiddleware // the middleware sets no headers
	for _, route := range rd.Routes {
		s := rd.routeSettings[route]
		var allowed bool
		parseInto(&allowed, s["allow_anonymous"], parseBool)
		switch {
		case !route.SetsCredentials && s["allow_anonymous"].present():
			s["allow_anonymous"].failf("allow_anonymous has no effect on a route that sets no key; remove it")
		case !route.SetsCredentials || !mayBeMistake || allowed:
		case rd.rejectsAnonymous(route):
			rd.guardedRoutes = append(rd.guardedRoutes, route)
		default:
			s["set_headers"].failf("the route sets your key, and callers without a known key or token could use it; " +
				"give on_missing_key: reject to a limit by client or user that covers the whole route, or give the route allow_anonymous: true")
		}
	}
}

// MakeDryRun makes every limit a dry run, unless that would open a route's key to anonymous callers.
func (c *Config) MakeDryRun() error {
	c.DryRun = true
	for _, route := range c.guardedRoutes {
		if !c.rejectsAnonymous(route) {
			return errors.New("a dry run would let anonymous callers use the key that a route sets; give dry_run to single limits instead, or give the route allow_anonymous: true")
		}
	}
	return nil
}

func (c *Config) rejectsAnonymous(route *Route) bool {
	if len(route.Match) > 0 && !slices.ContainsFunc(route.Match, mayMatchAnonymous) {
		return true
	}
	return slices.ContainsFunc(c.Limits, func(r *rule.Rule) bool { return c.requiresCaller(r) && coversRoute(r, route) })
}

func mayMatchAnonymous(c match.Condition) bool {
	return len(c.Clients) == 0 && (len(c.Plans) == 0 || slices.Contains(c.Plans, identity.Anonymous))
}

// requiresCaller reports whether r answers 401 to an anonymous caller on a route that sets a key.
func (c *Config) requiresCaller(r *rule.Rule) bool {
	if r.OnMissingKey != rule.Reject {
		return false
	}
	countsByCaller := slices.ContainsFunc(r.Key, key.Part.FromCredentials)
	if !r.Cost.Tokens {
		return countsByCaller && c.isEnforced(r)
	}

	// A budget of tokens also requires a caller under a key such as ip or global, and even as a dry run.
	takesAnyValue := slices.ContainsFunc(r.Key, func(p key.Part) bool { return p.Optional() && p.BodyPath() == "" })
	hasEnforcedBudget := slices.ContainsFunc(c.Limits, func(other *rule.Rule) bool { return other.Cost.Tokens && c.isEnforced(other) })
	asksForCaller := countsByCaller || (!takesAnyValue && c.knowsCallers())
	return asksForCaller && (c.isEnforced(r) || !hasEnforcedBudget)
}

func (c *Config) isEnforced(r *rule.Rule) bool { return !r.DryRun && !c.DryRun }

// coversRoute reports whether r plainly matches all of a route's requests. An except is
// taken to be deliberate.
func coversRoute(r *rule.Rule, route *Route) bool {
	for _, c := range r.Match {
		if r.Cost.Tokens { // it asks for the caller before it reads the body
			c.Models = nil
			c.Body = nil
		}
		testsOnlyRoute := reflect.DeepEqual(c, match.Condition{Routes: c.Routes})
		if testsOnlyRoute && (len(c.Routes) == 0 || slices.Contains(c.Routes, route.Name)) {
			return true
		}
	}
	return len(r.Match) == 0 || shadows(r.Match, route.Match)
}
