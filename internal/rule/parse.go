package rule

import (
	"errors"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// ParseKey reads a key that an operator has typed for a rule. Its plan is that of
// its owner, if one is known.
func (s *Set) ParseKey(r *Rule, text string) (key.Value, error) {
	parser := key.Parser{
		IPv6Prefix: s.IPv6Prefix,
		Owner:      s.ownerOf,
		Redact:     func(path string) string { return string(s.appendRedacted(nil, path)) },
	}
	return parser.Parse(r.Key, text)
}

var errNoSuchClient = errors.New("no client or group has that name or API key")

// ownerOf finds a caller by its name, or a client by its API key.
func (s *Set) ownerOf(part key.Part, text string) (*identity.Caller, error) {
	if !part.FromCredentials() {
		return nil, nil
	}
	if caller := part.FindCaller(s.Identity.Known(), text); caller != nil {
		return caller, nil
	}
	if part.FromToken() {
		return nil, nil
	}
	if caller := s.Identity.ResolveCachedKey(text); caller.Client != "" {
		return &caller, nil
	}
	if s.Identity.Lookup == nil {
		return nil, errNoSuchClient
	}
	return nil, nil
}
