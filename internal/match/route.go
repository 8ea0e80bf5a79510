package match

import (
	"errors"
	"slices"
)

// A Route is a named part of the API. With no conditions it takes everything.
type Route struct {
	Name  string
	Match Conditions
}

var errTwoRoutes = errors.New("the path leads to one route as sent and to another once normalised")

// ChooseRoute sets the subject's routes; among several, the first wins.
// An error says why the request deserves a 400.
func (s *Subject) ChooseRoute(routes []*Route) error {
	s.Route, s.LikeRoutes = s.firstRoute(routes, literal, s.Path.Raw), s.LikeRoutes[:0]
	if s.Path.Normal != s.Path.Raw && s.firstRoute(routes, literal, s.Path.Normal) != s.Route {
		s.Route = nil
		return errTwoRoutes
	}
	for _, reading := range s.Path.Readings {
		s.LikeRoutes = append(s.LikeRoutes, s.firstRoute(routes, generous, reading))
	}
	return nil
}

func (s *Subject) firstRoute(routes []*Route, how strictness, path string) *Route {
	for _, route := range routes {
		if len(route.Match) == 0 {
			return route
		}
		for i := range route.Match {
			if route.Match[i].failedField(s, how, path) == "" {
				return route
			}
		}
	}
	return nil
}

// CountedRoute is the route that a key counts the request under, or nil: the
// first that a lenient upstream would see, so that respelling gains nothing.
func (s *Subject) CountedRoute() *Route {
	for _, route := range s.LikeRoutes {
		if route != nil {
			return route
		}
	}
	return s.Route
}

func (s *Subject) onRoute(name string, loose bool) bool {
	named := func(route *Route) bool { return route != nil && route.Name == name }
	return named(s.Route) || loose && slices.ContainsFunc(s.LikeRoutes, named)
}
