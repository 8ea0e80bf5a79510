package config

import (
	"maps"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// checkCounters makes sure that rules which share a counter count alike.
func (rd *reader) checkCounters() {
	firstByCounter := map[string]*rule.Rule{}
	for _, r := range rd.Limits {
		first := firstByCounter[r.CounterName]
		if first == nil || r.CounterName == "" {
			firstByCounter[r.CounterName] = r
			continue
		}
		conflict := conflictingSettings(first, r)
		if conflict == "" {
			continue
		}
		s := rd.ruleSettings[r]
		blamed := s["counter"]
		if !blamed.present() {
			blamed = s["name"]
		}
		blamed.failf("%q and %q share the counter %q, so they need the same %s", first.Name, r.Name, r.CounterName, conflict)
	}
}

// conflictingSettings names what keeps two rules from sharing a counter, or returns "".
func conflictingSettings(a, b *rule.Rule) string {
	sameOnStoreError := a.Limit.Resolved().OnStoreError == b.Limit.Resolved().OnStoreError
	switch {
	case !slices.Equal(a.Key, b.Key):
		return "key"
	case a.Limit.Overage != b.Limit.Overage:
		return "overage"
	case a.Kind != b.Kind || a.Currency != b.Currency || !sameCounting(a.Limit, b.Limit):
		return string(a.Kind) + " and algorithm"
	case a.Limit.Scope != b.Limit.Scope || !sameOnStoreError:
		return "scope and on_store_error"
	case a.Calendar != b.Calendar:
		return "timezone and starts"
	case !maps.EqualFunc(a.ByPlan, b.ByPlan, sameCounting):
		return "plans"
	case !maps.EqualFunc(a.ByClient, b.ByClient, sameCounting):
		return "overrides under clients"
	default:
		return ""
	}
}

// sameCounting reports whether two limits can use one counter. Nil is unlimited.
func sameCounting(a, b *rule.Limit) bool {
	if a == nil || b == nil {
		return a == b
	}
	if a.Algorithm == noren.Concurrency {
		return true // a slot is a slot, however many of them a limit allows
	}
	if a.Rate != b.Rate || a.Per != b.Per || a.Overage != b.Overage || !samePeriod(a.Period, b.Period) {
		return false
	}
	algorithmA := a.Resolved().Algorithm
	algorithmB := b.Resolved().Algorithm
	bothBuckets := algorithmA.IsBucket() && algorithmB.IsBucket()
	return algorithmA == algorithmB || bothBuckets
}

func samePeriod(a, b *noren.Period) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}
