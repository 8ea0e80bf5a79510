package match

import (
	"errors"
	"slices"
)

// A Route is a named part of the API. With no conditions it takes everything.
type Route struct {
	Name  string
	Match Conditions

	// SetsCredentials means that the upstream is given the operator's key, in place of the caller's.
	SetsCredentials bool
}

// A RouteTable is routes in the order in which they are tried.
type RouteTable struct {
	routes []*Route
	index  *Index
}

// NewRouteTable returns the table of routes, which must not change afterwards.
func NewRouteTable(routes []*Route) *RouteTable {
	var lists []Conditions
	for _, route := range routes {
		lists = append(lists, route.Match)
	}
	return &RouteTable{routes: routes, index: NewIndex(lists)}
}

var errTwoRoutes = errors.New("the path leads to one route as sent and to another once normalised")

// ChooseRoute sets the subject's routes; among several, the first wins.
// An error says why the request is malformed.
func (s *Subject) ChooseRoute(routes *RouteTable) error {
	s.Route = nil
	s.possibleRoutes = s.possibleRoutes[:0]
	if len(routes.routes) == 0 {
		return nil
	}
	s.routesFound = routes.index.Find(s.routesFound, s)
	sent := s.Methods[:1]
	s.Route = s.firstRoute(routes, literal, sent, s.Path.Raw)
	if s.Path.Normal != s.Path.Raw && s.firstRoute(routes, literal, sent, s.Path.Normal) != s.Route {
		s.Route = nil
		return errTwoRoutes
	}
	for i := range s.Methods {
		for _, reading := range s.Path.Readings {
			s.possibleRoutes = append(s.possibleRoutes, s.firstRoute(routes, generous, s.Methods[i:i+1], reading))
		}
	}
	return nil
}

func (s *Subject) firstRoute(table *RouteTable, how strictness, methods []string, path string) *Route {
	for _, position := range s.routesFound {
		route := table.routes[position]
		if len(route.Match) == 0 {
			return route
		}
		for i := range route.Match {
			if route.Match[i].failedField(s, how, methods, path) == "" {
				return route
			}
		}
	}
	return nil
}

// CountedRoute is the route that a key counts the request under, or nil: the
// first that a lenient upstream would see, so that respelling gains nothing.
// method indexes s.Methods.
func (s *Subject) CountedRoute(method int) *Route {
	for _, route := range s.possibleRoutesFrom(method) {
		if route != nil {
			return route
		}
	}
	return s.Route
}

// possibleRoutesFrom returns the possible routes of s.Methods[method] and of those after it.
func (s *Subject) possibleRoutesFrom(method int) []*Route {
	start := method * len(s.Path.Readings)
	return s.possibleRoutes[min(start, len(s.possibleRoutes)):]
}

func (s *Subject) onRoute(name string, how strictness) bool {
	named := func(route *Route) bool { return route != nil && route.Name == name }
	if how == generous {
		return named(s.Route) || slices.ContainsFunc(s.possibleRoutes, named)
	}
	// No override may lead elsewhere.
	isOther := func(route *Route) bool { return !named(route) }
	return named(s.Route) && !slices.ContainsFunc(s.possibleRoutesFrom(1), isOther)
}
