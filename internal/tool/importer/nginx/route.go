package nginx

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// A route is a location that requests can reach. Unless only limits are imported, it is
// one entry of the config's routes.
type route struct {
	candidate
	site  *site
	hosts []string    // nil for any host
	chain []*location // the location, and those that it hands requests to

	isNotFound bool // it has the requests that no location takes, and nothing serves them

	name        string
	match       importer.Condition
	upstreams   []string
	stripPrefix string
	timeout     string
	headers     []string // entries of a YAML map
}

// addRoutes adds a route for each location that a request can reach.
func (t *translator) addRoutes(l *listener) {
	names := nameSet{}
	for _, host := range t.virtualHosts(l.servers, l.defaultServer) {
		s := newSite(host.server)
		if s.returnsEarly() {
			t.settleIdle(limitsIn(s.directive))
		}
		var reachable matchOrder
		for _, c := range s.candidates {
			if len(t.routes) == config.MaxRoutes || len(reachable) == config.MaxRoutes {
				t.noteInFull(importer.Changed, c.directive, "there are too many locations, so the rest are left out")
				return
			}
			if reachable.shadows(c) || s.isOnlyErrorPage(c.location) {
				t.settleIdle(c.ownLimits())
				continue
			}
			reachable = append(reachable, c)
			t.addRoute(&route{candidate: c, site: s, hosts: host.names, chain: s.chain(c.location)}, names)
		}
	}
}

func (t *translator) addRoute(r *route, names nameSet) {
	var ok bool
	if r.match, ok = r.condition(); !ok {
		t.leaveOut(r.location, "noren cannot confine the expression to paths that start with "+r.onlyUnder)
		return
	}
	isCatchAll := r.block == r.site.block && len(t.routes) > 0 && (r.hosts == nil || r.locations != nil)
	r.isNotFound = isCatchAll && t.Upstream == "" && !r.hasFiles() && len(r.chain) == 1 && !r.returnsEarly()
	if t.isSuperfluous(r) {
		t.settleIdle(r.limitsInScope())
		return
	}

	name := cmp.Or(slug(strings.TrimPrefix(r.path, ignoreCase)), "root")
	if r.hosts != nil {
		name = slug(r.hosts[0]) + "-" + name
		r.match["host"] = r.hosts
	}
	r.name = names.claim(name)
	if !t.LimitsOnly {
		t.setForwarding(r)
	} else if len(r.chain) > 1 && !r.returnsEarly() {
		t.noteInFull(importer.Remark, r.directive, "nginx asks noren again after an internal redirect; turn auth_request off in one of the two locations")
	}
	t.routes = append(t.routes, r)
}

// isSuperfluous reports whether the config does without the route.
func (t *translator) isSuperfluous(r *route) bool {
	if t.LimitsOnly {
		return r.returnsEarly() && len(r.chain) == 1 // nginx answers before it asks noren
	}
	return r.isNotFound && r.hosts == nil // noren answers 404 to a request without a route
}

// leaveOut reports a location that noren cannot match. Its requests go to another
// route, and so count against that one's limits.
func (t *translator) leaveOut(l *location, problem string) {
	t.lose("its location is left out: "+problem, limitsIn(l.directive)...)
	kind := importer.Changed
	if _, status := l.closedBy(); status != 0 || l.returnsEarly() {
		kind = importer.Serving // no limit would keep its requests from anything
	}
	t.noteInFull(kind, l.directive, problem+", so another location takes its requests")
}

// closedBy returns the directive by which nginx refuses every request to the block, and
// the status. It returns nil and 0 if there is none.
func (b *block) closedBy() (d *directive, status int) {
	if d := b.setting("internal"); d != nil {
		return d, http.StatusNotFound
	}
	if d := b.own("return"); b.returnsEarly() {
		if status := parseCount(d.arg(0)); isErrorStatus(status) && len(d.args) == 1 {
			return d, status
		}
		return nil, 0
	}
	denials := b.inherited("deny")
	i := slices.IndexFunc(denials, func(d *directive) bool { return d.arg(0) == "all" })
	if i < 0 || b.setting("satisfy").arg(0) == "any" {
		return nil, 0
	}
	// allow and deny are inherited as one list, so an allow further in replaces the denial.
	for level := b; level != b.holder("deny").parent; level = level.parent {
		if level.own("allow") != nil {
			return nil, 0
		}
	}
	return denials[i], http.StatusForbidden
}

// closedBy is like [block.closedBy] for the route's location. If that location's return
// only hands requests on, the last location of the chain counts instead.
func (r *route) closedBy() (d *directive, status int) {
	if r.isNotFound {
		return r.directive, http.StatusNotFound
	}
	if r.returnsEarly() && len(r.chain) > 1 {
		return r.last().closedBy()
	}
	return r.block.closedBy()
}

// last returns the location that answers the requests which are not for a file.
func (r *route) last() *location { return r.chain[len(r.chain)-1] }
