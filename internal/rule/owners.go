package rule

import (
	"slices"

	"github.com/noren/noren/internal/rule/key"
)

// CallerParts returns the parts by which an operator may name a caller.
func (s *Set) CallerParts() []key.Part { return s.callerParts }

func findCallerParts(rules []*Rule) []key.Part {
	parts := []key.Part{{Kind: key.Client}, {Kind: key.User}}
	for _, r := range rules {
		for _, part := range r.Key {
			if part.FromCredentials() && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// DependsOnOwners reports whether it takes more than a key to tell what its limit is, or
// that its owner exists.
func (s *Set) DependsOnOwners() bool {
	return s.Identity.Lookup != nil || slices.ContainsFunc(s.Rules, func(r *Rule) bool { return len(r.ByPlan) > 0 || r.IsReported() })
}
