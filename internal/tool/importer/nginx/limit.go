package nginx

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type zone struct {
	*directive
	label  string
	amount int // requests in one unit; 0 for limit_conn_zone
	unit   string
	key    *zoneKey // nil until a limit needs it
}

var ratePattern = regexp.MustCompile(`^(\d{1,9})(?:r/([sm]))?$`)

func (t *translator) readZone(d *directive) {
	z := &zone{directive: d}
	var key, rate string
	for _, arg := range d.args {
		switch name, value, _ := strings.Cut(arg, "="); {
		case name == "zone":
			z.label, _, _ = strings.Cut(value, ":")
		case name == "rate":
			rate = value
		case key == "":
			key = arg
		default:
			t.gap(d, "%s: %s is not translated", d.name, arg)
		}
	}
	if parts := ratePattern.FindStringSubmatch(rate); parts != nil {
		z.amount, _ = strconv.Atoi(parts[1])
		z.unit = cmp.Or(parts[2], "s")
	}
	if z.label == "" || key != d.arg(0) || t.zones[z.label] != nil || (z.amount > 0) != (d.name == "limit_req_zone") {
		t.gap(d, "%s: it needs a key, then a zone of its own and, for requests, a rate such as 10r/s", d)
		return
	}
	t.zones[z.label] = z
}

// A rule is a limit_req or limit_conn with what it inherits. Locations whose
// rules are equal share one limit.
type rule struct {
	zone        *zone
	serverName  string // if the key holds it
	burst       int
	queue       int
	concurrency int
	status      int // 0 for nginx's default
	dryRun      bool
}

type limit struct {
	rule
	source        *directive
	name, counter string // the counter is empty unless it is shared
	routes        []string
}

func (t *translator) addLimits() {
	byRule := map[rule]*limit{}
	for _, r := range t.routes {
		if r.settings["return"] != nil || r.server().settings["return"] != nil {
			continue // nginx answers before it limits
		}
		queues := false
		for _, d := range slices.Concat(r.inherited("limit_req"), r.inherited("limit_conn")) {
			rule, ok := t.readRule(d, r.block)
			if !ok {
				continue
			}
			if queues = queues || rule.queue > 0 && !rule.dryRun; queues && rule.concurrency > 0 {
				t.gap(d, "%s: in noren a request that waits in a queue holds its place here too, and in nginx it does not", d)
			}
			if byRule[rule] == nil {
				byRule[rule] = &limit{rule: rule, source: d}
				t.limits = append(t.limits, byRule[rule])
			}
			if l := byRule[rule]; !slices.Contains(l.routes, r.name) {
				l.routes = append(l.routes, r.name)
			}
		}
	}
	t.nameLimits()
}

// nameLimits names each limit after its zone, and gives those of one zone one counter.
func (t *translator) nameLimits() {
	taken, first := names{}, map[rule]*limit{}
	for _, l := range t.limits {
		l.name = taken.claim(cmp.Or(slug(l.zone.label+" "+l.serverName), "zone"))
		state := rule{zone: l.zone, serverName: l.serverName}
		other := first[state]
		if other == nil {
			first[state] = l
			continue
		}
		l.counter, other.counter = other.name, other.name
		if l.dryRun != other.dryRun {
			t.gap(l.source, "%s: the zone is enforced in one place and a dry run in another, and noren counts those apart", l.source)
		}
	}
}

func (t *translator) readRule(d *directive, b *block) (rule, bool) {
	read := readRequestRule
	if d.name == "limit_conn" {
		read = readConnectionRule
	}
	r, label, ok := read(d)
	if !ok {
		t.gap(d, "%s: the arguments are not understood, so the limit is left out", d)
		return r, false
	}
	if r.zone = t.zones[label]; r.zone == nil || r.zone.name != d.name+"_zone" {
		t.gap(d, "%s: no usable %s_zone has this name, so the limit is left out; name the file that holds it too", d, d.name)
		return r, false
	}
	if r.zone.key == nil {
		r.zone.key = t.readKey(r.zone)
	}
	if r.zone.key.byServer {
		r.serverName = strings.ToLower(b.setting("server_name").arg(0))
		if r.serverName == "" && r.zone.arg(0) == "$server_name" {
			t.gap(d, "%s: the server has no name, so the key is empty and nginx never applies this limit; it is left out", d)
			return r, false
		}
	}
	if status := b.setting(d.name + "_status"); status != nil {
		if r.status = positive(status.arg(0)); r.status < 400 || r.status > 599 {
			t.gap(status, "%s: a status is from 400 to 599", status)
			r.status = 0
		} else if r.status == 444 {
			t.gap(status, "%s: noren sends this status, where nginx closes the connection", status)
		}
	}
	r.dryRun = strings.EqualFold(b.setting(d.name+"_dry_run").arg(0), "on")
	return r, r.zone.key.usable
}

func readRequestRule(d *directive) (r rule, zone string, ok bool) {
	var excess, undelayed int
	nodelay := false
	for _, arg := range d.args {
		switch name, value, _ := strings.Cut(arg, "="); {
		case name == "zone":
			zone = value
		case name == "burst" && positive(value) > 0:
			excess = positive(value)
		case name == "delay" && positive(value) > 0:
			undelayed = positive(value)
		case arg == "nodelay":
			nodelay = true
		default:
			return r, "", false
		}
	}
	if nodelay || undelayed > excess {
		undelayed = excess
	}
	return rule{burst: undelayed + 1, queue: excess - undelayed}, zone, true
}

func readConnectionRule(d *directive) (r rule, zone string, ok bool) {
	r.concurrency = positive(d.arg(1))
	return r, d.arg(0), len(d.args) == 2 && r.concurrency > 0
}

// positive returns 0 for anything but a positive number.
func positive(text string) int {
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		return 0
	}
	return int(n)
}

// roundingNote tells of a rate that nginx, counting in thousandths of a request
// a second, does not keep.
func (z *zone) roundingNote() string {
	if z.unit != "m" || z.amount*1000%60 == 0 {
		return ""
	}
	return fmt.Sprintf("nginx rounds this rate down; for its pace, write rate: %d/1000s.", z.amount*1000/60)
}
