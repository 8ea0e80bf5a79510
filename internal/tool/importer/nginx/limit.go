package nginx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A rule is a limit_req or limit_conn with the settings that it inherits. Locations
// whose rules are equal share one limit.
type rule struct {
	zone        *zone
	serverName  string // set only if the zone's key includes it
	burst       int
	queue       int
	concurrency int
	status      int // 0 for nginx's default
	dryRun      bool
}

// A limit is one entry of the config's limits.
type limit struct {
	rule
	source  *directive
	name    string
	counter string   // empty unless the limit shares its count with another
	routes  []string // the names of those that it applies to
}

func (t *translator) addLimits() {
	limits := map[rule]*limit{}
	for _, r := range t.routes {
		if r.returnsEarly() || r.server().returnsEarly() {
			continue
		}
		t.addLimitsOfRoute(r, limits)
	}
	t.nameLimits()
	t.shareCounters()
}

// addLimitsOfRoute adds r to the limit for each of its rules, and creates the limits
// that do not exist yet.
func (t *translator) addLimitsOfRoute(r *route, limits map[rule]*limit) {
	hasQueue := false
	for _, d := range slices.Concat(r.inherited("limit_req"), r.inherited("limit_conn")) {
		rule, ok := t.readRule(d, r.block)
		if !ok {
			continue
		}
		if rule.queue > 0 && !rule.dryRun {
			hasQueue = true
		}
		if hasQueue && rule.concurrency > 0 {
			t.addGap(d, "%s: in noren a request that waits in a queue holds its place here too, and in nginx it does not", d)
		}

		l := limits[rule]
		if l == nil {
			l = &limit{rule: rule, source: d}
			limits[rule] = l
			t.limits = append(t.limits, l)
		}
		if !slices.Contains(l.routes, r.name) {
			l.routes = append(l.routes, r.name)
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
		if first == nil {
			firstLimits[id] = l
			continue
		}
		first.counter = first.name
		l.counter = first.name
		if l.dryRun != first.dryRun {
			t.addGap(l.source, "%s: the zone is enforced in one place and a dry run in another, and noren counts those apart", l.source)
		}
	}
}

// readRule reads a limit_req or limit_conn as it applies in b. It reports false, and
// adds a gap, if the limit is left out.
func (t *translator) readRule(d *directive, b *block) (rule, bool) {
	parse := parseLimitReq
	if d.name == "limit_conn" {
		parse = parseLimitConn
	}
	r, zoneName, ok := parse(d)
	if !ok {
		t.addGap(d, "%s: the arguments are not understood, so the limit is left out", d)
		return rule{}, false
	}

	r.zone = t.zones[zoneName]
	if r.zone == nil || r.zone.name != d.name+"_zone" {
		t.addGap(d, "%s: no usable %s_zone has this name, so the limit is left out; name the file that holds it too", d, d.name)
		return rule{}, false
	}
	if r.zone.key == nil {
		r.zone.key = t.readKey(r.zone)
	}
	if r.zone.key.hasServerName {
		r.serverName = strings.ToLower(b.setting("server_name").arg(0))
		if r.serverName == "" && r.zone.arg(0) == "$server_name" {
			t.addGap(d, "%s: the server has no name, so the key is empty and nginx never applies this limit; it is left out", d)
			return rule{}, false
		}
	}

	r.status = t.readStatus(b.setting(d.name + "_status"))
	r.dryRun = strings.EqualFold(b.setting(d.name+"_dry_run").arg(0), "on")
	return r, r.zone.key.usable
}

// readStatus reads a limit_req_status or limit_conn_status. It returns 0 if d is nil or invalid.
func (t *translator) readStatus(d *directive) int {
	const closeConnection = 444 // nginx's own code for sending no response
	if d == nil {
		return 0
	}
	status := parseCount(d.arg(0))
	if status < 400 || status > 599 {
		t.addGap(d, "%s: a status is from 400 to 599", d)
		return 0
	}
	if status == closeConnection {
		t.addGap(d, "%s: noren sends this status, where nginx closes the connection", d)
	}
	return status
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
