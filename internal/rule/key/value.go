package key

import (
	"errors"
	"net/netip"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// A Source is where a key's values come from.
type Source struct {
	Subject     *match.Subject
	Patterns    match.Conditions // capture param: parts, before the route's do
	IPv6Prefix  int
	Cache       *Cache
	ModelAs     string // unless it is empty, replaces the request's model
	MethodIndex int    // in Subject.Methods; 0 is the method as sent
}

// addressPart stands in for a part that a request lacks.
var addressPart = Part{Kind: IP}

// errCountByAddress is how a kind says that the request has a value, but none
// that can be counted.
var errCountByAddress = errors.New("the value is ambiguous")

// Append adds the key's name in a store to dst. The caller's address stands in for
// a part that is missing, and missing is the first such part.
func (k Key) Append(dst []byte, from Source) (_ []byte, missing *Part, err error) {
	for i, part := range k {
		start := len(dst)
		var counted Part
		dst, counted, err = part.appendValue(dst, from, storedDigestBytes)
		if err != nil {
			return dst, nil, err
		}
		if missing == nil && counted == addressPart && part != addressPart {
			missing = &k[i]
		}
		dst = counted.appendFrame(dst, len(dst)-start)
	}
	return dst, missing, nil
}

// MissingOutsideBody returns the first part that the request lacks, of those that need no body.
func (k Key) MissingOutsideBody(from Source) *Part {
	for i, part := range k {
		if part.Kind.inBody || !part.Optional() {
			continue
		}
		if value, err := part.Kind.read(from, part); value == "" && err == nil && from.Subject.LoggedKeys[part.String()] == "" {
			return &k[i]
		}
	}
	return nil
}

// appendFrame ends a value with its length and its kind, so that no value can
// spell another. Stores hold these names, so they must not change.
func (p Part) appendFrame(dst []byte, valueLength int) []byte {
	dst = append(dst, '|')
	dst = strconv.AppendInt(dst, int64(valueLength), 10)
	if p.Kind == Computed {
		dst = append(dst, "header:key of "...) // its name in stores since format 1
	} else {
		dst = append(dst, p.Kind.word...)
		dst = append(dst, ':')
	}
	dst = append(dst, p.Name...)
	return append(dst, '|')
}

// AppendShown adds the key's values to dst as a person may see them.
func (k Key) AppendShown(dst []byte, from Source) []byte {
	for i, part := range k {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst, _ = part.AppendShown(dst, from)
	}
	return dst
}

// AppendShown adds the part's value or, unless that is present, what stands in for it.
func (p Part) AppendShown(dst []byte, from Source) (_ []byte, present bool) {
	dst, counted, _ := p.appendValue(dst, from, shownDigestBytes)
	return dst, counted == p
}

// appendValue adds the part's value to dst. It returns the part that the value
// belongs to, which is p unless another stands in for it.
func (p Part) appendValue(dst []byte, from Source, digestBytes int) ([]byte, Part, error) {
	s := from.Subject
	if p.Kind == IP || (p.Secret() && s.IsPreflight()) {
		return appendAddress(dst, s.Addr, from.IPv6Prefix), addressPart, nil
	}
	if s.LoggedKeys != nil && p.NeedsOwnLogField() {
		if logged := s.LoggedKeys[p.String()]; logged != "" {
			return append(dst, logged...), p, nil
		}
	}

	value, err := p.Kind.read(from, p)
	switch {
	case errors.Is(err, errCountByAddress):
		return appendAddress(dst, s.Addr, from.IPv6Prefix), Part{Kind: IP, Name: p.Name}, nil
	case value == "" && p.Optional():
		return appendAddress(dst, s.Addr, from.IPv6Prefix), addressPart, err
	case p.Kind == Group && s.Caller.Group == "":
		return append(dst, value...), Part{Kind: Client}, nil // apart from a group of that name
	default:
		return p.appendText(dst, value, from.Cache, digestBytes), p, nil
	}
}

// appendText adds a value in the form that the part's kind keeps it in.
func (p Part) appendText(dst []byte, value string, cache *Cache, digestBytes int) []byte {
	switch {
	case p.Secret():
		return cache.appendDigest(dst, value, digestBytes)
	case p.Kind.caseless:
		return appendFolded(dst, value)
	default:
		return append(dst, value...)
	}
}

func appendAddress(dst []byte, addr netip.Addr, ipv6Prefix int) []byte {
	if addr.Is6() {
		return request.NetworkOf(addr, ipv6Prefix).AppendTo(dst)
	}
	return addr.AppendTo(dst)
}

// appendFolded adds text in one letter case. Going through upper case brings
// together letters such as s and ſ, as comparisons that ignore case do.
func appendFolded(dst []byte, text string) []byte {
	for _, r := range text {
		if r == rune(request.EncodedSlash[0]) {
			r = '/'
		}
		dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
	}
	return dst
}
