package rule

import (
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// ReadsHeader reports whether a key or a condition reads a request header.
func (s *Set) ReadsHeader(name string) bool { return s.readHeaders[name] }

// IsReserved reports whether a header is a proxy's to set, never a caller's. Rules
// that read one of the less common ones have made it the caller's own.
func (s *Set) IsReserved(name string) bool {
	switch {
	case strings.HasPrefix(name, identity.HeaderPrefix), name == s.Proxies.Header:
		return true
	case request.IsProxyHeader(name):
		return !s.ReadsHeader(name) || slices.Contains(request.ForwardingHeaders, name)
	default:
		return false
	}
}

// IsLookalike reports whether an API that reads '_' as '-' would take a header
// for one that is reserved, or that the rules read.
func (s *Set) IsLookalike(name string) bool {
	if !strings.Contains(name, "_") || s.ReadsHeader(name) || name == s.Proxies.Header {
		return false
	}
	hyphenated := request.Hyphenated(name)
	return s.ReadsHeader(hyphenated) || s.IsReserved(hyphenated) || slices.Contains(request.OverrideHeaders, hyphenated)
}

// HoldsCallersKey reports whether a header may hold a credential that is for noren alone.
// Behind a budget of tokens, that goes for a JWT too.
func (s *Set) HoldsCallersKey(name string) bool {
	holdsKey := s.Identity.UsesKeys() && s.Identity.Locations.HasHeader(name)
	holdsToken := s.Identity.Tokens != nil && s.countsTokens && name == "Authorization"
	return holdsKey || holdsToken
}

// ExposedHeaders returns the value of Access-Control-Expose-Headers.
func (s *Set) ExposedHeaders() string { return s.exposedHeaders }

func (s *Set) findReadHeaders() map[string]bool {
	names := map[string]bool{}
	if s.Identity.UsesKeys() {
		for _, location := range s.Identity.Locations {
			names[location.Header] = true
		}
	}
	var conditions match.Conditions
	for _, route := range s.Routes {
		conditions = append(conditions, route.Match...)
	}
	var parts key.Key
	for _, r := range s.Rules {
		conditions = append(conditions, r.Match...)
		conditions = append(conditions, r.Except...)
		parts = append(parts, r.Key...)
	}
	for _, c := range s.Capacities {
		conditions = append(conditions, c.Except...)
		parts = append(parts, c.Key...)
	}
	for _, part := range parts {
		if part.NamesHeader() {
			names[part.Name] = true
		}
	}
	for _, condition := range conditions {
		for _, h := range condition.Headers {
			names[h.Name] = true
		}
	}
	return names
}

// namedHeaders returns the response headers that rules have named, each once.
func (s *Set) namedHeaders() []string {
	var names []string
	for _, r := range s.Rules {
		names = append(names, r.HeaderNames.Limit, r.HeaderNames.Remaining, r.HeaderNames.RetryAfter)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	slices.Sort(names)
	return slices.Compact(names)
}
