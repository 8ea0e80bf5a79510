package key

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// A Value is one caller's key under one rule.
type Value struct {
	Stored   string
	Shown    string
	Reported string          // its name in a report, if the rule has one
	Caller   identity.Caller // as far as the key tells, or an owner is known

	ByAddress bool   // an address stands in for a part
	Model     string // if that is a part
}

// An OwnerFinder returns the caller that a text stands for under a part that comes from
// credentials. It returns nil if that is not known, and an error if there can be none.
type OwnerFinder func(part Part, text string) (*identity.Caller, error)

// A Parser reads keys that an operator has typed, as the access log shows them or
// with the real value in place of a digest.
type Parser struct {
	IPv6Prefix int
	FindOwner  OwnerFinder
	Routes     []*match.Route

	// Redact takes the secrets out of a path.
	Redact func(path string) string
}

var errShortDigest = errors.New("a short digest finds only a key that is among the busiest; give the value itself")

// redactedSegment finds what [AppendDigest] has put in a path.
var redactedSegment = regexp.MustCompile(`(^|/)sha256:[0-9a-f]{8}(/|$)`)

// maxReadings bounds the keys that one set of texts can name.
const maxReadings = 16

// Parse reads a text for each of k's parts. An address in place of a part that a request
// can lack may be its value, or may stand in for it. So there can be several keys, of
// which the likeliest is first.
func (p Parser) Parse(k Key, texts []string) ([]Value, error) {
	if k.Has(Global) && len(texts) == 0 {
		texts = make([]string, len(k))
	}
	if len(texts) != len(k) {
		return nil, fmt.Errorf("the limit's key is %s; give its value, or one for each part", k)
	}
	values := []Value{{}}
	for i, part := range k {
		readings, err := p.parsePart(part, strings.TrimSpace(texts[i]))
		if err != nil {
			return nil, err
		}
		var longer []Value
		for _, value := range values {
			for _, reading := range readings {
				longer = append(longer, value.with(k, part, reading))
			}
		}
		values = longer[:min(len(longer), maxReadings)]
	}
	return values, nil
}

type parsedPart struct {
	part          Part // the one asked for, or another that stands in for it
	stored, shown string
	owner         *identity.Caller // may be nil
}

// with returns the value with one more of k's parts.
func (v Value) with(k Key, asked Part, parsed parsedPart) Value {
	if v.Stored != "" {
		v.Shown += " "
		v.Reported += " "
	}
	v.Reported += string(k.respell([]byte(parsed.shown), 0))
	v.Shown += parsed.shown
	v.Stored += parsed.stored + string(parsed.part.appendFrame(nil, len(parsed.stored)))
	v.ByAddress = v.ByAddress || (parsed.part.Kind == IP && asked.Kind != IP)
	if parsed.part.Kind == Model {
		v.Model = parsed.stored
	}
	if parsed.owner != nil {
		v.Caller = asked.JoinOwner(v.Caller, *parsed.owner)
	}
	return v
}

func (p Parser) parsePart(part Part, text string) ([]parsedPart, error) {
	addr, isAddress := ParseAddress(text)
	address := string(appendAddress(nil, addr, p.IPv6Prefix))
	asAddress := parsedPart{part: addressPart, stored: address, shown: address}
	if part.FromCredentials() {
		asAddress.owner = &identity.Caller{Plan: identity.Anonymous}
	}
	switch {
	case part.Kind == IP && !isAddress:
		return nil, errors.New("the limit counts by address, so give an IP address")
	case part.Kind == IP:
		return []parsedPart{asAddress}, nil
	case text == "" && part.Optional():
		return nil, fmt.Errorf("a request without %s is counted by its address, so give that address in its place", part)
	}

	asValue, err := p.parseValue(part, text)
	switch {
	case !isAddress || !part.Optional() || asValue.owner != nil:
		return []parsedPart{asValue}, err
	case err != nil:
		return []parsedPart{asAddress}, nil
	case part.Kind == Cookie: // see errCountByAddress
		twoCookies := parsedPart{part: Part{Kind: IP, Name: part.Name}, stored: address, shown: address}
		return []parsedPart{asAddress, asValue, twoCookies}, nil
	default:
		return []parsedPart{asAddress, asValue}, nil
	}
}

func (p Parser) parseValue(part Part, text string) (parsedPart, error) {
	if part.FromCredentials() {
		owner, err := p.FindOwner(part, text)
		if owner != nil {
			return part.ofCaller(owner), nil
		}
		return parsedPart{part: part, stored: text, shown: text}, err
	}
	if part.Secret() {
		return parseSecret(part, text)
	}
	if part.Kind == Route {
		return p.parseRoute(part, text)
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

func (p Parser) parseRoute(part Part, name string) (parsedPart, error) {
	if slices.ContainsFunc(p.Routes, func(route *match.Route) bool { return route.Name == name }) {
		return parsedPart{part: part, stored: name, shown: name}, nil
	}
	if name == NoRoute || name == "" {
		return parsedPart{part: part}, nil
	}
	return parsedPart{}, errors.New("no route has that name; for requests without a route, write " + NoRoute)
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

// ParseAddress also takes the first address of a range, as the log shows an IPv6 network.
func ParseAddress(text string) (netip.Addr, bool) {
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.Addr().Unmap(), true
	}
	addr, err := netip.ParseAddr(text)
	return request.CanonicalAddr(addr), err == nil
}
