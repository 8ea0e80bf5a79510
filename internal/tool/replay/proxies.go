package replay

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/tool/logread"
)

// maxProxies bounds the addresses that a proxyTraffic tells apart.
const maxProxies = 10_000

var internalRanges = []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "fc00::/7", "::1/128"}

// proxyTraffic finds the requests for which a proxy was counted in place of the caller.
type proxyTraffic struct {
	settings *request.Proxies

	// Requests whose lines name a caller behind the address that was counted.
	untrustedRequests int64
	untrusted         map[netip.Addr]int64
	hasInternalProxy  bool
	firstCaller       netip.Addr
	hasSeveralCallers bool

	unnamedRequests int64               // from a trusted proxy, with no caller in the line
	trusted         map[netip.Addr]bool // those that have named a caller
}

func newProxyTraffic(settings *request.Proxies) proxyTraffic {
	return proxyTraffic{settings: settings, untrusted: map[netip.Addr]int64{}, trusted: map[netip.Addr]bool{}}
}

func (p *proxyTraffic) observe(e *logread.Entry, view *request.View) {
	for _, hop := range view.Hops[1:] {
		if len(p.trusted) < maxProxies {
			p.trusted[hop] = true
		}
	}
	wasResolved := len(view.Hops) > 1 || (e.Own != nil && e.Own.Peer.IsValid())
	if view.PeerIsTrusted && !wasResolved {
		p.unnamedRequests++
		return
	}
	caller := callerBehind(e, view)
	isSomeonesOwnProxy := logread.IsInternal(caller) && !logread.IsInternal(view.Addr)
	if !caller.IsValid() || caller == view.Addr || isSomeonesOwnProxy {
		return
	}
	p.untrustedRequests++
	p.hasInternalProxy = p.hasInternalProxy || logread.IsInternal(view.Addr)
	p.firstCaller = cmp.Or(p.firstCaller, caller)
	p.hasSeveralCallers = p.hasSeveralCallers || caller != p.firstCaller
	if len(p.untrusted) < maxProxies || p.untrusted[view.Addr] > 0 {
		p.untrusted[view.Addr]++
	}
}

// callerBehind returns the address that a line has behind the one that was counted, if any.
func callerBehind(e *logread.Entry, view *request.View) netip.Addr {
	if e.Own != nil {
		return e.Own.IP
	}
	for _, name := range [...]string{request.XForwardedFor, "X-Real-Ip", "Cf-Connecting-Ip"} {
		lines := e.Header.Values(name)
		if lines == nil {
			continue
		}
		var chain []netip.Addr
		for hop := range strings.SplitSeq(lines[0], ",") {
			addr, _ := netip.ParseAddr(strings.TrimSpace(hop))
			chain = append(chain, request.CanonicalAddr(addr))
		}
		// A peer that is in the chain is the caller, which the server has taken from there.
		next := len(chain) - len(view.Hops)
		if next < 0 || slices.Contains(chain, view.Peer) {
			break
		}
		return chain[next]
	}
	return netip.Addr{}
}

// hasUntrustedProxy reports whether proxies that are not trusted have at least a share of the
// requests. They must name several callers, or the field may hold something else.
func (p *proxyTraffic) hasUntrustedProxy(share float64, requests int64) bool {
	return p.hasSeveralCallers && float64(p.untrustedRequests) >= share*float64(requests)
}

// untrustedNotes says that proxies were counted in place of callers. It says nothing of public
// addresses that sent few of the requests, since some callers have proxies of their own.
func (p *proxyTraffic) untrustedNotes(requests int64, setting string) []string {
	if !p.hasInternalProxy && !p.hasUntrustedProxy(0.1, requests) {
		return nil
	}
	return []string{english.Sprintf("For %d of %d requests, a proxy that is not trusted was counted in place of the caller that it names: %s. "+
		"If it is yours, add it to %s.", p.untrustedRequests, requests, p.busiestUntrusted(), setting)}
}

func (p *proxyTraffic) unnamedNotes() []string {
	if p.unnamedRequests == 0 {
		return nil
	}
	return []string{english.Sprintf("For %s from a trusted proxy, the log has no %s, so the proxy was counted as the caller.",
		requestCount(p.unnamedRequests), p.settings.Header)}
}

func (p *proxyTraffic) busiestUntrusted() string {
	const maxListed = 3
	all := slices.SortedFunc(maps.Keys(p.untrusted), func(a, b netip.Addr) int {
		return cmp.Or(cmp.Compare(p.untrusted[b], p.untrusted[a]), a.Compare(b))
	})
	return listFirst(maxListed, all, netip.Addr.String)
}

// trustedInUse returns the trusted proxies that have named a caller or, if they are many,
// the trusted ranges that they are in.
func (p *proxyTraffic) trustedInUse() (list []string) {
	const maxListed = 8
	addresses := slices.SortedFunc(maps.Keys(p.trusted), netip.Addr.Compare)
	if len(addresses) <= maxListed {
		for _, addr := range addresses {
			list = append(list, addr.String())
		}
		return list
	}
	for _, network := range p.settings.Trusted {
		if slices.ContainsFunc(addresses, network.Contains) {
			list = append(list, network.String())
		}
	}
	return list
}
