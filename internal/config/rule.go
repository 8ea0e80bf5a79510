package config

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

func (rd *reader) readRules(v value) {
	items := v.items()
	if len(items) > MaxLimits {
		v.failf("there are %d limits; the most is %d", len(items), MaxLimits)
		return
	}
	if v.present() && isBlank(v.node) {
		v.failf("limits is empty; add some, or write limits: [] to run without")
		return
	}
	rd.ruleSettings = map[*rule.Rule]settings{}
	lineByName := map[string]int{}
	for _, item := range items {
		item.label = "a limit"
		r := rd.readRule(item)
		folded := strings.ToLower(r.Name) // as the RateLimit field compares them
		first, taken := lineByName[folded]
		if taken && folded != "" {
			rd.ruleSettings[r]["name"].failf("the limit on line %d is named %q too; rename one", first, r.Name)
			continue
		}
		lineByName[folded] = item.line
		rd.Limits = append(rd.Limits, r)
	}
}

func (rd *reader) readRule(v value) *rule.Rule {
	problemsBefore := len(v.Problems)
	s := v.settings(ruleSettings)
	// After an unknown setting, a missing one was probably misspelt, and so is already reported.
	if len(v.Problems) == problemsBefore {
		checkRequiredSettings(v, s)
	}

	r := rule.New("")
	rd.ruleSettings[r] = s
	if kinds := s.given(kindSettingNames...); len(kinds) > 0 {
		r.Kind = rule.Kind(kinds[0].label)
	}
	parseInto(&r.Name, s["name"], parseName)
	r.CounterName = r.Name
	parseInto(&r.CounterName, s["counter"], parseName)
	parseInto(&r.DryRun, s["dry_run"], parseBool)
	r.Match = rd.readConditions(s["match"], ruleConditionFields)
	r.Except = rd.readConditions(s["except"], ruleConditionFields)
	r.Calendar = readCalendar(s)
	rd.readKey(r, s["key"])
	r.Currency = currencyOf(s)
	rd.readCost(r, s)
	readOnMissingKey(r, s)
	readCountIf(r, s["count_if"])
	readRefusal(r, s)
	readHeaderNames(&r.HeaderNames, s["header_names"])

	var base rule.Limit
	parseInto(&base.CountRefused, s["count_refused"], parseBool)
	parseInto(&base.Ban, s["ban"], ParseDuration)
	rd.readScope(&base, s)
	r.Limit = rd.readLimit(s, r, base)
	r.ByPlan = map[string]*rule.Limit{}
	r.ByClient = map[string]*rule.Limit{}
	rd.readPlanLimits(r, s["plans"])

	checkSettingsHaveEffect(r, s)
	return r
}

func checkRequiredSettings(v value, s settings) {
	if len(s.given(kindSettingNames...)) == 0 {
		v.report(v.file, v.line, "the limit has no rate, quota, bandwidth or concurrency; add one, such as rate: 100/1m")
	}
	if !s["name"].present() {
		v.report(v.file, v.line, "the limit has no name; add one, such as name: per-ip")
	}
}

func checkSettingsHaveEffect(r *rule.Rule, s settings) {
	for _, setting := range s.given(settingsWithoutEffect(r.Kind)...) {
		setting.failf("%s has no effect on a %s limit; remove it", setting.label, r.Kind)
	}
	isLifetime := r.Limit.Period != nil && r.Limit.Period.IsLifetime()
	if isLifetime && len(r.ByPlan) == 0 { // a plan may have a period that does renew
		for _, setting := range s.given("timezone", "starts") {
			setting.failf("%s has no effect on a lifetime, which never renews; remove it", setting.label)
		}
	}
}

func settingsWithoutEffect(kind rule.Kind) []string {
	switch kind {
	case rule.Rate:
		return []string{"timezone", "starts"}
	case rule.Bandwidth:
		return []string{"cost", "count_refused"}
	case rule.Concurrency:
		return []string{"timezone", "starts", "count_if", "count_refused", "ban"}
	default:
		return nil
	}
}

func readCalendar(s settings) (c calendar.Calendar) {
	parseInto(&c.Zone, s["timezone"], calendar.ParseZone)
	parseInto(&c.Starts, s["starts"], calendar.ParseStart)
	return c
}

func readCountIf(r *rule.Rule, v value) {
	if !v.present() {
		return
	}
	s := v.settings(countIfSettings)
	r.CountIf = nonEmptyListOf(s["status"], match.ParseStatusRange)
	if !v.hasChildren() {
		v.failf("count_if needs statuses, such as {status: [401, 5xx]}")
	}
}

// readRefusal reads the status and the body with which the rule refuses.
func readRefusal(r *rule.Rule, s settings) {
	if r.Kind == rule.Concurrency && r.Key.Has(key.Global) {
		// The server is full, which is not this caller's doing.
		r.Status = http.StatusServiceUnavailable
	}
	parseInto(&r.Status, s["status"], intBetween(400, 599))
	parseInto(&r.Body, s["body"], parseText)
}

func readHeaderNames(names *rule.HeaderNames, v value) {
	s := v.settings(headerNameSettings)
	names.Limit = readUnreservedHeaderName(s["limit"])
	names.Remaining = readUnreservedHeaderName(s["remaining"])
	names.RetryAfter = readUnreservedHeaderName(s["retry_after"])
}

func readUnreservedHeaderName(v value) (name string) {
	parseInto(&name, v, parseHeaderName)
	if reservedHeader.MatchString(name) {
		v.reject("the gateway sets this header itself")
	}
	return name
}

var reservedHeader = regexp.MustCompile(`^((X-)?Ratelimit(-(Limit|Remaining|Reset|Policy))?|Retry-After|Content-.*|Connection|Transfer-Encoding|Date)$`)
