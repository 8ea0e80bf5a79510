package replay

import (
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// notes say how far the log falls short of what the rule needs.
func (t *logTraits) notes(r *rule.Rule, stats *ruleStatistics) (notes []string) {
	// In noren's own log, a key that some requests have was really missing from the others.
	keyNotLogged := t.otherFormat || stats.missingKey == stats.requests
	if stats.missingKey > 0 && keyNotLogged {
		notes = append(notes, english.Sprintf("Its key (%s) is not in the log for %d of %d requests, which were %s.",
			r.Key, stats.missingKey, stats.requests, t.missingKeyOutcome(r)))
	}
	for _, name := range conditionHeaders(r) {
		if !t.hasHeader[name] {
			notes = append(notes, "The header "+name+" of its conditions is not in the log.")
		}
	}
	if !t.hasHost && usesHost(r) {
		notes = append(notes, "The host is not in the log.")
	}
	usesCaller := len(r.ByPlan) > 0 || r.Match.NeedIdentity() || r.Except.NeedIdentity()
	if !t.hasCaller && usesCaller {
		notes = append(notes, "The log names no client or user, so everyone had the plan anonymous.")
	}
	if t.wholeSeconds && needsFineTimes(r.Resolve(r.Limit)) {
		notes = append(notes, "The log's times are whole seconds, which is too coarse for this limit: the requests of a second seem to arrive at once.")
	}
	if t.lacksDurations && r.Kind == rule.Concurrency {
		notes = append(notes, "The log has no durations, so no requests seem to overlap.")
	}
	if slices.ContainsFunc(slices.Concat(r.Match, r.Except), func(c match.Condition) bool { return len(c.Body) > 0 }) {
		notes = append(notes, "The log has no bodies, so its conditions on them held for no request.")
	}
	if stats.missingTokens > 0 {
		notes = append(notes, english.Sprintf("The log has no tokens for %d of %d calls, as for those that were refused. They counted as next to nothing.",
			stats.missingTokens, stats.requests))
	}
	if t.otherFormat && r.Cost.FromResponse() && !r.Cost.Tokens {
		notes = append(notes, "The log has no costs, so each request cost the estimate.")
	}
	if t.otherFormat && r.Kind == rule.Bandwidth {
		notes = append(notes, "Only the bytes that the log has are counted.")
	}
	if stats.tooManyKeys {
		notes = append(notes, english.Sprintf("There were over %d keys, so only the first are counted as keys.", maxKeys))
	}
	return notes
}

// missingKeyOutcome says what the replay did with the requests that lacked r's key.
func (t *logTraits) missingKeyOutcome(r *rule.Rule) string {
	switch {
	case r.OnMissingKey == rule.Skip:
		return "not counted"
	case r.OnMissingKey == rule.Reject && !t.otherFormat:
		return "refused"
	default:
		return "counted by address"
	}
}

func conditionHeaders(r *rule.Rule) (names []string) {
	for _, condition := range slices.Concat(r.Match, r.Except) {
		for _, header := range condition.Headers {
			names = append(names, header.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func usesHost(r *rule.Rule) bool {
	for _, condition := range slices.Concat(r.Match, r.Except) {
		if len(condition.Hosts) > 0 {
			return true
		}
	}
	return r.Key.Has(key.Host)
}

// needsFineTimes reports whether rounding times to a second changes much of what
// the limit decides.
func needsFineTimes(limit noren.Limit) bool {
	switch limit.Algorithm {
	case noren.SlidingWindow:
		return limit.Per < 10*time.Second
	case noren.FixedWindow:
		return limit.Per%time.Second != 0
	case noren.TokenBucket, noren.LeakyBucket:
		refillInTenSeconds := 10 * float64(limit.Rate) / limit.Per.Seconds()
		return float64(limit.Burst) < refillInTenSeconds
	default:
		return limit.Algorithm == noren.Concurrency
	}
}
