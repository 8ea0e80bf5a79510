package key

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/match"
)

// A Source is where a key's values come from.
type Source struct {
	Subject    *match.Subject
	Patterns   match.Conditions // capture param: parts, before the route's do
	IPv6Prefix int
	Digests    *Digests
	Method     int // indexes Subject.Methods; 0 is the method as sent
}

// Digests are this long in a store, where they must not collide, and in a log,
// where they are read.
const (
	storedDigestBytes = 16
	shownDigestBytes  = 4
)

// Append adds the key's name in a store to dst. Each value is framed by its
// kind and its length, so that none can spell another. The caller's address
// stands in for a part that is missing, and missing is the first such part.
func (k Key) Append(dst []byte, from Source) (_ []byte, missing *Part, err error) {
	for i, part := range k {
		start := len(dst)
		var counted Part
		if dst, counted, err = part.appendValue(dst, from, storedDigestBytes); err != nil {
			return dst, nil, err
		}
		if counted.Kind == IP && part.Kind != IP && counted.Name == "" && missing == nil {
			missing = &k[i]
		}
		dst = counted.frame(dst, len(dst)-start)
	}
	return dst, missing, nil
}

// frame ends a value of the given length.
func (p Part) frame(dst []byte, length int) []byte {
	dst = strconv.AppendInt(append(dst, '|'), int64(length), 10)
	return append(append(append(append(dst, p.Kind...), ':'), p.Name...), '|')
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

// appendValue adds the part's value to dst, and returns what that value is.
func (p Part) appendValue(dst []byte, from Source, digestBytes int) ([]byte, Part, error) {
	s := from.Subject
	var value string
	var err error
	if p.Secret() && s.IsPreflight() {
		p = Part{Kind: IP}
	}
	if s.Digests != nil && p.Secret() {
		if digest := s.Digests[p.String()]; digest != "" {
			return append(dst, digest...), p, nil
		}
	}
	switch p.Kind {
	case IP:
	case Global:
		return append(dst, Global...), p, nil
	case Host:
		return appendFolded(dst, s.Hostname), p, nil
	case Path:
		return appendFolded(dst, cmp.Or(s.Path.Readings[0], "/")), p, nil
	case Method:
		method := s.Methods[from.Method]
		if strings.EqualFold(method, "HEAD") {
			return append(dst, "get"...), p, nil
		}
		return appendFolded(dst, method), p, nil
	case Route:
		if route := s.CountedRoute(from.Method); route != nil {
			value = route.Name
		}
		return append(dst, value...), p, nil
	case Param:
		if value = from.param(p.Name); value != "" {
			return appendFolded(dst, value), p, nil
		}
	case Client:
		value = s.Caller.Client
	case User:
		value = s.Caller.User
	case Claim:
		value = s.Caller.Claims[p.Name]
	case Group:
		if value = s.Caller.Group; value == "" {
			value, p = s.Caller.Client, Part{Kind: Client}
		}
	case Header:
		if p.Name == "Authorization" {
			_, value, err = s.Credentials() // the scheme can be respelt at will
		} else {
			value, err = s.HeaderValue(p.Name)
		}
	case Query:
		value, err = s.QueryValue(p.Name)
	case Cookie:
		if value, err = s.CookieValue(p.Name); err != nil {
			// Browsers do send two cookies of one name. That is no reason to
			// refuse them, nor to let them skip the limit.
			return appendAddress(dst, s.Addr, from.IPv6Prefix), Part{IP, p.Name}, nil
		}
	}

	switch {
	case value == "":
		return appendAddress(dst, s.Addr, from.IPv6Prefix), Part{Kind: IP}, err
	case p.Secret():
		return from.Digests.append(dst, value, digestBytes), p, nil
	default:
		return append(dst, value...), p, nil
	}
}

const digestPrefix = "sha256:"

// AppendDigest adds a secret to dst as a person may see it.
func AppendDigest(dst []byte, secret string) []byte {
	var digests Digests
	return digests.append(dst, secret, shownDigestBytes)
}

// Digests spares a request from hashing one value for each limit that counts by it.
type Digests struct {
	value string
	sum   [sha256.Size]byte
}

// Forget must be called between requests.
func (d *Digests) Forget() { d.value = "" }

func (d *Digests) append(dst []byte, value string, length int) []byte {
	if d.value == "" || d.value != value {
		d.value = value
		d.sum = sha256.Sum256(unsafe.Slice(unsafe.StringData(value), len(value))) // a copy would allocate
	}
	return hex.AppendEncode(append(dst, digestPrefix...), d.sum[:length])
}

func (from Source) param(name string) string {
	value := from.Patterns.Param(from.Subject, name)
	if route := from.Subject.CountedRoute(from.Method); value == "" && route != nil {
		return route.Match.Param(from.Subject, name)
	}
	return value
}

func appendAddress(dst []byte, addr netip.Addr, ipv6Prefix int) []byte {
	if addr.Is6() {
		return netip.PrefixFrom(addr, ipv6Prefix).Masked().AppendTo(dst)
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
