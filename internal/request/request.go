// Package request is the read-only view of an HTTP request that limits are
// decided on, whichever front door it came through.
package request

import (
	"errors"
	"net/http"
	"net/netip"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/noren/noren/internal/body"
)

// Header gives a request's header lines by canonical name.
// [net/http.Header] is one.
type Header interface {
	Values(name string) []string
}

// Hyphenated returns the canonical name that CGI, WSGI and Rack take a header
// for: they read an underscore as a hyphen.
func Hyphenated(name string) string {
	return textproto.CanonicalMIMEHeaderKey(strings.ReplaceAll(name, "_", "-"))
}

// A Request is what a front door knows of a request.
type Request struct {
	Method string
	Host   string
	Target string // path and query, as sent
	Header Header
	Peer   netip.Addr

	// PeerIsRelayed means that a PROXY header has named Peer.
	PeerIsRelayed bool

	HasBody bool
	Body    *body.Buffer // nil if there is none, or the front door does not see it

	// KeepsCredentials means that the request has credentials which the door cannot
	// take off it. So it does not pass for a preflight, which spends no quota.
	KeepsCredentials bool

	// HTTP is the request itself, for rules that are Go functions. Only the
	// middleware has it.
	HTTP *http.Request

	// LoggedKeys stand in for the headers, cookies, parameters and fields that keys
	// are made of, by key part. Only a request from noren's own log has them.
	LoggedKeys map[string]string
}

// A View is a request with what follows from it. It can be reused.
type View struct {
	Request
	Path     Path
	Query    string
	Hostname string     // Host without port or final dot
	Addr     netip.Addr // the caller, as far as trusted proxies vouch for it

	PeerIsTrusted bool

	// Hops are the addresses that the request came through, from Addr to Peer.
	Hops []netip.Addr

	// Methods are those that a server might take the request for: Method, and then
	// any other that an override names.
	Methods           []string
	hasOverrideHeader bool
}

// errConflict means that a request gives one name two different values, so that
// the upstream might act on the one that was not counted.
var errConflict = errors.New("a key is given twice with different values")

var errTarget = errors.New("the request target holds a '#', a space or a control character")

// Read fills the view from r. An error says why r deserves a 400.
func (v *View) Read(r *Request, proxies *Proxies) error {
	v.Request = *r
	v.Peer = CanonicalAddr(r.Peer)
	v.Hostname = Hostname(r.Host)
	v.PeerIsTrusted = proxies.TrustsPeer(v.Peer, r.PeerIsRelayed)
	v.Hops = append(v.Hops[:0], v.Peer)
	if v.PeerIsTrusted {
		v.Hops = proxies.appendHops(v.Hops, r.Header)
	}
	slices.Reverse(v.Hops)
	v.Addr = v.Hops[0]
	var path string
	path, v.Query, _ = strings.Cut(r.Target, "?")
	v.readMethods()
	if err := v.Path.Read(path); err != nil {
		return err
	}
	if len(v.Methods) > maxMethods {
		return errOverrides
	}
	// Upstreams differ on whether these end the target.
	if strings.ContainsFunc(r.Target, func(c rune) bool { return c == '#' || c <= ' ' || c == 0x7f }) {
		return errTarget
	}
	return nil
}

// SplitURL returns the host, and the path and query as they are spelt. Anything
// but an absolute URL is all target.
func SplitURL(url string) (host, target string) {
	scheme, rest, absolute := strings.Cut(url, "://")
	if !absolute || strings.ContainsAny(scheme, "/?#:") {
		return "", url
	}
	host, target = rest, "/"
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		host, target = rest[:i], "/"+strings.TrimPrefix(rest[i:], "/")
	}
	return host[strings.LastIndexByte(host, '@')+1:], target
}

// Hostname returns host without its port and final dot.
func Hostname(host string) string {
	bracketed := strings.IndexByte(host, ']') + 1
	if i := strings.IndexByte(host[bracketed:], ':'); i >= 0 {
		host = host[:bracketed+i]
	}
	return strings.TrimRight(host, ".")
}

// Port returns the port of an http or https URL, which may leave it out.
func Port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	case u.Scheme == "http":
		return "80"
	default:
		return ""
	}
}

// NetworkOf returns the addresses that count as one caller with addr.
func NetworkOf(addr netip.Addr, ipv6Prefix int) netip.Prefix {
	if addr.Is6() {
		return netip.PrefixFrom(addr, ipv6Prefix).Masked()
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}

// IsLoopback reports whether host, with or without a port, names this machine's
// loopback interface.
func IsLoopback(host string) bool {
	addr, _ := netip.ParseAddr(strings.Trim(Hostname(host), "[]"))
	return addr.IsLoopback() || strings.EqualFold(Hostname(host), "localhost")
}

// IsPreflight reports whether a browser is asking whether it may send a CORS request.
func (v *View) IsPreflight() bool {
	if v.Method != http.MethodOptions || v.HasBody || v.KeepsCredentials || v.hasOverrideHeader {
		return false
	}
	return len(v.Header.Values("Origin")) > 0 && len(v.Header.Values("Access-Control-Request-Method")) > 0
}

// HeaderValue returns the one value of a header, or "".
func (v *View) HeaderValue(name string) (string, error) {
	lines := v.Header.Values(name)
	if len(lines) == 0 {
		return "", nil
	}
	for _, line := range lines[1:] {
		if line != lines[0] {
			return "", errConflict
		}
	}
	return lines[0], nil
}

// Credentials returns the two parts of the Authorization header.
func (v *View) Credentials() (scheme, credentials string, err error) {
	line, err := v.HeaderValue("Authorization")
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return line[:i], strings.TrimSpace(line[i:]), err
	}
	return "", line, err
}

// Bearer returns the request's bearer token, or "".
func (v *View) Bearer() (string, error) {
	scheme, token, err := v.Credentials()
	if !strings.EqualFold(scheme, "Bearer") {
		return "", err
	}
	return token, err
}

// QueryValue returns the one decoded value of a query parameter, or "". Some
// upstreams ignore the case of its name, so that is ignored here too.
func (v *View) QueryValue(name string) (string, error) {
	var value string
	found := false
	for pair := range strings.SplitSeq(v.Query, "&") {
		n, text, _ := strings.Cut(pair, "=")
		if !strings.EqualFold(unescapeQuery(n), name) {
			continue
		}
		text = unescapeQuery(text)
		if found && text != value {
			return "", errConflict
		}
		value, found = text, true
	}
	return value, nil
}

// WithoutParameter returns a query without what [View.QueryValue] would find in it.
func WithoutParameter(query, name string) string {
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		given, _, _ := strings.Cut(pair, "=")
		return strings.EqualFold(unescapeQuery(given), name)
	})
	return strings.Join(pairs, "&")
}

func unescapeQuery(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

// CookieValue returns the one value of a cookie, or "". It is unquoted and
// decoded, as most frameworks would do.
func (v *View) CookieValue(name string) (string, error) {
	var value string
	found := false
	for _, line := range v.Header.Values("Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			n, text, _ := strings.Cut(pair, "=")
			if strings.TrimSpace(n) != name {
				continue
			}
			text = unescapeQuery(strings.Trim(text, " \t\""))
			if found && text != value {
				return "", errConflict
			}
			value, found = text, true
		}
	}
	return value, nil
}
