package forwardauth

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// The headers in which nginx, Caddy and Traefik describe a request. All three use the
// same ones: each passes on a caller's other headers, so any second spelling
// would be the caller's to choose.
const (
	methodHeader = "X-Forwarded-Method"
	targetHeader = "X-Forwarded-Uri"
	hostHeader   = "X-Forwarded-Host"
)

var errIncomplete = errors.New("the proxy must set X-Forwarded-For, and one each of X-Forwarded-Method, X-Forwarded-Uri and X-Forwarded-Host")

// A description is what a proxy has said of a request. Its header is a copy.
type description struct {
	method, host, target string
	header               http.Header
}

// describeByHeaders reads a question of nginx, Caddy or Traefik.
func describeByHeaders(question *http.Request, _ *rule.Set) (description, error) {
	h := question.Header
	method := h.Get(methodHeader)
	url := h.Get(targetHeader)
	repeated := len(h[methodHeader]) > 1 || len(h[targetHeader]) > 1 || len(h[hostHeader]) > 1
	if method == "" || url == "" || repeated || len(h[request.XForwardedFor]) == 0 {
		return description{}, errIncomplete
	}
	_, target := request.SplitURL(url)
	return description{method: method, host: h.Get(hostHeader), target: target, header: maps.Clone(h)}, nil
}

// originalRequest rebuilds a request as the proxy at asker received it.
func (d *description) originalRequest(asker netip.Addr, rules *rule.Set) request.Request {
	header := d.header
	original := request.Request{Method: d.method, Host: d.host, Target: d.target, Header: header, Peer: asker}
	if peer, ok := takeLastHop(header); ok {
		original.Peer = peer
	}
	if onlyCatchAllTrusts(&rules.Proxies, original.Peer) {
		delete(header, rules.Proxies.Header)
	}

	// The gateway strips the credentials of a preflight, which spends no quota.
	// A proxy does not, so a request that has any must not pass for one.
	if d.method == http.MethodOptions {
		original.KeepsCredentials = slices.ContainsFunc(slices.Collect(maps.Keys(header)), rules.Identity.CarriesCredentials)
	}
	return original
}

// hasLookalike finds a header that the gateway would drop. A proxy would pass it on.
func hasLookalike(header http.Header, rules *rule.Set) bool {
	for name := range header {
		if rules.IsLookalike(name) {
			return true
		}
	}
	return false
}

// takeLastHop removes what the proxy added to X-Forwarded-For: its own peer.
func takeLastHop(header http.Header) (peer netip.Addr, ok bool) {
	chain := strings.Join(header[request.XForwardedFor], ",")
	comma := strings.LastIndexByte(chain, ',')
	delete(header, request.XForwardedFor)
	peer, err := netip.ParseAddr(strings.TrimSpace(chain[comma+1:]))
	if err != nil { // such as nginx's "unix:"
		return peer, false
	}
	if comma >= 0 {
		header.Set(request.XForwardedFor, chain[:comma])
	}
	return request.CanonicalAddr(peer), true
}

// onlyCatchAllTrusts reports whether peer is trusted just by a range of all
// addresses. That lets any proxy ask; it must not let any caller name itself.
func onlyCatchAllTrusts(proxies *request.Proxies, peer netip.Addr) bool {
	return proxies.Trusts(peer) && !slices.ContainsFunc(proxies.Trusted, func(network netip.Prefix) bool {
		return network.Bits() > 0 && network.Contains(peer)
	})
}
