package rule

import (
	"slices"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/jsonscan"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/model"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// BodyPaths returns the fields of a body that the rule may read.
func (r *Rule) BodyPaths() []body.Path {
	paths := slices.Concat(r.Match.BodyPaths(), r.Except.BodyPaths())
	for _, part := range r.Key {
		if path := part.BodyPath(); path != "" {
			paths = append(paths, path)
		}
	}
	if r.Cost.ReadsUsage() {
		paths = append(paths, match.ModelPath)
	}
	return paths
}

// MayReadBody reports whether the rule needs the body of any request.
func (r *Rule) MayReadBody() bool { return r.derived.mayReadBody }

// ReadsBodies reports whether any rule does. If not, no request pays for that.
func (s *Set) ReadsBodies() bool { return len(s.bodyPaths) > 0 }

// CountsTokens reports whether a rule has cost: tokens.
func (s *Set) CountsTokens() bool { return s.countsTokens }

// EnforcesTokens reports whether such a rule is no dry run.
func (s *Set) EnforcesTokens() bool { return s.enforcesTokens }

func (s *Set) findBodyPaths() {
	for _, r := range s.Rules {
		paths := r.BodyPaths()
		r.derived.mayReadBody = len(paths) > 0
		s.bodyPaths = append(s.bodyPaths, paths...)
		s.countsTokens = s.countsTokens || r.Cost.Tokens
		s.enforcesTokens = s.enforcesTokens || (r.Cost.Tokens && !r.DryRun)
	}
	slices.Sort(s.bodyPaths)
	s.bodyPaths = slices.Compact(s.bodyPaths)
}

func (s *Subject) forgetBody() {
	s.Fields = nil
	s.ModelOutsideBody = nil
	s.Endpoint = llm.Endpoint{}
	s.Call = nil
	s.BodyErr = nil
}

// readEndpoint notes what the method and path tell of a call to a language model.
func (s *Subject) readEndpoint() {
	if !slices.Contains(s.set.bodyPaths, match.ModelPath) {
		return
	}
	s.Endpoint = llm.EndpointOf(&s.View)
	s.SetModel(model.InPath(s.Method, s.Path.Readings[0]))
}

// SetModel names the request's model in place of its body, unless name is empty.
func (s *Subject) SetModel(name string) {
	if name != "" {
		s.ModelOutsideBody = body.FieldOf(match.ModelPath, name)
	}
}

// ShownModel returns the request's model, or "" if it is unknown. A key in its place
// shows as a digest.
func (s *Subject) ShownModel() string {
	if !s.set.ReadsBodies() {
		return ""
	}
	if text, _ := s.Model().Certain(); s.set.IsCredential(text) {
		return string(key.AppendDigest(nil, text))
	}
	name, _ := key.ModelOf(&s.Subject)
	return name
}

// IsBodyNeededBy reports whether r cannot count the request while its body is unread.
// The route must have been chosen.
func (s *Subject) IsBodyNeededBy(r *Rule) bool {
	if !r.MayReadBody() {
		return false
	}
	if r.Cost.Tokens && s.GuardsOperatorsKey(r) && s.MissingCallerPart(r) != nil {
		return false
	}
	seen := s.SeenBy(r)
	if r.Except.Exempts(seen) {
		return false
	}
	if covered, _ := r.Match.Covers(seen); !covered {
		return r.Match.NeedBody(seen)
	}
	if r.Except.NeedBody(seen) {
		return true
	}

	api := s.Endpoint.API
	if r.Cost.Tokens {
		return api != nil && s.MissingCallerPart(r) == nil
	}
	mayHideUsage := api != nil && api.MayHideUsage() && r.Cost.ReadsUsage()
	return mayHideUsage || r.Key.NeedsBody(&s.Subject)
}

// ReadBody finds the fields that the rules read, and the call if the endpoint is
// metered. If that fails, it sets BodyErr instead.
func (s *Subject) ReadBody() {
	s.Fields, s.Call, s.BodyErr = s.parseBody()
}

// ReleaseBody gives back the memory of the request's body.
func (s *Subject) ReleaseBody() {
	if s.Body != nil {
		s.Body.Release()
		s.Body = nil
	}
	s.Call = nil
}

func (s *Subject) parseBody() (body.Fields, *llm.Call, error) {
	document := body.Document{ContentType: s.Header.Values("Content-Type"), Query: s.Query}
	if s.Body != nil {
		var err error
		document.Bytes, err = s.Body.Plain(s.Header.Values("Content-Encoding"), s.set.MaxBodyBytes)
		if err != nil {
			return nil, nil, err
		}
		document.Sent = s.Body.Bytes()
	}
	if s.Endpoint.API == nil {
		content, err := document.Parse(s.set.bodyPaths, jsonscan.Visitors{})
		return content.Fields, nil, err
	}

	call := llm.NewCall(s.Endpoint.API, document.Bytes)
	content, err := document.Parse(s.set.bodyPaths, call)
	if err == nil {
		err = call.Check()
	}
	if err != nil {
		return nil, nil, err
	}
	if !content.IsJSON {
		call = llm.NewCall(s.Endpoint.API, document.Bytes) // nothing that was read of it can be trusted
	}
	return content.Fields, call, nil
}
