package config

import (
	"maps"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// checkCounters makes sure that limits which share a counter read it alike.
func (r *reader) checkCounters() {
	first := map[string]*rule.Rule{}
	for _, limit := range r.Limits {
		other := first[limit.Counter]
		if other == nil || limit.Counter == "" {
			first[limit.Counter] = limit
			continue
		}
		var differs string
		switch {
		case !slices.Equal(limit.Key, other.Key):
			differs = "key"
		case limit.Kind != other.Kind || !countAlike(limit.Limit, other.Limit):
			differs = string(other.Kind) + " and algorithm"
		case limit.Limit.Scope != other.Limit.Scope || limit.Limit.Resolved().OnStoreError != other.Limit.Resolved().OnStoreError:
			differs = "scope and on_store_error"
		case limit.Calendar != other.Calendar:
			differs = "timezone and starts"
		case !maps.EqualFunc(limit.ByPlan, other.ByPlan, countAlike):
			differs = "plans"
		case !maps.EqualFunc(limit.ByClient, other.ByClient, countAlike):
			differs = "overrides under clients"
		default:
			continue
		}
		s := r.limitSettings[limit]
		at := s["counter"]
		if !at.present() {
			at = s["name"]
		}
		at.failf("%q and %q share the counter %q, so they need the same %s", other.Name, limit.Name, limit.Counter, differs)
	}
}

func countAlike(a, b *noren.Limit) bool {
	if a == nil || b == nil {
		return a == b
	}
	first, second := a.Resolved().Algorithm, b.Resolved().Algorithm
	return a.Rate == b.Rate && a.Per == b.Per && (a.Period == b.Period || a.Period != nil && b.Period != nil && *a.Period == *b.Period) &&
		(first == second || first.IsBucket() && second.IsBucket())
}
