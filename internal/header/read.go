package header

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// The bounds of what one response can make a caller remember.
const (
	maxBudgets    = 16
	maxBudgetName = 128
)

// Read understands every dialect that it knows, and skips what is malformed.
// Timestamps are measured against the response's Date, or else against now. A
// response from a cache gives no budgets, since its figures are out of date.
func Read(h http.Header, now time.Time) Advice {
	fields := limitFields(h)
	if fields == nil {
		return Advice{}
	}
	r := reader{fields: fields, now: now}
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		r.now = date
	}

	advice := Advice{
		NoRetry: strings.EqualFold(fields["x-should-retry"], "false"),
		Global:  strings.EqualFold(fields["x-ratelimit-global"], "true") || fields["x-ratelimit-scope"] == "global",
	}
	advice.RetryAfter, advice.HasRetryAfter = r.retryAfter()
	if !FromCache(h) {
		advice.Budgets = r.budgets()
	}
	return advice
}

// FromCache reports whether a response is a stored copy.
func FromCache(h http.Header) bool {
	age, _ := parseNumber(h.Get("Age"))
	return age > 0 || h.Get("X-From-Cache") != ""
}

// limitFields returns the fields that may be about limits, by their names in lower
// case and with their lines joined. It returns nil if there are none.
func limitFields(h http.Header) map[string]string {
	var names []string
	for name := range h {
		if mentionsLimitOrRetry(name) && !isBeta(name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	slices.Sort(names)
	fields := make(map[string]string, len(names))
	for _, name := range names {
		lower := strings.ToLower(name)
		joined := fields[lower] + "," + strings.Join(h[name], ",")
		fields[lower] = strings.Trim(joined, ", \t")
	}
	return fields
}

// mentionsLimitOrRetry looks for either word in any letter case. It allocates
// nothing, since it runs on every field of every response.
func mentionsLimitOrRetry(name string) bool {
	const wordLength = len("limit") // and that of "retry"
	const lowerCaseBit = 0x20
	for i := 0; i+wordLength <= len(name); i++ {
		initial := name[i] | lowerCaseBit
		if initial != 'l' && initial != 'r' {
			continue
		}
		word := name[i : i+wordLength]
		if strings.EqualFold(word, "limit") || strings.EqualFold(word, "retry") {
			return true
		}
	}
	return false
}

// isBeta reports whether a field describes a limit that is not yet enforced, as
// Atlassian's Beta-RateLimit, Beta-Retry-After and X-Beta-RateLimit-* do.
func isBeta(name string) bool {
	words := strings.Split(strings.ToLower(name), "-")
	return slices.Contains(words, "beta")
}

// A reader reads the fields of one response.
type reader struct {
	fields map[string]string // from limitFields
	now    time.Time         // by the server's clock, if it sent a Date
}

// retryAfterFields are in order of preference.
var retryAfterFields = []struct {
	name string
	unit time.Duration
}{
	{name: "retry-after-ms", unit: time.Millisecond},
	{name: "x-ms-retry-after-ms", unit: time.Millisecond},
	{name: "retry-after", unit: time.Second},
}

func (r *reader) retryAfter() (wait time.Duration, found bool) {
	for _, field := range retryAfterFields {
		text := r.fields[field.name]
		if at, ok := parseDate(text); ok {
			return r.until(at), true
		}
		if wait, ok := longestDelay(text, field.unit); ok {
			return wait, true
		}
	}
	return 0, false
}

// longestDelay reads a list of numbers, and takes the largest so as never to be early.
func longestDelay(list string, unit time.Duration) (longest time.Duration, ok bool) {
	for value := range strings.SplitSeq(list, ",") {
		n, ok := parseNumber(value)
		if !ok {
			return 0, false
		}
		longest = max(longest, toDuration(n, unit))
	}
	return longest, true
}

func (r *reader) until(at time.Time) time.Duration {
	wait := max(0, at.Sub(r.now))
	return min(wait, longestWait)
}

func (r *reader) budgets() []Budget {
	policies := r.policyBudgets()
	// Fields such as X-RateLimit-Remaining beside a RateLimit list repeat one of its
	// policies, unless they are stricter than all of them.
	repeatsPolicy := func(b Budget) bool {
		asStrict := func(policy Budget) bool { return policy.Remaining <= b.Remaining }
		return b.Name == "" && slices.ContainsFunc(policies, asStrict)
	}
	others := slices.DeleteFunc(r.vendorBudgets(), repeatsPolicy)

	all := slices.Concat(policies, others)
	all = all[:min(len(all), maxBudgets)]
	for i, b := range all {
		name := b.Name[:min(len(b.Name), maxBudgetName)]
		all[i].Name = strings.Clone(name) // a substring would keep the whole field in memory
	}
	return all
}
