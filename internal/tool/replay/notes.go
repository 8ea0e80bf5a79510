package replay

import (
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// notes are sentences that say where a report may differ from a gateway.
type notes []string

func (n *notes) addIf(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, english.Sprintf(format, args...))
	}
}

func requestCount(n int64) string { return config.Plural(n, "request") }

// generalNotes returns the notes that are not about a particular rule.
func (s *statistics) generalNotes(evictions int64) (n notes) {
	t := &s.log
	n = append(n, s.proxies.untrustedNotes(t.requests, "trusted_proxies")...)
	n = append(n, s.proxies.unnamedNotes()...)
	n.addIf(t.malformed > 0, "Of the refused, %d would get 400 for a malformed or ambiguous request, whatever the limits.", t.malformed)
	n.addIf(t.blocked > 0, "Of the refused, %d met a block in the gateway, whatever the limits.", t.blocked)
	n.addIf(t.shed > 0, "Of those that pass, the gateway shed %d for lack of capacity. "+
		"A replay cannot know the backend's capacity, so they reach no upstream and spend nothing.", t.shed)
	n.addIf(evictions > 0, "store.max_memory was full, and %d counters started afresh, as they would in the gateway.", evictions)
	return n
}

// ruleNotes say how far the log falls short of what a rule needs.
func (s *statistics) ruleNotes(stats *ruleStatistics) notes {
	return slices.Concat(s.log.keyNotes(stats), s.callerNotes(stats.rule), s.log.conditionNotes(stats.rule), s.log.outcomeNotes(stats))
}

func (t *logTraits) keyNotes(stats *ruleStatistics) (n notes) {
	r, noKey := stats.rule, stats.gaps.noKey
	// In noren's own log, a key that some requests have was really missing from the others.
	// But a body was read only for the limits of that time.
	mayBeUnlogged := t.otherFormat || noKey == stats.requests || r.Key.Has(key.Body) || r.Key.Has(key.Model)
	n.addIf(noKey > 0 && mayBeUnlogged, "Its key (%s) is not in the log for %d of %d requests, which were %s.",
		r.Key, noKey, stats.requests, t.missingKeyOutcome(r))
	n.addIf(stats.gaps.tooManyKeys, "There were over %d keys, so only the first are counted as keys.", maxKeys)
	return n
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

func (s *statistics) callerNotes(r *rule.Rule) (n notes) {
	t := &s.log
	usesPlans := !r.IgnoresIdentity()
	if !usesPlans && !slices.ContainsFunc(r.Key, key.Part.FromCredentials) {
		return nil
	}
	n.addIf(usesPlans && !t.hasCaller, "The log names no client or user, so everyone had the plan anonymous.")
	for _, field := range keyFieldsOf(s.config) {
		n.addIf(t.withoutAPIKey > 0 && !t.hasKeyField[field],
			"The log has no API key from %s, so %s had no client. A gateway logs only the keys that it looks for.", field, requestCount(t.withoutAPIKey))
	}
	n.addIf(t.lookedUp > 0, "%s had a client from the lookup. Its plan is as logged, but the log lacks any limits or calendar of its own.", requestCount(t.lookedUp))
	n.addIf(t.notLookedUp > 0, "%s had an unknown key, and a replay asks no lookup about it.", requestCount(t.notLookedUp))
	n.addIf(s.config.JWT != nil && !t.otherFormat && !t.hasTokenHolder, "The log has no holder of a JWT, and a replay checks no token.")
	return n
}

func (t *logTraits) conditionNotes(r *rule.Rule) (n notes) {
	conditions := conditionsOf(r, t.rules)
	var usesHost, usesMethod, usesNetwork, usesModel, usesBody bool
	for _, c := range conditions {
		usesHost = usesHost || len(c.Hosts) > 0
		usesMethod = usesMethod || len(c.Methods) > 0
		usesNetwork = usesNetwork || len(c.Networks) > 0
		usesModel = usesModel || len(c.Models) > 0
		usesBody = usesBody || len(c.Body) > 0
	}
	for _, name := range headersOf(conditions) {
		n.addIf(!t.hasHeader[name], "The header %s of its conditions is not in the log.", name)
	}
	n.addIf(!t.hasHost && (usesHost || r.Key.Has(key.Host)), "The host is not in the log.")
	n.addIf(t.lacksMethods && (usesMethod || r.Key.Has(key.Method)), "Requests whose method is not in the log were taken for GET.")
	n.addIf(t.namedCallers > 0 && usesNetwork, "The log has a host name for the caller of %s, which no condition on addresses can match.", requestCount(t.namedCallers))
	n.addIf(!t.hasModel && usesModel, "The model of its conditions is not in the log.")
	n.addIf(usesBody, "The log has no bodies, so its conditions on them held for no request.")
	return n
}

// conditionsOf returns r's conditions, and those of the routes if r depends on them.
func conditionsOf(r *rule.Rule, rules *rule.Set) match.Conditions {
	conditions := slices.Concat(r.Match, r.Except)
	namesRoute := slices.ContainsFunc(conditions, func(c match.Condition) bool { return len(c.Routes) > 0 })
	if namesRoute || r.Key.UsesRoute() {
		for _, route := range rules.Routes {
			conditions = append(conditions, route.Match...)
		}
	}
	return conditions
}

func headersOf(conditions match.Conditions) (names []string) {
	for _, condition := range conditions {
		for _, header := range condition.Headers {
			names = append(names, header.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *logTraits) outcomeNotes(stats *ruleStatistics) (n notes) {
	r, gaps := stats.rule, &stats.gaps
	isConcurrency := r.Kind == rule.Concurrency
	isCoarse := 2*t.wholeSeconds > t.requests // a finer time is a whole second now and then
	n.addIf(isCoarse && needsFineTimes(r.Resolve(r.Limit)),
		"The log's times are whole seconds, which is too coarse for this limit: the requests of a second seem to arrive at once.")
	n.addIf(isConcurrency && t.lacksDurations, "The log has no durations, so no requests seem to overlap.")
	n.addIf(isConcurrency && t.hasDelays, "The durations of delayed requests include their waits under the config that wrote the log.")
	n.addIf(len(r.CountIf) > 0 && t.lacksStatuses, "Requests whose status is not in the log were counted.")

	switch {
	case r.Kind == rule.Bandwidth:
		n.addIf(t.otherFormat, "Only the bytes that the log has are counted.")
		n.addIf(gaps.noCost > 0, "The log lacks the size of the upload or the socket for %d of %d requests.", gaps.noCost, stats.requests)
	case r.Cost.Tokens:
		n.addIf(gaps.noCost > 0, "The log has no tokens for %d of %d calls. Those that it has no cost for either counted as next to nothing.", gaps.noCost, stats.requests)
	default:
		n.addIf(gaps.noCost > 0, "The log has no cost for %d of %d requests, so each of them cost the estimate.", gaps.noCost, stats.requests)
	}
	n.addIf(gaps.noResponse > 0, "The log has no response for %s that the gateway refused and that would now pass. %s",
		requestCount(gaps.noResponse), assumptionAbout(r))
	n.addIf(gaps.busy > 0, "Of the refused, %d met only the reservations of requests in progress. The gateway would let them wait for those.", gaps.busy)
	return n
}

// assumptionAbout says what a rule makes of a request without a response.
func assumptionAbout(r *rule.Rule) string {
	switch {
	case r.Kind == rule.Concurrency:
		return "Each is taken to end at once."
	case r.MeasuresResponse():
		return "Each is taken to get a 200, and to cost the average."
	default:
		return "Each is taken to get a 200."
	}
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
