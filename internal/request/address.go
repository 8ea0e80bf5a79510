package request

import (
	"net/netip"
	"slices"
	"strings"
)

// The headers that hold a chain of addresses. Any other holds just one.
const (
	XForwardedFor = "X-Forwarded-For"
	Forwarded     = "Forwarded"
)

// The headers that hold the host and the scheme that the caller used.
const (
	XForwardedHost  = "X-Forwarded-Host"
	XForwardedProto = "X-Forwarded-Proto"
)

// Proxies says which peers may name the caller's address, and in which header.
type Proxies struct {
	Trusted []netip.Prefix
	Header  string // in canonical form

	// ProxyProtocol means that they begin each connection to the gateway with a PROXY header.
	ProxyProtocol bool
}

// Trusts reports whether peer is a trusted proxy.
func (p *Proxies) Trusts(peer netip.Addr) bool {
	for _, network := range p.Trusted {
		if network.Contains(peer) {
			return true
		}
	}
	return false
}

// TrustsPeer is Trusts for a peer that may be relayed: not the socket's own, but named
// by a PROXY header.
func (p *Proxies) TrustsPeer(peer netip.Addr, isRelayed bool) bool {
	if isRelayed {
		return p.trustsHop(peer)
	}
	return p.Trusts(peer)
}

// SendsHeader reports whether a connection from peer must begin with a PROXY header.
func (p *Proxies) SendsHeader(peer netip.Addr) bool { return p.ProxyProtocol && p.Trusts(peer) }

// FromUntrustedProxy reports whether the peer looks like a proxy that the
// operator has forgotten to trust.
func (v *View) FromUntrustedProxy(p *Proxies) bool {
	isLocal := v.Peer.IsPrivate() || v.Peer.IsLoopback()
	if !isLocal || v.PeerIsTrusted {
		return false
	}
	hasHeader := func(name string) bool { return len(v.Header.Values(name)) > 0 }
	return hasHeader(p.Header) || hasHeader(Forwarded) || hasHeader("X-Real-Ip")
}

// trustsHop is Trusts for an address within a header. A range of all
// addresses does not count there, or what the caller wrote would be believed.
func (p *Proxies) trustsHop(hop netip.Addr) bool {
	for _, network := range p.Trusted {
		if network.Bits() > 0 && network.Contains(hop) {
			return true
		}
	}
	return false
}

// appendHops adds the addresses behind a trusted peer, up to the caller's.
//
// It walks the header from the right, where trusted proxies wrote it. What
// lies left of the first untrusted address is the caller's own claim. A hop
// that is not an address ends the walk at the proxy that wrote it.
func (p *Proxies) appendHops(hops []netip.Addr, header Header) []netip.Addr {
	isChain := p.Header == XForwardedFor || p.Header == Forwarded
	for _, rest := range slices.Backward(header.Values(p.Header)) {
		for rest != "" {
			var hop string
			rest, hop = cutLast(rest, ',')
			if hop == "" {
				continue
			}
			if p.Header == Forwarded {
				hop = forParameter(hop)
			}
			addr, ok := parseHop(hop)
			if !ok {
				return hops
			}
			hops = append(hops, addr)
			if !isChain || !p.trustsHop(addr) {
				return hops
			}
		}
	}
	return hops
}

// cutLast cuts at the last separator outside quotes. Reading from the right
// means that a quote left open by the caller cannot swallow what a proxy added.
func cutLast(list string, separator byte) (rest, last string) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == '"':
			escaped := quoted && i > 0 && list[i-1] == '\\'
			if !escaped {
				quoted = !quoted
			}
		case list[i] == separator && !quoted:
			return list[:i], strings.TrimSpace(list[i+1:])
		}
	}
	return "", strings.TrimSpace(list)
}

// forParameter returns the value of "for" in an element of the Forwarded header, or "".
func forParameter(element string) string {
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';')
		name, value, _ := strings.Cut(pair, "=")
		if strings.EqualFold(name, "for") {
			return strings.Trim(value, `"`)
		}
	}
	return ""
}

// parseHop reads an address that may have brackets or a port.
func parseHop(hop string) (netip.Addr, bool) {
	if inside, bracketed := strings.CutPrefix(hop, "["); bracketed {
		hop, _, _ = strings.Cut(inside, "]")
	} else if strings.Count(hop, ":") == 1 {
		hop, _, _ = strings.Cut(hop, ":")
	}
	addr, err := netip.ParseAddr(hop)
	return CanonicalAddr(addr), err == nil
}

// CanonicalAddr returns the canonical form of an address: not IPv4-mapped, and without a zone.
func CanonicalAddr(addr netip.Addr) netip.Addr {
	return addr.Unmap().WithZone("")
}

// DefaultIPv6Prefix is how much of an IPv6 address one subscriber is taken to hold.
const DefaultIPv6Prefix = 64
