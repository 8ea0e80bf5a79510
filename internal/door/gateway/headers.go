package gateway

import (
	"slices"

	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
)

// passesOn reports whether a header of the caller's goes to the upstream as it is.
func (x *exchange) passesOn(name string) bool {
	rules := x.Rules()
	withheld := rules.Identity.CarriesCredentials(name) && x.Verdict.Subject.IsPreflight()
	if withheld || rules.IsLookalike(name) || x.isSet(name) {
		return false
	}
	return !rules.IsReserved(name) || x.takesProxysWord(name)
}

// takesProxysWord reports whether a reserved header comes from a trusted proxy, and
// is not among those that [exchange.addForwarding] writes.
func (x *exchange) takesProxysWord(name string) bool {
	rules := x.Rules()
	if !rules.Proxies.Trusts(x.Verdict.Subject.Peer) {
		return false
	}
	switch name {
	case request.Forwarded, request.XForwardedFor, request.XForwardedHost, request.XForwardedProto, rules.Proxies.Header:
		return false
	}
	if slices.Contains(request.AddressHeaders, name) {
		return rules.DecidingHeaders[name]
	}
	return request.IsProxyHeader(name)
}

// isSet reports whether the route, or a cost in the response, rules a header.
func (x *exchange) isSet(name string) bool {
	_, set := x.upstream.SetHeaders[name]
	return set || len(x.tally.needs.CostPaths) > 0 && name == "Accept-Encoding"
}

// ownHeaders sets f to the headers that the upstream gets from the gateway.
func (x *exchange) ownHeaders(f *header.Fields, secure bool) {
	f.Reset()
	s := &x.Verdict.Subject
	add := func(name, value string) {
		if !x.isSet(name) {
			f.Add(name, value)
		}
	}
	x.addForwarding(f, add, secure)
	s.Caller.Announce(add)

	encodings := s.Header.Values("Accept-Encoding")
	for name, value := range x.upstream.SetHeaders {
		switch {
		case name == "Host":
		case name == "Accept-Encoding" && len(x.tally.needs.CostPaths) > 0:
			encodings = []string{value}
		case value != "" && !s.IsPreflight(): // nor does a preflight get our own credentials
			f.Add(name, value)
		}
	}
	if len(x.tally.needs.CostPaths) > 0 {
		f.Add("Accept-Encoding", meter.ReadableEncoding(encodings))
	}
}

// addForwarding describes the connection, or keeps a trusted proxy's description.
func (x *exchange) addForwarding(f *header.Fields, add func(name, value string), secure bool) {
	s, proxies := &x.Verdict.Subject, &x.Rules().Proxies
	trusted := proxies.Trusts(s.Peer)
	claims := func(name string) []string {
		if !trusted {
			return nil
		}
		return s.Header.Values(name)
	}
	keep := func(name, otherwise string) {
		lines := claims(name)
		for _, line := range lines {
			add(name, line)
		}
		if len(lines) == 0 && otherwise != "" {
			add(name, otherwise)
		}
	}

	if !x.isSet(request.XForwardedFor) {
		f.AddAddresses(request.XForwardedFor, s.Hops...)
	}
	keep(request.XForwardedHost, s.Host)
	if secure {
		keep(request.XForwardedProto, "https")
	} else {
		keep(request.XForwardedProto, "http")
	}
	if trusted {
		x.addCallersAddress(f)
	}
}

// addCallersAddress writes the counted address into the other headers that came
// with one. A proxy sets few of them, and passes on the rest as the caller made them up.
func (x *exchange) addCallersAddress(f *header.Fields) {
	s := &x.Verdict.Subject
	restate := func(name string) {
		if len(s.Header.Values(name)) > 0 && !x.isSet(name) && !x.takesProxysWord(name) {
			f.AddAddresses(name, s.Addr)
		}
	}
	for _, name := range request.AddressHeaders {
		restate(name)
	}
	own := x.Rules().Proxies.Header
	if !slices.Contains(request.ForwardingHeaders, own) && !slices.Contains(request.AddressHeaders, own) {
		restate(own)
	}
	if element := s.ForwardedElement(); element != "" && !x.isSet(request.Forwarded) {
		f.Add(request.Forwarded, element)
	}
}
