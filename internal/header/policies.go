package header

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// policyBudgets reads the RateLimit and RateLimit-Policy lists of drafts 8 to 12.
func (r *reader) policyBudgets() (budgets []Budget) {
	stateList, _ := httpsfv.UnmarshalList([]string{r.fields["ratelimit"]})
	policyList, _ := httpsfv.UnmarshalList([]string{r.fields["ratelimit-policy"]})
	policies := map[string]httpsfv.Member{}
	for _, policy := range policyList {
		policies[policyName(policy)] = policy
	}
	for _, state := range stateList {
		name := policyName(state)
		if b, ok := policyBudget(name, state, policies[name]); ok {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

// policyBudget combines a member of RateLimit with the member of RateLimit-Policy that
// has the same name, which may be nil. Where a parameter has two names, the first is
// that of draft 12, and the second that of draft 8.
func policyBudget(name string, state, policy httpsfv.Member) (Budget, bool) {
	remaining, found := parameter[int64](state, "a", "r")
	if !found || remaining < 0 || name == "" {
		return Budget{}, false
	}
	cost, _ := parameter[int64](state, "c")
	quota, _ := parameter[int64](policy, "q")
	window, _ := parameter[int64](policy, "w")
	b := Budget{
		Name:      name,
		Unit:      policyUnit(policy),
		Limit:     max(quota, 0),
		Window:    toDuration(float64(max(window, 0)), time.Second),
		Remaining: remaining,
		Cost:      max(cost, 0),
	}
	if seconds, found := parameter[int64](state, "w", "t"); found && seconds >= 0 {
		b.Reset = toDuration(float64(seconds), time.Second)
		b.HasReset = true
		b.ResetIsPartial = b.Exhausted()
	}
	if partitionKey, found := parameter[[]byte](state, "pk"); found {
		b.Name += ":" + base64.RawURLEncoding.EncodeToString(partitionKey)
	}
	return b, true
}

func policyUnit(policy httpsfv.Member) Unit {
	unit, _ := parameter[string](policy, "qu")
	switch unit {
	case ContentBytes:
		return UnitAmount
	case ConcurrentRequests:
		return UnitSlots
	default:
		return UnitRequests
	}
}

// parameter returns the first of the named parameters that member has with type T.
func parameter[T int64 | string | []byte](member httpsfv.Member, names ...string) (value T, found bool) {
	item, isItem := member.(httpsfv.Item)
	if !isItem {
		return value, false
	}
	for _, name := range names {
		untyped, _ := item.Params.Get(name)
		if typed, ok := untyped.(T); ok {
			return typed, true
		}
	}
	return value, false
}

// policyName returns the name of a list's member in lower case, or "" if it has none.
func policyName(member httpsfv.Member) string {
	item, _ := member.(httpsfv.Item)
	switch name := item.Value.(type) {
	case string:
		return strings.ToLower(name)
	case httpsfv.Token:
		return strings.ToLower(string(name))
	default:
		return ""
	}
}
