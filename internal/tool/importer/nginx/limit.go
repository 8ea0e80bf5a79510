package nginx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// A rule is a limit_req or limit_conn with the settings that it inherits. Locations
// whose rules are equal share one limit.
type rule struct {
	refusal
	zone        *zone
	serverName  string // set only if the zone's key includes it
	burst       int
	queue       int
	concurrency int
	dryRun      bool
}

// closedZone is the zone of the limits that stand for locations which nginx closes to
// everyone. Without such a limit, noren would forward those requests.
var closedZone = &zone{zoneName: "closed", unit: "s", key: &zoneKey{}}

// A limit is one entry of the config's limits.
type limit struct {
	rule
	sources   []*directive
	routes    []*route // those that it applies to
	selection importer.Selection
	name      string
	counter   string // empty unless the limit shares its count with another
	line      int    // where it starts in the config
}

func (t *translator) addLimits() {
	var all []*limit
	byRule := map[rule]*limit{}
	for _, r := range t.routes {
		for _, applied := range t.rulesOf(r) {
			l := byRule[applied.rule]
			if l == nil {
				l = &limit{rule: applied.rule}
				byRule[applied.rule] = l
				all = append(all, l)
			}
			l.sources = appendNew(l.sources, applied.source)
			l.routes = appendNew(l.routes, r)
		}
	}
	for _, l := range all {
		t.addLimit(l)
	}
	t.nameLimits()
	t.shareCounters()
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// An appliedRule is a rule with the directive that it comes from.
type appliedRule struct {
	rule
	source *directive
}

// rulesOf returns the rules that apply to the route's requests.
func (t *translator) rulesOf(r *route) (rules []appliedRule) {
	// Only a redirect leads to an internal location. Unless another route follows that, its limits are lost.
	isInternal := r.setting("internal") != nil
	if !isInternal {
		for _, l := range r.chain {
			t.settleIdle(l.limitsInScope())
		}
	}
	if d, status := r.closedBy(); d != nil && !t.LimitsOnly {
		return []appliedRule{{source: d, rule: rule{zone: closedZone, refusal: refusal{status: status}}}}
	}
	if isInternal {
		return nil
	}

	hasQueue := false
	for _, name := range []string{"limit_req", "limit_conn"} {
		b := t.limitingBlock(r, name)
		for _, d := range b.inherited(name) {
			rule, ok := t.readRule(d, b, r.site)
			if !ok {
				continue
			}
			rules = append(rules, appliedRule{rule: rule, source: d})
			if rule.queue > 0 && !rule.dryRun {
				hasQueue = true
			}
			if hasQueue && rule.concurrency > 0 {
				t.noteInFull(importer.Changed, d, "in noren a request that waits in a queue holds its slot here too, and in nginx it does not")
			}
		}
	}
	return rules
}

// limitingBlock returns the first location of the route's chain that has limits of this
// name, or nil. nginx applies them once to a request, however often it is redirected.
func (t *translator) limitingBlock(r *route, name string) *block {
	for _, l := range r.chain {
		if l.returnsEarly() || l.holder(name) == nil {
			continue
		}
		if l != r.location && !r.returnsEarly() && r.hasFiles() {
			t.noteInFull(importer.Changed, l.setting(name), "noren also counts the requests for files, which nginx serves before they reach this limit")
		}
		return l.block
	}
	return nil
}

// addLimit selects the limit's requests. That may take several entries, which share a count.
func (t *translator) addLimit(l *limit) {
	selections := []importer.Selection{t.selectByRoute(l.routes)}
	if t.LimitsOnly {
		selections = t.selectByPath(l.routes)
	}
	for _, selection := range selections {
		entry := *l
		var ok bool
		entry.selection, ok = selection.And(l.zone.key.selection)
		switch {
		case !ok:
			t.lose("both its location and its zone's key test the path, and a match has one expression", l.sources...)
		case len(t.limits) == config.MaxLimits:
			t.lose("there are more limits than a config may have", l.sources...)
		default:
			t.limits = append(t.limits, &entry)
		}
	}
}

// nameLimits names each limit after its zone.
func (t *translator) nameLimits() {
	names := nameSet{}
	for _, l := range t.limits {
		name := slug(l.zone.zoneName + " " + l.serverName)
		l.name = names.claim(cmp.Or(name, "zone"))
	}
}

// shareCounters gives the limits of one zone one counter, as they have in nginx. The
// counter is named after the first of them.
func (t *translator) shareCounters() {
	type counterID struct {
		zone       *zone
		serverName string
	}
	firstLimits := map[counterID]*limit{}
	for _, l := range t.limits {
		id := counterID{zone: l.zone, serverName: l.serverName}
		first := firstLimits[id]
		if first == nil || l.zone == closedZone {
			firstLimits[id] = l
			continue
		}
		first.counter = first.name
		l.counter = first.name
		if l.dryRun != first.dryRun {
			t.noteInFull(importer.Remark, l.sources[0], "the zone is enforced in one place and a dry run in another, and noren counts those apart")
		}
	}
}

// readRule reads a limit_req or limit_conn as it applies in b. It reports false if the
// limit is left out.
func (t *translator) readRule(d *directive, b *block, s *site) (rule, bool) {
	r, problem := t.parseRule(d)
	if problem != "" {
		t.lose(problem, d)
		return rule{}, false
	}
	if r.zone.key.hasServerName {
		r.serverName = strings.ToLower(b.setting("server_name").arg(0))
		if r.serverName == "" && r.zone.arg(0) == "$server_name" {
			return rule{}, false // the key is empty, so nginx does not apply the limit
		}
	}
	r.refusal = t.readRefusal(b.setting(d.name+"_status"), b, s)
	r.dryRun = b.isOn(d.name + "_dry_run")
	return r, true
}

// parseRule reads the numbers and the zone of a limit, or says why it is lost.
func (t *translator) parseRule(d *directive) (r rule, problem string) {
	parse := parseLimitReq
	if d.name == "limit_conn" {
		parse = parseLimitConn
	}
	r, zoneName, ok := parse(d)
	r.zone = t.zones[zoneName]
	switch {
	case !ok:
		return r, "its arguments are not understood"
	case r.concurrency > 0 && t.LimitsOnly:
		return r, "forward auth cannot tell when a request ends; keep this limit in nginx"
	case r.zone == nil || r.zone.name != d.name+"_zone":
		return r, "no " + d.name + "_zone has this name; name the file that holds it too"
	}
	if r.zone.key == nil && r.zone.problem == "" {
		t.readKey(r.zone)
	}
	if r.zone.problem != "" {
		return r, "its zone (" + r.zone.position() + ") " + r.zone.problem
	}
	return r, ""
}

// parseLimitReq converts nginx's numbers to noren's. nginx's burst is how many requests
// may exceed the rate, and its delay is how many of those pass at once. noren's burst is
// all the requests that pass at once, including the first, and its queue is the rest.
func parseLimitReq(d *directive) (r rule, zoneName string, ok bool) {
	var excess, undelayed int
	nodelay := false
	for _, arg := range d.args {
		name, value, _ := strings.Cut(arg, "=")
		count := parseCount(value)
		switch {
		case name == "zone":
			zoneName = value
		case name == "burst" && count > 0:
			excess = count
		case name == "delay" && count > 0:
			undelayed = count
		case arg == "nodelay":
			nodelay = true
		default:
			return rule{}, "", false
		}
	}
	if nodelay || undelayed > excess {
		undelayed = excess
	}
	return rule{burst: undelayed + 1, queue: excess - undelayed}, zoneName, true
}

func parseLimitConn(d *directive) (r rule, zoneName string, ok bool) {
	concurrency := parseCount(d.arg(1))
	if len(d.args) != 2 || concurrency == 0 {
		return rule{}, "", false
	}
	return rule{concurrency: concurrency}, d.arg(0), true
}

// parseCount returns 0 for anything but a positive number.
func parseCount(text string) int {
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		return 0
	}
	return int(n)
}
