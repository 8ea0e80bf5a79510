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
	switch {
	case view.PeerIsTrusted && !wasResolved:
		p.unnamedRequests++
	case namesAnotherCaller(e, view):
		p.untrustedRequests++
		p.hasInternalProxy = p.hasInternalProxy || view.Addr.IsPrivate() || view.Addr.IsLoopback()
		if len(p.untrusted) < maxProxies || p.untrusted[view.Addr] > 0 {
			p.untrusted[view.Addr]++
		}
	}
}

// namesAnotherCaller reports whether the line has an address behind the one that was counted.
func namesAnotherCaller(e *logread.Entry, view *request.View) bool {
	if e.Own != nil {
		return e.Own.IP != view.Addr
	}
	for _, name := range [...]string{request.XForwardedFor, "X-Real-Ip", "Cf-Connecting-Ip"} {
		lines := e.Header.Values(name)
		if lines == nil {
			continue
		}
		chain := strings.Split(lines[0], ",")
		next := len(chain) - len(view.Hops)
		if next < 0 {
			return false
		}
		addr, err := netip.ParseAddr(strings.TrimSpace(chain[next]))
		return err == nil && request.CanonicalAddr(addr) != view.Addr
	}
	return false
}

// untrustedNotes passes over a few public addresses, since some callers have proxies of their own.
func (p *proxyTraffic) untrustedNotes(requests int64, setting string) []string {
	if p.untrustedRequests == 0 || (!p.hasInternalProxy && 10*p.untrustedRequests < requests) {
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
	var listed []string
	for _, addr := range all[:min(len(all), maxListed)] {
		listed = append(listed, addr.String())
	}
	text := strings.Join(listed, ", ")
	if len(all) > maxListed {
		text += english.Sprintf(" and %d more", len(all)-maxListed)
	}
	return text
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
