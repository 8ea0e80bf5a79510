// Package key says what a rule counts by, and spells that out for one request.
package key

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/rule/match"
)

// A Key is the parts that together name a counter.
type Key []Part

// A Part is one element of a key. Parts can be compared with ==.
type Part struct {
	Kind *Kind
	Name string

	function *Func // of a Computed part
}

// A Func computes a key from a request, or returns "" if the request has none.
type Func func(*http.Request) string

// ComputedBy returns a part whose value is what f returns. Name keeps it apart from others.
func ComputedBy(name string, f Func) Part { return Part{Kind: Computed, Name: name, function: &f} }

// ParsePart reads a part such as "ip" or "header:X-Tenant".
func ParsePart(text string) (Part, error) {
	if strings.Contains(text, ",") {
		return Part{}, errors.New("to combine keys, write a list such as [client, path]")
	}
	word, name, hasName := strings.Cut(text, ":")
	kind := kindCalled(strings.TrimSpace(word))
	if kind == nil || (hasName && kind.naming == unnamed) {
		return Part{}, errors.New("use one of " + listKinds())
	}

	part := Part{Kind: kind, Name: strings.TrimSpace(name)}
	if kind.naming == namedByPath {
		path, err := body.ParsePath(part.Name)
		part.Name = string(path)
		return part, err
	}
	if !kind.allowsName(part.Name) {
		return part, fmt.Errorf("write %s:NAME, where NAME is one word", kind)
	}
	if kind.inHeader {
		part.Name = http.CanonicalHeaderKey(part.Name)
		if part.Name == "Host" {
			return part, errors.New("write it as host")
		}
	}
	return part, nil
}

func kindCalled(word string) *Kind {
	for _, kind := range kinds {
		if kind.word == strings.ToLower(word) {
			return kind
		}
	}
	return nil
}

func listKinds() string {
	var plain, named []string
	for _, kind := range kinds {
		if kind.naming == unnamed {
			plain = append(plain, kind.word)
		} else {
			named = append(named, kind.word+":NAME")
		}
	}
	last := len(named) - 1
	return strings.Join(plain, ", ") + ", or " + strings.Join(named[:last], ", ") + " or " + named[last]
}

func (k *Kind) allowsName(name string) bool {
	switch k.naming {
	case namedByWord:
		return httpguts.ValidHeaderFieldName(name)
	case namedFreely:
		return name != ""
	default:
		return true
	}
}

// String returns the kind as a config writes it.
func (k *Kind) String() string { return k.word }

// String returns the part as a config writes it.
func (p Part) String() string {
	if p.Name == "" {
		return p.Kind.word
	}
	return p.Kind.word + ":" + p.Name
}

// FromCredentials reports whether the part comes from the caller's identity.
func (p Part) FromCredentials() bool { return p.Kind.origin != fromRequest }

// FromToken reports whether the part comes from a verified JWT.
func (p Part) FromToken() bool { return p.Kind.origin == fromToken }

// Secret reports whether the part's value may be a secret, and so is only ever
// kept or shown as a digest.
func (p Part) Secret() bool { return p.Kind.secret }

// Optional reports whether a request can lack the part.
func (p Part) Optional() bool { return p.Kind.optional }

// BodyPath returns the field of the body that the part may read, or "".
func (p Part) BodyPath() body.Path {
	switch {
	case !p.Kind.inBody:
		return ""
	case p.Kind.naming == unnamed:
		return match.ModelPath
	default:
		return body.Path(p.Name)
	}
}

// NamesHeader reports whether the part's name is that of a request header.
func (p Part) NamesHeader() bool { return p.Kind.inHeader }

// NeedsOwnLogField reports whether a replay can learn the part's value only from the
// access log's keys.
func (p Part) NeedsOwnLogField() bool { return p.Kind.secret || p.Kind.unlogged }

// String lists the parts.
func (k Key) String() string {
	parts := make([]string, len(k))
	for i, part := range k {
		parts[i] = part.String()
	}
	return strings.Join(parts, ", ")
}

// Describe says whom the key counts.
func (k Key) Describe() string {
	if k.Has(Global) {
		return "All callers together"
	}
	phrases := make([]string, len(k))
	for i, part := range k {
		phrases[i] = strings.Replace(part.Kind.phrase, "NAME", part.Name, 1)
	}
	return "Each " + strings.Join(phrases, ", on each ")
}

// Has reports whether the key has a part of the given kind.
func (k Key) Has(kind *Kind) bool {
	return slices.ContainsFunc(k, func(p Part) bool { return p.Kind == kind })
}

// IsAddress reports whether the key counts by address, whatever credentials a
// request carries.
func (k Key) IsAddress() bool {
	return k.Has(IP) && !slices.ContainsFunc(k, func(p Part) bool { return p.FromCredentials() || p.Secret() || p.Kind.inBody })
}

// NamesCaller reports whether the key says only who asks, so that one caller has
// one counter whatever it asks for.
func (k Key) NamesCaller() bool {
	return !slices.ContainsFunc(k, func(p Part) bool { return p.Kind.perRequest })
}

// IsReportable reports whether a quota with this key keeps its usage.
func (k Key) IsReportable() bool {
	return !slices.ContainsFunc(k, func(p Part) bool { return !p.Kind.reportable })
}

// NeedsBody reports whether the key cannot be read without the request's body.
func (k Key) NeedsBody(s *match.Subject) bool {
	return slices.ContainsFunc(k, func(p Part) bool {
		isKnown := p.Kind == Model && s.ModelOutsideBody != nil
		return p.Kind.inBody && !isKnown
	})
}

// UsesRoute reports whether the key may depend on the request's route.
func (k Key) UsesRoute() bool {
	return slices.ContainsFunc(k, func(p Part) bool { return p.Kind.usesRoute })
}

// ReadsPath reports whether the key holds some of the request's path.
func (k Key) ReadsPath() bool {
	return slices.ContainsFunc(k, func(p Part) bool { return p.Kind.inPath })
}
