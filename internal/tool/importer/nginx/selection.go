package nginx

import (
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// selectByRoute returns the requests of some of the routes, by their names.
func (t *translator) selectByRoute(routes []*route) importer.Selection {
	if len(routes) == len(t.routes) {
		return importer.Selection{}
	}
	var names []string
	for _, r := range routes {
		names = append(names, r.name)
	}
	return importer.Selection{Match: []importer.Condition{{"route": names}}}
}

// A routeSet is the requests that some routes match, less those of earlier routes.
type routeSet struct{ members, exceptions []*route }

// selectByPath returns the requests of some of the routes, by their hosts and paths. An
// except holds for a whole limit, so a route inside an excepted one, as /api/login is
// inside /api/, needs a selection of its own.
func (t *translator) selectByPath(routes []*route) (selections []importer.Selection) {
	if len(routes) == len(t.routes) {
		return []importer.Selection{{}}
	}
	var sets []*routeSet
	var earlierOthers []*route
	for _, r := range t.routes {
		if !slices.Contains(routes, r) {
			earlierOthers = append(earlierOthers, r)
			continue
		}
		if len(sets) == 0 || !sets[len(sets)-1].add(r, earlierOthers) {
			sets = append(sets, &routeSet{})
			sets[len(sets)-1].add(r, earlierOthers)
		}
	}
	for _, set := range sets {
		selections = append(selections, importer.Selection{Match: conditionsOf(set.members), Except: conditionsOf(set.exceptions)})
	}
	return selections
}

// add adds r, less what the earlier routes take from it. It reports false, and changes
// nothing, if an exception for one of those could exempt a member's requests.
func (s *routeSet) add(r *route, earlier []*route) bool {
	var needed []*route
	for _, other := range earlier {
		if !other.mayOverlap(r) || slices.Contains(s.exceptions, other) {
			continue
		}
		if slices.ContainsFunc(s.members, other.mayOverlap) {
			return false
		}
		needed = append(needed, other)
	}
	s.members = append(s.members, r)
	s.exceptions = append(s.exceptions, needed...)
	return true
}

// conditionsOf returns the routes' conditions, without those that a later route covers. It
// returns nil if the last route takes every request.
func conditionsOf(routes []*route) (conditions []importer.Condition) {
	for i, r := range routes {
		isCovered := slices.ContainsFunc(routes[i+1:], func(later *route) bool {
			return later.shadows(r.candidate) && (later.hosts == nil || slices.Equal(later.hosts, r.hosts))
		})
		if !isCovered && len(r.match) > 0 {
			conditions = append(conditions, r.match)
		}
	}
	return conditions
}

// mayOverlap reports false only if no request matches both routes.
func (r *route) mayOverlap(other *route) bool {
	switch {
	case !hostsMayOverlap(r.hosts, other.hosts):
		return false
	case r.kind == exactLocation:
		return other.takes(r.path)
	case other.kind == exactLocation:
		return r.takes(other.path)
	default:
		return strings.HasPrefix(r.start, other.start) || strings.HasPrefix(other.start, r.start)
	}
}

// hostsMayOverlap relies on each name belonging to one virtual host, and a wildcard standing alone.
func hostsMayOverlap(a, b []string) bool {
	if a == nil || b == nil {
		return true
	}
	return a[0] == b[0] || strings.HasPrefix(a[0], "*") || strings.HasPrefix(b[0], "*")
}
