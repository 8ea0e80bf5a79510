package match

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An Index finds, among many lists of conditions, the few that a request may meet. So a
// request costs about the same under a thousand routes and limits as under one.
//
// It files each condition under one of its fields. What it finds must still be tested.
type Index struct {
	byPath                    pathNode
	byRoute, byClient, byHost map[string][]int
}

// A pathNode is a prefix of patterns. The root also has the conditions that no field files.
type pathNode struct {
	lists    []int
	literals map[string]*pathNode // by folded segment
	param    *pathNode
}

// NewIndex files the lists under their positions.
func NewIndex(lists []Conditions) *Index {
	x := &Index{byRoute: map[string][]int{}, byClient: map[string][]int{}, byHost: map[string][]int{}}
	for position, conditions := range lists {
		if len(conditions) == 0 {
			x.add(position, &Condition{})
		}
		for i := range conditions {
			x.add(position, &conditions[i])
		}
	}
	return x
}

func (x *Index) add(position int, c *Condition) {
	fileUnder := func(names []string, by map[string][]int) {
		for _, name := range names {
			by[name] = append(by[name], position)
		}
	}
	isWildcard := func(host string) bool { return strings.HasPrefix(host, "*") }
	switch {
	case len(c.Clients) > 0:
		fileUnder(c.Clients, x.byClient)
	case len(c.Routes) > 0:
		fileUnder(c.Routes, x.byRoute)
	case len(c.Hosts) > 0 && !slices.ContainsFunc(c.Hosts, isWildcard) && !slices.ContainsFunc(c.Paths, (*Pattern).isSpecific):
		for _, host := range c.Hosts {
			fileUnder([]string{string(appendFolded(nil, host))}, x.byHost)
		}
	case len(c.Paths) > 0:
		for _, pattern := range c.Paths {
			x.byPath.add(position, pattern.segments)
		}
	default:
		x.byPath.add(position, nil)
	}
}

func (p *Pattern) isSpecific() bool { return len(p.segments) > 0 }

func (n *pathNode) add(position int, segments []segment) {
	for _, s := range segments {
		n = n.child(s)
	}
	n.lists = append(n.lists, position)
}

func (n *pathNode) child(s segment) *pathNode {
	if s.isParam {
		if n.param == nil {
			n.param = new(pathNode)
		}
		return n.param
	}
	if n.literals == nil {
		n.literals = map[string]*pathNode{}
	}
	folded := string(appendFolded(nil, s.text))
	if n.literals[folded] == nil {
		n.literals[folded] = new(pathNode)
	}
	return n.literals[folded]
}

// Find overwrites found with the positions of the lists that s may meet, in rising order.
func (x *Index) Find(found []int, s *Subject) []int {
	found = append(found[:0], x.byPath.lists...)
	for _, path := range s.Path.Readings {
		found = x.byPath.appendBelow(found, path)
	}
	for _, path := range [...]string{s.Path.Raw, s.Path.Normal} {
		if !slices.Contains(s.Path.Readings, path) {
			found = x.byPath.appendBelow(found, path)
		}
	}
	found = append(found, x.byClient[s.Caller.Client]...)
	if len(x.byHost) > 0 {
		var room [64]byte
		found = append(found, x.byHost[string(appendFolded(room[:0], s.Hostname))]...)
	}
	if s.Route != nil {
		found = append(found, x.byRoute[s.Route.Name]...)
	}
	for _, route := range s.possibleRoutes {
		if route != nil && route != s.Route {
			found = append(found, x.byRoute[route.Name]...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// appendBelow adds the lists of all the nodes below n that are prefixes of path.
func (n *pathNode) appendBelow(found []int, path string) []int {
	if len(path) < 2 || (n.literals == nil && n.param == nil) {
		return found
	}
	segment, _, _ := strings.Cut(path[1:], "/")
	rest := path[1+len(segment):]
	var room [64]byte
	for _, child := range [...]*pathNode{n.literals[string(appendFolded(room[:0], segment))], n.param} {
		if child != nil {
			found = append(found, child.lists...)
			found = child.appendBelow(found, rest)
		}
	}
	return found
}

// appendFolded adds the same bytes for all texts that [strings.EqualFold] takes for equal.
func appendFolded(dst []byte, text string) []byte {
	for _, r := range text {
		if r >= utf8.RuneSelf {
			r = lowestCase(r)
		}
		dst = utf8.AppendRune(dst, unicode.ToUpper(r))
	}
	return dst
}

func lowestCase(r rune) rune {
	lowest := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		lowest = min(lowest, other)
	}
	return lowest
}
