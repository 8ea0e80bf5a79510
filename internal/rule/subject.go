package rule

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A Subject is a request as a set of rules sees it, with its key under each of
// them. Reusing one saves all allocation.
type Subject struct {
	match.Subject

	// These are set only if the rules read bodies.
	Endpoint llm.Endpoint
	Call     *llm.Call // nil unless the endpoint is metered and the body has been read
	BodyErr  error

	set   *Set
	cache key.Cache

	// Scratch space.
	shown      []byte
	rulesFound []int
	candidates []*Rule
}

// Read starts afresh with r, whose caller is as yet anonymous. An error says why r
// is malformed.
func (s *Subject) Read(set *Set, r *request.Request) error {
	s.set = set
	s.cache.Reset()
	s.Caller = identity.Caller{Plan: identity.Anonymous}
	s.Route = nil
	s.forgetBody()
	err := s.View.Read(r, &set.Proxies)
	if err == nil {
		s.readEndpoint()
	}
	if s.IsPreflight() && s.hasComputedKey() {
		// There is no telling where the function found its key, so it cannot be stripped.
		s.KeepsCredentials = true
	}
	return err
}

func (s *Subject) hasComputedKey() bool {
	return slices.ContainsFunc(s.set.Rules, func(r *Rule) bool { return r.Key.HasComputedValue(s.KeySource(r)) })
}

// CandidateRules returns, in their order, all the rules that cover the request, and few
// others. Its route must have been chosen. They are valid until the next call.
func (s *Subject) CandidateRules() []*Rule {
	s.rulesFound = s.set.ruleIndex.Find(s.rulesFound, &s.Subject)
	s.candidates = s.candidates[:0]
	for _, position := range s.rulesFound {
		s.candidates = append(s.candidates, s.set.Rules[position])
	}
	return s.candidates
}

// Set returns the rules that the request was read for.
func (s *Subject) Set() *Set { return s.set }

// KeySource returns where the values of r's key come from.
func (s *Subject) KeySource(r *Rule) key.Source {
	return key.Source{Subject: &s.Subject, Patterns: r.Match, IPv6Prefix: s.set.IPv6Prefix, Cache: &s.cache}
}

// Key returns the request's key under r, as [Set.ParseKey] would.
func (s *Subject) Key(r *Rule) key.Value {
	stored, missing, _ := r.Key.Append(nil, s.KeySource(r))
	value := key.Value{Stored: string(stored), Shown: s.ShownKey(r), Caller: s.Caller, ByAddress: missing != nil}
	if r.IsReported() {
		value.Reported = string(r.Key.AppendReported(nil, s.KeySource(r)))
	}
	if r.Key.Has(key.Model) {
		model, _ := key.ModelOf(&s.Subject)
		value.Model = strings.Clone(model)
	}
	return value
}

// ShownKey returns the request's key under r, without its secrets.
func (s *Subject) ShownKey(r *Rule) string { return string(s.AppendShownKey(nil, r)) }

// AppendShownKey is [Subject.ShownKey] into a buffer.
func (s *Subject) AppendShownKey(dst []byte, r *Rule) []byte {
	source := s.KeySource(r)
	if r.Key.ReadsPath() {
		source.Subject = s.withRedactedPath()
	}
	return r.Key.AppendShown(dst, source)
}

// AppendShownPath adds the request's path to dst, without its secrets.
func (s *Subject) AppendShownPath(dst []byte) []byte { return s.set.appendRedacted(dst, s.Path.Sent) }

func (s *Subject) withRedactedPath() *match.Subject {
	s.shown = s.AppendShownPath(s.shown[:0])
	if string(s.shown) == s.Path.Sent {
		return &s.Subject
	}
	redacted := s.Subject
	redacted.Path.Readings = nil            // or Read would overwrite the request's own
	_ = redacted.Path.Read(string(s.shown)) // it is no less valid than the original
	return &redacted
}

// A replayPart is a part of a key that the access log has no other field for.
type replayPart struct {
	key.Part
	name string

	// isBearer leaves out the other schemes of Authorization, which may hold a password.
	isBearer bool
}

func (s *Set) findReplayParts() (parts []replayPart) {
	add := func(part key.Part, isBearer bool) {
		isListed := slices.ContainsFunc(parts, func(p replayPart) bool { return p.Part == part })
		if part.NeedsOwnLogField() && !isListed {
			parts = append(parts, replayPart{Part: part, name: part.String(), isBearer: isBearer})
		}
	}
	for _, r := range s.Rules {
		for _, part := range r.Key {
			add(part, false)
		}
	}
	if s.Identity.UsesKeys() {
		for _, location := range s.Identity.Locations {
			add(KeyPartAt(location), location.IsBearer())
		}
	}
	return parts
}

func (s *Subject) hasBearer() bool {
	token, _ := s.Bearer()
	return token != ""
}

// KeyPartAt returns the part of a key that reads the same place as an API key's location.
func KeyPartAt(location identity.KeyLocation) key.Part {
	if location.Query != "" {
		return key.Part{Kind: key.Query, Name: location.Query}
	}
	return key.Part{Kind: key.Header, Name: cmp.Or(location.Header, "Authorization")}
}

// KeysForReplay yields, by key part, what a replay needs of the request's headers,
// cookies, query and claims. A value is valid until the next.
func (s *Subject) KeysForReplay() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		source := key.Source{Subject: &s.Subject, Cache: &s.cache}
		for _, part := range s.set.replayParts {
			if part.isBearer && !s.hasBearer() {
				continue
			}
			var present bool
			s.shown, present = part.AppendShown(s.shown[:0], source)
			if present && !yield(part.name, s.shown) {
				return
			}
		}
	}
}
