package config

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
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
	r.limitSettings = map[*rule.Rule]settings{}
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

func (r *reader) readLimit(v value) *rule.Rule {
	before := len(v.Problems)
	s := v.settings(append([]string{"name", "key", "match", "except", "plans", "timezone", "starts", "cost", "count_if",
		"count_refused", "ban", "on_missing_key", "counter", "status", "body", "header_names", "dry_run", "scope", "on_store_error"}, numberSettings...)...)
	wellFormed := len(v.Problems) == before // or else what is missing was probably misspelt
	limit := rule.New("")
	r.limitSettings[limit] = s

	amounts := s.given(kinds...)
	if len(amounts) > 0 {
		limit.Kind = rule.Kind(amounts[0].label)
	} else if wellFormed {
		v.report(v.file, v.line, "the limit has no rate, quota, bandwidth or concurrency; add one, such as rate: 100/1m")
	}
	if wellFormed && !s["name"].present() {
		v.report(v.file, v.line, "the limit has no name; add one, such as name: per-ip")
	}

	set(&limit.Name, s["name"], parseName)
	limit.Counter = limit.Name
	set(&limit.Counter, s["counter"], parseName)
	set(&limit.DryRun, s["dry_run"], parseBool)
	limit.Match = r.readConditions(s["match"], true)
	limit.Except = r.readConditions(s["except"], true)
	limit.Calendar = readCalendar(s)
	r.readKey(limit, s)
	readCost(limit, s)
	readAnswer(limit, s)

	var base noren.Limit
	set(&base.CountRefused, s["count_refused"], parseBool)
	set(&base.Ban, s["ban"], ParseDuration)
	r.readSharing(&base, s)
	limit.Limit = readNumbers(s, limit.Kind, base)
	limit.ByPlan, limit.ByClient = map[string]*noren.Limit{}, map[string]*noren.Limit{}
	r.readPlanNumbers(limit, s["plans"])

	for _, idle := range s.given(map[rule.Kind][]string{
		rule.Rate:        {"timezone", "starts"},
		rule.Bandwidth:   {"cost", "count_refused"},
		rule.Concurrency: {"timezone", "starts", "count_if", "count_refused", "ban"},
	}[limit.Kind]...) {
		idle.failf("%s has no effect on a %s limit; remove it", idle.label, limit.Kind)
	}
	if period := limit.Limit.Period; period != nil && period.IsLifetime() && len(limit.ByPlan) == 0 {
		for _, idle := range s.given("timezone", "starts") {
			idle.failf("%s has no effect on a lifetime, which never renews; remove it", idle.label)
		}
	}
	return limit
}

func readCalendar(s settings) (c calendar.Calendar) {
	set(&c.Zone, s["timezone"], calendar.ParseZone)
	set(&c.Starts, s["starts"], calendar.ParseStart)
	return c
}

func readCost(limit *rule.Rule, s settings) {
	amount := between[int64](1, noren.MaxAmount)
	if v := s["cost"]; !v.present() || v.isText() {
		set(&limit.Cost.Amount, v, amount)
	} else {
		from := v.settings("header", "json", "estimate")
		set(&limit.Cost.Amount, from["estimate"], amount)
		set(&limit.Cost.Header, from["header"], parseHeaderName)
		limit.Cost.Paths = someOf(from["json"], meter.ParsePath)
		if len(from.given("header", "json")) != 1 {
			v.failf("cost is a number, or has exactly one of header: NAME and json: PATH")
		} else if limit.Kind == rule.Concurrency {
			v.failf("a concurrency limit needs its cost before the response; write a number")
		}
	}
	if v := s["count_if"]; v.present() {
		status := v.settings("status")["status"]
		if limit.CountIf = someOf(status, match.ParseStatusRange); len(v.node.Content) == 0 {
			v.failf("count_if needs statuses, such as {status: [401, 5xx]}")
		}
	}
}

func readAnswer(limit *rule.Rule, s settings) {
	if limit.Kind == rule.Concurrency && limit.Key.Has(key.Global) {
		limit.Status = http.StatusServiceUnavailable // the server's trouble, not the caller's
	}
	set(&limit.Status, s["status"], between(400, 599))
	set(&limit.Body, s["body"], parseText)

	names := s["header_names"].settings("limit", "remaining", "retry_after")
	for setting, to := range map[string]*string{
		"limit": &limit.HeaderNames.Limit, "remaining": &limit.HeaderNames.Remaining, "retry_after": &limit.HeaderNames.RetryAfter,
	} {
		if set(to, names[setting], parseHeaderName) && reservedHeader.MatchString(*to) {
			names[setting].reject("the gateway sets this header itself")
		}
	}
}

var reservedHeader = regexp.MustCompile(`^((X-)?Ratelimit(-(Limit|Remaining|Reset|Policy))?|Retry-After|Content-.*|Connection|Transfer-Encoding|Date)$`)

func (r *reader) readKey(limit *rule.Rule, s settings) {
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

	choices := map[string]rule.OnMissingKey{"ip": rule.CountByAddress, "reject": rule.Reject, "skip": rule.Skip}
	v := s["on_missing_key"]
	if set(&limit.OnMissingKey, v, oneOf(choices)) && len(limit.Key) >= max(1, len(s["key"].items())) &&
		!slices.ContainsFunc(limit.Key, key.Part.Optional) {
		v.failf("on_missing_key has no effect, because every request has the key %s; remove it", limit.Key)
	}
}

func (r *reader) parseKeyPart(text string, limit *rule.Rule) (key.Part, error) {
	part, err := key.ParsePart(text)
	switch {
	case err != nil:
	case part.FromToken() && r.JWT == nil:
		err = errors.New("it comes from a verified token; add jwt")
	case part.Kind == key.Claim && !slices.Contains(r.JWT.Claims, part.Name):
		r.JWT.Claims = append(r.JWT.Claims, part.Name)
	case part.FromCredentials() && !part.FromToken() && !r.knowsKeys():
		err = errors.New("no API key is known; add clients or client_lookup, or count by any value of a header with header:NAME")
	case part.Kind == key.Route && len(r.routeNames) == 0:
		err = errors.New("there is no route with a name")
	case part.Kind == key.Param && !limit.Match.HasParam(part.Name) &&
		!slices.ContainsFunc(r.Routes, func(route *Route) bool { return route.Match.HasParam(part.Name) }):
		err = errors.New(`no path captures it; add one such as match: {path: "/orders/{id}"}`)
	}
	return part, err
}
