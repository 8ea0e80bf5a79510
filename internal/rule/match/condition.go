// Package match tells whether a request meets a condition. How closely it looks
// depends on what a mistake would cost: a limit matches whatever an upstream
// might take for its path, and an exemption only what cannot be mistaken.
package match

import (
	"crypto/subtle"
	"net/netip"
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// A Subject is a request with what has been learnt about it.
type Subject struct {
	request.View
	Caller identity.Caller

	// Route takes the request. LikeRoutes would take the path's readings, in their
	// order, under each of the methods in turn. Any of them may be nil.
	Route      *Route
	LikeRoutes []*Route
}

// A Condition holds if each of its non-empty fields has a value that matches.
type Condition struct {
	Paths       []*Pattern
	PathRegexes []*Regex
	Methods     []string // upper case
	Hosts       []string // lower case; "*.example.com" stands for its subdomains
	Headers     []Header // all of them must match
	Networks    []netip.Prefix
	Routes      []string
	Clients     []string
	Plans       []string
}

// A Header condition holds if the header has one of the values.
type Header struct {
	Name   string // canonical
	Values []string
}

// AnyValue among a [Header]'s values asks only that the header is present.
const AnyValue = "*"

// Conditions hold if one of them does.
type Conditions []Condition

type strictness uint8

const (
	generous strictness = iota // for limits
	literal                    // for routes
	strict                     // for exemptions
)

// Covers reports whether the request may be one that the conditions mean. If
// not, field names the first field that failed. No conditions cover everything.
func (cs Conditions) Covers(s *Subject) (ok bool, field string) {
	for i := range cs {
		failed := cs[i].failedField(s, generous, s.Methods, s.Path.Readings...)
		if failed == "" {
			return true, ""
		}
		if i == 0 {
			field = failed
		}
	}
	return len(cs) == 0, field
}

// Exempts reports whether the request is beyond doubt one that the conditions
// mean.
func (cs Conditions) Exempts(s *Subject) bool {
	for i := range cs {
		if cs[i].failedField(s, strict, s.Methods, s.Path.Raw) == "" &&
			cs[i].failedField(s, strict, s.Methods, s.Path.Normal) == "" {
			return true
		}
	}
	return false
}

// MayCover reports whether some request of this caller could be covered.
func (cs Conditions) MayCover(s *Subject) bool {
	return len(cs) == 0 || slices.ContainsFunc(cs, func(c Condition) bool {
		ofCaller := c.ofCaller()
		return ofCaller.failedField(s, generous, nil) == ""
	})
}

// AlwaysExempts reports whether every request of this caller is exempt.
func (cs Conditions) AlwaysExempts(s *Subject) bool {
	return slices.ContainsFunc(cs, func(c Condition) bool {
		return len(c.Paths)+len(c.PathRegexes)+len(c.Methods)+len(c.Hosts)+len(c.Headers)+len(c.Routes) == 0 &&
			c.failedField(s, strict, nil) == ""
	})
}

func (c *Condition) ofCaller() Condition {
	return Condition{Networks: c.Networks, Clients: c.Clients, Plans: c.Plans}
}

// NeedIdentity reports whether the conditions ask for a client or a plan.
func (cs Conditions) NeedIdentity() bool {
	return slices.ContainsFunc(cs, func(c Condition) bool { return len(c.Clients)+len(c.Plans) > 0 })
}

// Param returns what {name} captures from the request's path, or "".
func (cs Conditions) Param(s *Subject, name string) string {
	for _, reading := range s.Path.Readings {
		for i := range cs {
			for _, pattern := range cs[i].Paths {
				if value, ok := pattern.match(reading, true, name); ok && value != "" {
					return value
				}
			}
		}
	}
	return ""
}

// HasParam reports whether one of the conditions' paths captures {name}.
func (cs Conditions) HasParam(name string) bool {
	return slices.ContainsFunc(cs, func(c Condition) bool {
		return slices.ContainsFunc(c.Paths, func(p *Pattern) bool { return p.HasParam(name) })
	})
}

// failedField returns the first field that does not hold, or "". For the path
// fields, one of paths must match.
func (c *Condition) failedField(s *Subject, how strictness, methods []string, paths ...string) string {
	loose := how == generous
	if how == strict && s.Path.Unusual && len(c.Paths)+len(c.PathRegexes)+len(c.Routes) > 0 {
		return "path"
	}
	switch {
	case !c.takesMethods(methods, how):
		return "method"
	case none(c.Paths, func(p *Pattern) bool {
		return slices.ContainsFunc(paths, func(path string) bool { _, ok := p.match(path, loose, ""); return ok })
	}):
		return "path"
	case none(c.PathRegexes, func(r *Regex) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return r.match(path, loose) }) ||
			loose && (r.match(s.Path.Raw, false) || r.match(s.Path.Normal, false))
	}):
		return "path_regex"
	case none(c.Hosts, func(h string) bool { return hostMatches(h, s.Hostname) }):
		return "host"
	case slices.ContainsFunc(c.Headers, func(h Header) bool { return !h.matches(s.Header.Values(h.Name), loose) }):
		return "header"
	case none(c.Networks, func(n netip.Prefix) bool { return n.Contains(s.Addr) }):
		return "ip"
	case none(c.Routes, func(name string) bool { return s.onRoute(name, how) }):
		return "route"
	case none(c.Clients, func(name string) bool { return name == s.Caller.Client }):
		return "client"
	case none(c.Plans, func(plan string) bool { return plan == s.Caller.Plan }):
		return "plan"
	default:
		return ""
	}
}

// none reports whether there are values and not one of them matches.
func none[T any](values []T, matches func(T) bool) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, matches)
}

// takesMethods asks for all of a request's methods if strict, and otherwise for any.
func (c *Condition) takesMethods(methods []string, how strictness) bool {
	if len(c.Methods) == 0 {
		return true
	}
	if how == strict {
		isOther := func(got string) bool { return !slices.Contains(c.Methods, got) }
		return !slices.ContainsFunc(methods, isOther)
	}
	for _, got := range methods {
		if slices.ContainsFunc(c.Methods, func(want string) bool { return methodMatches(want, got) }) {
			return true
		}
	}
	return false
}

func methodMatches(want, got string) bool {
	return strings.EqualFold(got, want) || want == "GET" && strings.EqualFold(got, "HEAD")
}

func hostMatches(want, got string) bool {
	if suffix, wild := strings.CutPrefix(want, "*"); wild {
		return len(got) > len(suffix) && strings.EqualFold(got[len(got)-len(suffix):], suffix)
	}
	return strings.EqualFold(got, want)
}

// matches takes, if loose, any element of any line in any letter case.
// Otherwise every line must be one of the values, which may be secrets.
func (h Header) matches(lines []string, loose bool) bool {
	if len(lines) == 0 || slices.Contains(h.Values, AnyValue) {
		return len(lines) > 0
	}
	if !loose {
		return !slices.ContainsFunc(lines, func(line string) bool {
			return none(h.Values, func(v string) bool { return subtle.ConstantTimeCompare([]byte(v), []byte(line)) == 1 })
		})
	}
	isValue := func(text string) bool {
		return slices.ContainsFunc(h.Values, func(v string) bool { return strings.EqualFold(v, strings.TrimSpace(text)) })
	}
	for _, line := range lines {
		if isValue(line) {
			return true
		}
		for element := range strings.SplitSeq(line, ",") {
			if isValue(element) {
				return true
			}
		}
	}
	return false
}
