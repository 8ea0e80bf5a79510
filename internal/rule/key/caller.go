package key

import (
	"cmp"
	"iter"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/match"
)

// FindCaller returns the first of callers that has a value for a part that comes
// from credentials, or nil.
func (p Part) FindCaller(callers iter.Seq[*identity.Caller], value string) *identity.Caller {
	subject := new(match.Subject)
	for caller := range callers {
		if p.valueOf(caller, subject) == value {
			return caller
		}
	}
	return nil
}

// ValueOf returns a caller's value for a part that comes from credentials, or "".
func (p Part) ValueOf(caller *identity.Caller) string { return p.valueOf(caller, new(match.Subject)) }

// valueOf overwrites scratch.
func (p Part) valueOf(caller *identity.Caller, scratch *match.Subject) string {
	scratch.Caller = *caller
	value, _ := p.Kind.read(Source{Subject: scratch}, p)
	return value
}

// Shared returns what all callers have in common that share a caller's value for the part.
func (p Part) Shared(caller *identity.Caller) *identity.Caller {
	switch {
	case p.Kind == Group && caller.Group != "":
		return &identity.Caller{Group: caller.Group, Plan: caller.Plan, GroupCalendar: caller.GroupCalendar}
	case p.Kind == Claim:
		return &identity.Caller{Claims: map[string]string{p.Name: p.ValueOf(caller)}, Plan: caller.Plan}
	default:
		return caller
	}
}

// IsSharedBy reports whether the part is a group or a claim that both callers have.
func (p Part) IsSharedBy(a, b *identity.Caller) bool {
	switch p.Kind {
	case Group:
		return a.Group != "" && a.Group == b.Group
	case Claim:
		return a.Claims[p.Name] == b.Claims[p.Name]
	default:
		return false
	}
}

// JoinOwner adds the owner of the part's value to what is known of a key's caller. As
// in a request, an API key's plan comes before a token's.
func (p Part) JoinOwner(known, owner identity.Caller) identity.Caller {
	client, user := owner, known
	if p.FromToken() {
		client, user = known, owner
	}
	hasClient := client.Client != "" || client.Group != ""
	hasToken := user.User != "" || len(user.Claims) > 0
	switch {
	case hasClient && hasToken:
		client.User = user.User
		client.Claims = user.Claims
		client.Plan = cmp.Or(client.Plan, user.Plan)
		return client
	case hasClient:
		return client
	case hasToken:
		return user
	case known.IsKnown():
		return known
	default:
		return owner
	}
}

func (p Part) ofCaller(caller *identity.Caller) parsedPart {
	value := p.ValueOf(caller)
	if p.Kind == Group && caller.Group == "" {
		p = Part{Kind: Client}
	}
	return parsedPart{part: p, stored: value, shown: value, owner: caller}
}

// OfCaller returns a caller's key, if it has one whatever the request.
func (k Key) OfCaller(caller *identity.Caller) (value Value, isComplete bool) {
	for _, part := range k {
		needsRequest := !part.FromCredentials() && part.Kind != Global
		if needsRequest || part.ValueOf(caller) == "" {
			return Value{}, false
		}
		value = value.with(k, part, part.ofCaller(caller))
	}
	return value, true
}
