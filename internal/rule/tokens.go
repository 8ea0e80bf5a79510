package rule

import (
	"slices"
	"strings"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/model"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

var anyModel = body.Unknown(match.ModelPath)

// SeenBy returns the request as r's conditions are to see it. To a rule that counts
// tokens, a batch or a WebSocket may call any model, whichever it claims.
func (s *Subject) SeenBy(r *Rule) *match.Subject {
	if !r.Cost.Tokens || s.Endpoint.API != nil || s.Endpoint.IsFree {
		return &s.Subject
	}
	namesItsModel := s.ModelOutsideBody != nil || model.MayBeInBody(s.Method, s.Path.Readings[0])
	if namesItsModel && len(s.Methods) == 1 {
		return &s.Subject
	}
	doubted := s.Subject
	doubted.ModelOutsideBody = anyModel
	return &doubted
}

// UsesOperatorsKey reports whether the request's route gives the upstream a key of its own.
func (s *Subject) UsesOperatorsKey() bool { return s.Route != nil && s.Route.SetsCredentials }

// GuardsOperatorsKey reports whether r, which counts tokens, is to insist on its key even
// if it does not count the request. To exempt a path or a model is not to hand the
// operator's key to strangers.
func (s *Subject) GuardsOperatorsKey(r *Rule) bool {
	if r.OnMissingKey != Reject || !s.UsesOperatorsKey() || s.IsPreflight() {
		return false
	}
	return r.Match.CoversButForBody(&s.Subject) && !r.Except.ExemptsCaller(&s.Subject)
}

// MissingCallerPart returns what keeps r, which counts tokens, from counting the request
// whatever its body holds, or nil.
func (s *Subject) MissingCallerPart(r *Rule) *key.Part {
	if r.OnMissingKey == CountByAddress {
		return nil
	}
	tellsCallersApart := slices.ContainsFunc(r.Key, func(p key.Part) bool { return p.Optional() && p.BodyPath() == "" })
	if tellsCallersApart {
		return r.Key.MissingOutsideBody(s.KeySource(r))
	}

	// Every request has a key such as ip or global. On the operator's key, it needs a caller too.
	switch {
	case !s.UsesOperatorsKey() || s.Caller.Client != "" || s.Caller.User != "":
		return nil
	case s.set.Identity.UsesKeys():
		return &key.Part{Kind: key.Client}
	case s.set.Identity.Tokens != nil:
		return &key.Part{Kind: key.User}
	default:
		return nil
	}
}

// IsSigned reports whether the API may check a signature that an edit of the body would
// break. Where the route sets the credentials, the caller's signature is never seen.
func (s *Subject) IsSigned() bool {
	if s.UsesOperatorsKey() {
		return false
	}
	authorization, _ := s.HeaderValue("Authorization")
	return strings.HasPrefix(authorization, "AWS4-") || len(s.Header.Values("Signature-Input")) > 0
}

// KeepsUsageHidden reports whether the call is a stream that will not tell its usage, and
// cannot be made to. Any caller can claim a signature, so it costs the most that it could.
func (s *Subject) KeepsUsageHidden() bool {
	return s.Call != nil && s.Call.HidesUsage() && s.IsSigned()
}
