package rule

import "github.com/noren/noren/internal/rule/key"

// ParseKey reads a key that an operator has typed for a rule. See [key.Parser.Parse].
func (s *Set) ParseKey(r *Rule, texts []string, findOwner key.OwnerFinder) ([]key.Value, error) {
	parser := key.Parser{
		IPv6Prefix: s.IPv6Prefix,
		FindOwner:  findOwner,
		Routes:     s.Routes,
		Redact:     func(path string) string { return string(s.appendRedacted(nil, path)) },
	}
	return parser.Parse(r.Key, texts)
}
