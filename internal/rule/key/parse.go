package key

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// A Value is one caller's key under one rule.
type Value struct {
	Stored string
	Shown  string
	Caller identity.Caller // as far as the key tells, or an owner is known
}

// A Parser reads keys that an operator has typed, as the access log shows them or
// with the real value in place of a digest.
type Parser struct {
	IPv6Prefix int

	// Owner returns the known caller that a text stands for under a part, or nil.
	Owner func(part Part, text string) (*identity.Caller, error)

	// Redact takes the secrets out of a path.
	Redact func(path string) string
}

var errShortDigest = errors.New("a short digest finds only a key that is among the busiest; give the value itself")

// redactedSegment finds what [AppendDigest] has put in a path.
var redactedSegment = regexp.MustCompile(`(^|/)sha256:[0-9a-f]{8}(/|$)`)

// Parse reads the values of k's parts, with spaces between them.
func (p Parser) Parse(k Key, text string) (Value, error) {
	var value Value
	texts := strings.SplitN(strings.TrimSpace(text), " ", len(k))
	incomplete := len(texts) < len(k) || texts[0] == ""
	if incomplete && !k.Has(Global) {
		return value, fmt.Errorf("the limit's key is %s; give its value, or several with spaces between them", k)
	}

	var stored []byte
	var shown []string
	for i, part := range k {
		parsed, err := p.parsePart(part, texts[i], &value.Caller)
		if err != nil {
			return value, err
		}
		stored = append(stored, parsed.stored...)
		stored = parsed.part.appendFrame(stored, len(parsed.stored))
		shown = append(shown, parsed.shown)
	}
	value.Stored = string(stored)
	value.Shown = strings.Join(shown, " ")
	return value, nil
}

type parsedPart struct {
	part          Part // the one asked for, or another that stands in for it
	stored, shown string
}

// parsePart also sets caller, if the text tells who that is.
func (p Parser) parsePart(part Part, text string, caller *identity.Caller) (parsedPart, error) {
	addr, isAddress := parseAddress(text)
	owner, err := p.Owner(part, text)
	switch {
	case owner != nil:
		*caller = *owner
		text = part.valueOf(owner, new(match.Subject))
	case isAddress && (part.Kind == IP || part.Optional()):
		if part.FromCredentials() {
			caller.Plan = identity.Anonymous
		}
		address := string(appendAddress(nil, addr, p.IPv6Prefix))
		return parsedPart{part: addressPart, stored: address, shown: address}, nil
	case err != nil:
		return parsedPart{}, err
	case part.Kind == IP:
		return parsedPart{}, errors.New("the limit counts by address, so give an IP address")
	}

	if part.Kind == Group && caller.Group == "" && caller.Client == text {
		part = Part{Kind: Client}
	}
	if part.Secret() {
		return parseSecret(part, text)
	}
	if part.Kind.inPath && redactedSegment.MatchString(text) {
		return parsedPart{}, errShortDigest
	}
	text = part.clean(text)
	stored := string(part.appendText(nil, text, nil, 0))
	if part.Kind.inPath {
		return parsedPart{part: part, stored: stored, shown: string(appendFolded(nil, p.Redact(text)))}, nil
	}
	return parsedPart{part: part, stored: stored, shown: stored}, nil
}

// parseSecret takes the secret itself, or its whole digest.
func parseSecret(part Part, text string) (parsedPart, error) {
	const storedLength = len(digestPrefix) + 2*storedDigestBytes
	const shownLength = len(digestPrefix) + 2*shownDigestBytes

	var stored string
	switch {
	case !strings.HasPrefix(text, digestPrefix):
		stored = string(part.appendText(nil, part.clean(text), new(Cache), storedDigestBytes))
	case len(text) < storedLength:
		return parsedPart{}, errShortDigest
	default:
		stored = strings.ToLower(text[:storedLength])
	}
	return parsedPart{part: part, stored: stored, shown: stored[:shownLength]}, nil
}

func (p Part) clean(typed string) string {
	if p.Kind.clean == nil {
		return typed
	}
	return p.Kind.clean(typed, p)
}

func parseAddress(text string) (netip.Addr, bool) {
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.Addr().Unmap(), true
	}
	addr, err := netip.ParseAddr(text)
	return request.CanonicalAddr(addr), err == nil
}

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

// valueOf reads the part from a caller alone. It overwrites scratch.
func (p Part) valueOf(caller *identity.Caller, scratch *match.Subject) string {
	scratch.Caller = *caller
	value, _ := p.Kind.read(Source{Subject: scratch}, p)
	return value
}
