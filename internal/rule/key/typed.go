package key

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
)

// A Typed is a key that a person has typed, as the access log shows it or with
// the real value in place of a digest.
type Typed struct {
	Stored string
	Shown  string
	Caller identity.Caller // as far as the key tells, or an owner is known
}

var errShortDigest = errors.New("a short digest finds only a key that is among the busiest; give the value itself")

// redactedSegment finds what [AppendDigest] has put in a path.
var redactedSegment = regexp.MustCompile(`(^|/)sha256:[0-9a-f]{8}(/|$)`)

// ParseTyped reads the key's values, with spaces between them. owner returns the
// known caller that a value stands for under a part, or nil. redact takes the
// secrets out of a path.
func (k Key) ParseTyped(
	text string, ipv6Prefix int, owner func(Part, string) (*identity.Caller, error), redact func(path string) string,
) (typed Typed, err error) {
	values := strings.SplitN(strings.TrimSpace(text), " ", len(k))
	if !k.Has(Global) && (len(values) < len(k) || values[0] == "") {
		return typed, fmt.Errorf("the limit's key is %s; give its value, or several with spaces between them", k)
	}
	var stored []byte
	var shown []string
	for i, part := range k {
		value, start := values[i], len(stored)
		addr, isAddress := parseAddress(value)
		if known, err := owner(part, value); known != nil {
			typed.Caller, isAddress, value = *known, false, part.ValueOf(known)
		} else if err != nil && !isAddress {
			return typed, err
		}
		switch {
		case part.Kind == IP && !isAddress:
			return typed, errors.New("the limit counts by address, so give an IP address")
		case part.Kind == IP || part.Optional() && isAddress:
			if part.FromCredentials() {
				typed.Caller.Plan = identity.Anonymous
			}
			stored, part = appendAddress(stored, addr, ipv6Prefix), Part{Kind: IP}
		case part.Kind == Global:
			stored = append(stored, Global...)
		case part.Secret() && strings.HasPrefix(value, digestPrefix):
			if len(value) < len(digestPrefix)+2*storedDigestBytes {
				return typed, errShortDigest
			}
			stored = append(stored, strings.ToLower(value[:len(digestPrefix)+2*storedDigestBytes])...)
		case part.Secret():
			if _, credentials, found := strings.Cut(value, " "); found && part.Name == "Authorization" {
				value = credentials
			}
			stored = new(Digests).append(stored, value, storedDigestBytes)
		case (part.Kind == Param || part.Kind == Path) && redactedSegment.MatchString(value):
			return typed, errShortDigest
		case part.Kind == Host:
			stored = appendFolded(stored, request.Hostname(value))
		case part.Kind == Method || part.Kind == Param || part.Kind == Path:
			value = cmp.Or(strings.TrimSuffix(value, "/"), "/")
			stored = appendFolded(stored, value)
		default:
			if part.Kind == Group && typed.Caller.Group == "" && typed.Caller.Client == value {
				part = Part{Kind: Client}
			}
			stored = append(stored, value...)
		}
		switch {
		case part.Secret():
			value = string(stored[start : start+len(digestPrefix)+2*shownDigestBytes])
		case part.Kind == Param || part.Kind == Path:
			value = string(appendFolded(nil, redact(value)))
		default:
			value = string(stored[start:])
		}
		shown, stored = append(shown, value), part.frame(stored, len(stored)-start)
	}
	typed.Stored, typed.Shown = string(stored), strings.Join(shown, " ")
	return typed, nil
}

func parseAddress(text string) (netip.Addr, bool) {
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.Addr().Unmap(), true
	}
	addr, err := netip.ParseAddr(text)
	return request.Plain(addr), err == nil
}

// ValueOf returns what a part that comes from credentials is for caller.
func (p Part) ValueOf(caller *identity.Caller) string {
	switch p.Kind {
	case Client:
		return caller.Client
	case Group:
		return cmp.Or(caller.Group, caller.Client)
	case User:
		return caller.User
	default:
		return caller.Claims[p.Name]
	}
}
