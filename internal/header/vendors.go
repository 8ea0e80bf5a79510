package header

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
)

// clockPeriods are Kong's windows, which follow the clock.
var clockPeriods = map[string]*noren.Period{
	"second": {Every: time.Second},
	"minute": {Every: time.Minute},
	"hour":   {Every: time.Hour},
	"day":    {Days: 1},
	"month":  {Months: 1},
	"year":   {Months: 12},
}

// vendorBudgets reads the drafts before 8, and the APIs' own dialects.
func (r *reader) vendorBudgets() (budgets []Budget) {
	groups := groupFields(r.fields)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		remaining := parseItems(group.remaining)
		if len(remaining) == 0 {
			continue
		}
		b := Budget{Name: name, Remaining: toCount(smallest(remaining))}
		r.setLimit(&b, group.limits)
		for _, text := range group.resets {
			r.setReset(&b, text)
		}
		r.applyVendorRules(&b, group)
		budgets = append(budgets, b)
	}
	if b, ok := r.shopifyBudget(); ok {
		budgets = append(budgets, b)
	}
	return budgets
}

// applyVendorRules adds what a vendor documents about a budget but does not send.
func (r *reader) applyVendorRules(b *Budget, group *fieldGroup) {
	period := clockPeriods[b.Name]
	resource := r.fields["x-ratelimit-resource"]
	bucket := r.fields["x-ratelimit-bucket"]
	switch {
	case period != nil && !b.HasReset: // Kong
		start, end := period.Bounds(r.now)
		b.Window = end.Sub(start)
		r.setResetAt(b, end)
	case b.Name == "requests": // OpenAI and Anthropic
		b.RefillsEvenly = b.HasReset
	case strings.HasSuffix(b.Name, "tokens"): // OpenAI and Anthropic
		b.RefillsEvenly = b.HasReset
		b.Unit = UnitAmount
	case b.Name == "" && resource != "": // GitHub
		b.Name = resource
		b.Scope = ScopeResource
	case b.Name == "" && bucket != "": // Discord
		b.Name = bucket
		b.Scope = ScopeChannel
	case group.perEndpoint:
		b.Scope = ScopeEndpoint
	}
}

// setLimit reads a list such as "10, 10;w=1, 500;w=60". The items without a window are
// the limit in force. The others are policies, and the one that matches gives the window.
func (r *reader) setLimit(b *Budget, text string) {
	limits := parseItems(text)
	if len(limits) == 0 {
		return
	}
	inForce := slices.DeleteFunc(slices.Clone(limits), item.hasWindow)
	if len(inForce) > 0 {
		b.Limit = toCount(smallest(inForce))
	} else {
		b.Limit = toCount(limits[0].value)
	}
	policies := slices.Concat(limits, parseItems(r.fields["ratelimit-policy"]))
	for _, policy := range policies {
		if policy.hasWindow() && toCount(policy.value) == b.Limit {
			b.Window = policy.window
			return
		}
	}
}

// setReset reads a delay or a timestamp. A delay is the more exact, so it replaces
// an earlier reset, while a timestamp does not.
func (r *reader) setReset(b *Budget, text string) {
	if delay, ok := parseDelay(text); ok {
		b.Reset = delay
		b.HasReset = true
		b.ResetIsTimestamp = false
		return
	}
	if at, ok := parseTimestamp(text); ok && !b.HasReset {
		r.setResetAt(b, at)
	}
}

func (r *reader) setResetAt(b *Budget, at time.Time) {
	b.Reset = r.until(at)
	b.HasReset = true
	b.ResetIsTimestamp = true
}

// shopifyBudget reads "32/40", which says how much of a leaky bucket is used.
func (r *reader) shopifyBudget() (Budget, bool) {
	const timeToDrain = 20 * time.Second // for a full bucket
	usedText, sizeText, _ := strings.Cut(r.fields["x-shopify-shop-api-call-limit"], "/")
	used, ok := parseNumber(usedText)
	size, _ := parseNumber(sizeText)
	if !ok || size < 1 || size > maxCount {
		return Budget{}, false
	}
	used = min(used, size)
	return Budget{
		Limit:         toCount(size),
		Remaining:     toCount(size - used),
		Reset:         toDuration(used/size, timeToDrain),
		HasReset:      true,
		RefillsEvenly: true,
	}, true
}
