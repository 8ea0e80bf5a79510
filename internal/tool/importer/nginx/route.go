package nginx

import (
	"cmp"
	"slices"
	"strings"
)

const maxRoutes = 1000

// A route is one entry of the config's routes.
type route struct {
	*location
	name        string
	match       []string // entries of a YAML map
	upstream    string
	stripPrefix string
	headers     []string // entries of a YAML map
	notes       []string // written as comments
}

// addRoutes adds a route for each location that a request can reach.
func (t *translator) addRoutes(servers []*block, defaultServer *block) {
	names := nameSet{}
	for _, host := range t.virtualHosts(servers, defaultServer) {
		// The server itself takes the requests that match none of its locations.
		var candidates, reachable matchOrder
		candidates.addTree(&location{block: host.server, path: "/"}, nil)
		for _, c := range candidates {
			if len(t.routes) == maxRoutes || len(reachable) == maxRoutes {
				t.addGap(c.directive, "%s: there are too many routes, so the rest are left out", c)
				return
			}
			if reachable.shadows(c) {
				continue
			}
			reachable = append(reachable, c)
			t.addRoute(host, c, names)
		}
	}
}

func (t *translator) addRoute(host virtualHost, c candidate, names nameSet) {
	match, ok := c.matchFields()
	if !ok {
		t.addGap(c.directive, "%s: noren cannot confine the expression to paths that start with %s, so it does not apply there", c, c.onlyUnder)
		return
	}
	isCatchAll := c.block == host.server && host.names == nil
	servesNothing := t.fallbackUpstream == "" && c.setting("root") == nil
	if isCatchAll && servesNothing && len(t.routes) > 0 {
		return // nginx answers 404, and so does noren for a request without a route
	}

	path := strings.TrimPrefix(c.path, ignoreCase)
	name := cmp.Or(slug(path), "root")
	if host.names != nil {
		name = slug(host.names[0]) + "-" + name
		match = slices.Insert(match, 0, "host: "+quoteList(host.names))
	}
	r := &route{location: c.location, name: names.claim(name), match: match}
	t.setUpstream(r)
	t.setHeaders(r)
	t.routes = append(t.routes, r)
}
