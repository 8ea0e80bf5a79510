package key

import (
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

func (p Part) ofCaller(caller *identity.Caller) parsedPart {
	value := p.ValueOf(caller)
	if p.Kind == Group && caller.Group == "" {
		p = Part{Kind: Client}
	}
	return parsedPart{part: p, stored: value, shown: value, owner: caller}
}

// TextsOf returns a caller's value for each part, if it has them all without a request.
func (k Key) TextsOf(caller *identity.Caller) (texts []string, isComplete bool) {
	for _, part := range k {
		needsRequest := !part.FromCredentials() && part.Kind != Global
		if needsRequest || part.ValueOf(caller) == "" {
			return nil, false
		}
		texts = append(texts, part.ValueOf(caller))
	}
	return texts, true
}

// OfCaller returns a caller's key, if it has one whatever the request.
func (k Key) OfCaller(caller *identity.Caller) (value Value, isComplete bool) {
	if _, isComplete := k.TextsOf(caller); !isComplete {
		return value, false
	}
	for _, part := range k {
		value = value.with(part, part.ofCaller(caller))
	}
	return value, true
}
