// Package match tells whether a request meets a condition. How closely it looks
// depends on what a mistake would cost: a limit matches whatever an upstream
// might take for its path, and an exemption only what cannot be mistaken.
package match

import (
	"net/http"
	"net/netip"
	"slices"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// A Subject is a request with what has been learnt about it.
type Subject struct {
	request.View
	Caller identity.Caller

	// Fields are those of the body that the rules read, once it has been read.
	Fields body.Fields

	// ModelOutsideBody is the language model that the path or a replayed log names. It may be nil.
	ModelOutsideBody *body.Field

	// Route takes the request. It may be nil.
	Route *Route

	// possibleRoutes are those that a lenient upstream might see: one for each of
	// the path's readings, under each of the methods in turn. Any may be nil.
	possibleRoutes []*Route

	routesFound []int // scratch space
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

	Models []string // folded; a * stands for any text
	Body   []Field  // all of them must match

	// Func is a test in Go. Only the middleware can have one.
	Func func(*http.Request) bool
}

// Conditions hold if one of them does.
type Conditions []Condition

type strictness uint8

const (
	generous strictness = iota // for limits
	literal                    // for routes
	strict                     // for exemptions
)

// Covers reports whether the request may be one that the conditions mean. If
// not, field names the first field that failed. An empty list covers every request.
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

// Exempts reports whether the request is beyond doubt one that the conditions mean.
func (cs Conditions) Exempts(s *Subject) bool {
	for i := range cs {
		holdsAsSent := cs[i].failedField(s, strict, s.Methods, s.Path.Raw) == ""
		if holdsAsSent && cs[i].failedField(s, strict, s.Methods, s.Path.Normal) == "" {
			return true
		}
	}
	return false
}

// CoversButForBody is Covers without regard to the model and the body's fields.
func (cs Conditions) CoversButForBody(s *Subject) bool {
	return len(cs) == 0 || slices.ContainsFunc(cs, func(c Condition) bool {
		failed := c.failedField(s, generous, s.Methods, s.Path.Readings...)
		return failed == "" || failed == failedModel || failed == failedBody
	})
}

// ExemptsCaller reports whether the request is exempt at least in part for who has sent it.
func (cs Conditions) ExemptsCaller(s *Subject) bool {
	return slices.ContainsFunc(cs, func(c Condition) bool {
		namesCaller := len(c.Networks)+len(c.Headers)+len(c.Clients)+len(c.Plans) > 0
		return namesCaller && Conditions{c}.Exempts(s)
	})
}

// MayCover reports whether some request of this caller could be covered.
func (cs Conditions) MayCover(s *Subject) bool {
	return len(cs) == 0 || slices.ContainsFunc(cs, func(c Condition) bool {
		aboutCaller := Condition{Networks: c.Networks, Clients: c.Clients, Plans: c.Plans}
		return aboutCaller.failedField(s, generous, nil) == ""
	})
}

// AlwaysExempts reports whether every request of this caller is exempt.
func (cs Conditions) AlwaysExempts(s *Subject) bool {
	return slices.ContainsFunc(cs, func(c Condition) bool {
		return c.asksOnlyAboutCaller() && c.failedField(s, strict, nil) == ""
	})
}

func (c *Condition) asksOnlyAboutCaller() bool {
	return !c.asksAboutPath() && len(c.Methods)+len(c.Hosts)+len(c.Headers)+len(c.Models)+len(c.Body) == 0 && c.Func == nil
}

func (c *Condition) asksAboutPath() bool { return len(c.Paths)+len(c.PathRegexes)+len(c.Routes) > 0 }

// NeedIdentity reports whether the conditions ask for a client or a plan.
func (cs Conditions) NeedIdentity() bool {
	return slices.ContainsFunc(cs, func(c Condition) bool { return len(c.Clients)+len(c.Plans) > 0 })
}

// Param returns what {name} captures from the request's path, or "".
func (cs Conditions) Param(s *Subject, name string) string {
	for _, reading := range s.Path.Readings {
		for i := range cs {
			for _, pattern := range cs[i].Paths {
				value, ok := pattern.match(reading, generous, name)
				if ok && value != "" {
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
	switch {
	case how == strict && s.Path.Unusual && c.asksAboutPath():
		return "path"
	case !c.takesMethods(methods, how):
		return "method"
	case noneMatches(c.Paths, func(p *Pattern) bool { return p.matchesAny(paths, how) }):
		return "path"
	case noneMatches(c.PathRegexes, func(r *Regex) bool { return r.matchesAny(s, paths, how) }):
		return "path_regex"
	case noneMatches(c.Hosts, func(host string) bool { return hostMatches(host, s.Hostname) }):
		return "host"
	case slices.ContainsFunc(c.Headers, func(h Header) bool { return !h.matches(s.Header.Values(h.Name), how) }):
		return "header"
	case noneMatches(c.Networks, func(n netip.Prefix) bool { return n.Contains(s.Addr) }):
		return "ip"
	case noneMatches(c.Routes, func(name string) bool { return s.onRoute(name, how) }):
		return "route"
	case noneMatches(c.Clients, func(name string) bool { return name == s.Caller.Client }):
		return "client"
	case noneMatches(c.Plans, func(plan string) bool { return plan == s.Caller.Plan }):
		return "plan"
	case c.Func != nil && !c.Func(s.HTTP):
		return "function"
	// These come last, so that a body is read only if all else holds.
	case len(c.Models) > 0 && !modelMatches(c.Models, s.Model(), how):
		return failedModel
	case slices.ContainsFunc(c.Body, func(f Field) bool { return !f.matches(s.Fields.Get(f.Path), how) }):
		return failedBody
	default:
		return ""
	}
}

// noneMatches reports whether there are values and not one of them matches.
func noneMatches[T any](values []T, matches func(T) bool) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, matches)
}
