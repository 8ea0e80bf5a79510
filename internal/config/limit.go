package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/key"
)

func (r *reader) readLimits(v value) {
	items := v.items()
	if len(items) > maxLimits {
		v.failf("there are %d limits; the most is %d", len(items), maxLimits)
		return
	}
	if v.present() && isBlank(v.node) {
		v.failf("limits is empty; add some, or write limits: [] to run without")
		return
	}
	r.limitSettings = map[*Limit]settings{}
	lines := map[string]int{}
	for _, item := range items {
		item.label = "a limit"
		limit := r.readLimit(item)
		folded := strings.ToLower(limit.Name) // as the RateLimit field compares them
		if first, taken := lines[folded]; taken && folded != "" {
			r.limitSettings[limit]["name"].failf("the limit on line %d is named %q too; rename one", first, limit.Name)
			continue
		}
		lines[folded] = item.line
		r.Limits = append(r.Limits, limit)
	}
}

func (r *reader) readLimit(v value) *Limit {
	before := len(v.Problems)
	s := v.settings(append([]string{"name", "key", "match", "except", "plans", "cost", "count_refused",
		"on_missing_key", "counter", "status", "body", "dry_run"}, numberSettings...)...)
	wellFormed := len(v.Problems) == before // or else what is missing was probably misspelt
	limit := defaultLimit()
	r.limitSettings[limit] = s

	set(&limit.Name, s["name"], parseName)
	limit.Counter = limit.Name
	set(&limit.Counter, s["counter"], parseName)
	set(&limit.Cost, s["cost"], between[int64](1, noren.MaxAmount))
	set(&limit.Status, s["status"], between(400, 599))
	set(&limit.Body, s["body"], parseText)
	set(&limit.DryRun, s["dry_run"], parseBool)
	limit.Match = r.readConditions(s["match"], true)
	limit.Except = r.readConditions(s["except"], true)
	r.readKey(limit, s)

	var base noren.Limit
	set(&base.CountRefused, s["count_refused"], parseBool)
	limit.Numbers = readNumbers(s, base)
	limit.ByPlan, limit.ByClient = map[string]*noren.Limit{}, map[string]*noren.Limit{}
	for _, entry := range s["plans"].entries(strings.ToLower) {
		plan, err := r.parsePlanName(entry.label)
		if err != nil {
			entry.failf("plan %q: %v", entry.label, err)
		}
		limit.ByPlan[plan] = readOtherNumbers(entry, limit.Numbers)
	}

	if wellFormed && !s["name"].present() {
		v.report(v.file, v.line, "the limit has no name; add one, such as name: per-ip")
	}
	if wellFormed && !s["rate"].present() {
		v.report(v.file, v.line, "the limit has no rate; add one, such as rate: 100/1m")
	}
	return limit
}

func (r *reader) readKey(limit *Limit, s settings) {
	if v := s["key"]; v.present() {
		for _, item := range v.items() {
			if !item.isText() {
				item.failf("key: write header:NAME, without a space after the colon")
			}
		}
		limit.Key = someOf(v, func(text string) (key.Part, error) { return r.parseKeyPart(text, limit) })
		distinct := map[key.Part]bool{}
		for _, part := range limit.Key {
			distinct[part] = true
		}
		if len(distinct) < len(limit.Key) || len(limit.Key) > 1 && limit.Key.Has(key.Global) {
			v.failf("key: a part that is repeated, or global beside another, has no effect; remove it")
		}
	}

	choices := map[string]string{MissingByAddress: MissingByAddress, MissingReject: MissingReject, MissingSkip: MissingSkip}
	v := s["on_missing_key"]
	if set(&limit.OnMissingKey, v, oneOf(choices)) && len(limit.Key) >= max(1, len(s["key"].items())) &&
		!slices.ContainsFunc(limit.Key, key.Part.Optional) {
		v.failf("on_missing_key has no effect, because every request has the key %s; remove it", limit.Key)
	}
}

func (r *reader) parseKeyPart(text string, limit *Limit) (key.Part, error) {
	part, err := key.ParsePart(text)
	switch {
	case err != nil:
	case part.FromCredentials() && !r.knowsKeys():
		err = errors.New("no API key is known; add clients, or count by any value of a header with header:NAME")
	case part.Kind == key.Route && len(r.routeNames) == 0:
		err = errors.New("there is no route with a name")
	case part.Kind == key.Param && !limit.Match.HasParam(part.Name) &&
		!slices.ContainsFunc(r.Routes, func(route *Route) bool { return route.Match.HasParam(part.Name) }):
		err = errors.New(`no path captures it; add one such as match: {path: "/orders/{id}"}`)
	}
	return part, err
}

// checkCounters makes sure that limits which share a counter read it alike.
func (r *reader) checkCounters() {
	first := map[string]*Limit{}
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
		case !countAlike(limit.Numbers, other.Numbers):
			differs = "rate and algorithm"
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
	kind := func(l *noren.Limit) noren.Algorithm { return min(l.Resolved().Algorithm, noren.TokenBucket) }
	return a.Rate == b.Rate && a.Per == b.Per && kind(a) == kind(b)
}
