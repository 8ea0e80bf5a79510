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

// The headers in which a proxy describes a request. All three proxies use the
// same ones: each passes on a caller's other headers, so any second spelling
// would be the caller's to choose.
const (
	methodHeader = "X-Forwarded-Method"
	targetHeader = "X-Forwarded-Uri"
	hostHeader   = "X-Forwarded-Host"
)

var errIncomplete = errors.New("the proxy must set X-Forwarded-For, and one each of X-Forwarded-Method, X-Forwarded-Uri and X-Forwarded-Host")

// originalRequest rebuilds a request as the proxy at asker received it.
func originalRequest(question http.Header, asker netip.Addr, rules *rule.Set) (request.Request, error) {
	method := question.Get(methodHeader)
	url := question.Get(targetHeader)
	repeated := len(question[methodHeader]) > 1 || len(question[targetHeader]) > 1 || len(question[hostHeader]) > 1
	if method == "" || url == "" || repeated || len(question[request.XForwardedFor]) == 0 {
		return request.Request{}, errIncomplete
	}
	header := maps.Clone(question)
	original := request.Request{Method: method, Host: question.Get(hostHeader), Header: header, Peer: asker}
	_, original.Target = request.SplitURL(url)

	if peer, ok := takeLastHop(header); ok {
		original.Peer = peer
	}
	if onlyCatchAllTrusts(&rules.Proxies, original.Peer) {
		delete(header, rules.Proxies.Header)
	}

	// The gateway strips the credentials of a preflight, which spends no quota.
	// A proxy does not, so a request that has any must not pass for one.
	if method == http.MethodOptions {
		original.KeepsCredentials = slices.ContainsFunc(slices.Collect(maps.Keys(header)), rules.Identity.CarriesCredentials)
	}
	return original, nil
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
