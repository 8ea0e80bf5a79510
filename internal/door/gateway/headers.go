package gateway

import (
	"slices"

	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/request"
)

// passesOn reports whether a header of the caller's goes to the upstream as it is.
func (x *exchange) passesOn(name string) bool {
	if request.IsIDHeader(name) {
		return false // writeOwnHeaders adds the id
	}
	rules := x.visit.Rules()
	withheld := rules.Identity.CarriesCredentials(name) && x.visit.Subject.IsPreflight()
	if withheld || x.isReplacedKey(name) || rules.IsLookalike(name) || x.isOverridden(name) || x.visit.IsStale(name) {
		return false
	}
	return !rules.IsReserved(name) || x.isVouchedFor(name)
}

// isReplacedKey reports whether a header may hold the caller's own key, on a route that
// gives the upstream another.
func (x *exchange) isReplacedKey(name string) bool {
	return x.visit.Subject.UsesOperatorsKey() && x.visit.Rules().HoldsCallersKey(name)
}

// queryWithoutKey is isReplacedKey for the query. It returns what is to be forwarded.
func (x *exchange) queryWithoutKey() (query string, changed bool) {
	query = x.visit.Subject.Query
	if !x.visit.Subject.UsesOperatorsKey() {
		return query, false
	}
	for _, location := range x.visit.Rules().Identity.Locations {
		if location.Query != "" {
			query = request.WithoutParameter(query, location.Query)
		}
	}
	return query, query != x.visit.Subject.Query
}

// isVouchedFor reports whether a reserved header comes from a trusted proxy, and
// is not among those that [exchange.addForwarding] writes.
func (x *exchange) isVouchedFor(name string) bool {
	rules := x.visit.Rules()
	if !x.visit.Subject.PeerIsTrusted {
		return false
	}
	switch name {
	case request.Forwarded, request.XForwardedFor, request.XForwardedHost, request.XForwardedProto, rules.Proxies.Header:
		return false
	}
	if slices.Contains(request.AddressHeaders, name) {
		return rules.ReadsHeader(name)
	}
	return request.IsProxyHeader(name)
}

// isOverridden reports whether the gateway sets a header itself: for the route, or in
// order to read a cost.
func (x *exchange) isOverridden(name string) bool {
	_, set := x.route.SetHeaders[name]
	return set || (x.metersBody() && name == "Accept-Encoding")
}

// metersBody reports whether a cost is to be read from the response's body.
func (x *exchange) metersBody() bool { return x.visit.Needs().ReadsBody() }

// writeOwnHeaders sets f to the headers that the upstream gets from the gateway.
func (x *exchange) writeOwnHeaders(f *header.Fields, secure bool) {
	f.Reset()
	s := &x.visit.Subject
	add := func(name, value string) {
		if !x.isOverridden(name) {
			f.Add(name, value)
		}
	}
	x.addForwarding(f, add, secure)
	s.Caller.AddHeaders(add)
	if !x.isOverridden(request.IDHeader) {
		f.AddBytes(request.IDHeader, x.visit.RequestID())
	}

	encodings := s.Header.Values("Accept-Encoding")
	for name, value := range x.route.SetHeaders {
		switch {
		case name == "Host":
		case name == "Accept-Encoding" && x.metersBody():
			encodings = []string{value}
		case value != "" && !s.IsPreflight(): // nor does a preflight get our own credentials
			f.Add(name, value)
		}
	}
	if x.metersBody() {
		f.Add("Accept-Encoding", x.visit.AcceptEncoding(encodings))
	}
}

// addForwarding describes the connection, or keeps a trusted proxy's description.
func (x *exchange) addForwarding(f *header.Fields, add func(name, value string), secure bool) {
	s := &x.visit.Subject
	trusted := s.PeerIsTrusted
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

	if !x.isOverridden(request.XForwardedFor) {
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
	s := &x.visit.Subject
	restate := func(name string) {
		if len(s.Header.Values(name)) > 0 && !x.isOverridden(name) && !x.isVouchedFor(name) {
			f.AddAddresses(name, s.Addr)
		}
	}
	for _, name := range request.AddressHeaders {
		restate(name)
	}
	own := x.visit.Rules().Proxies.Header
	if !slices.Contains(request.ForwardingHeaders, own) && !slices.Contains(request.AddressHeaders, own) {
		restate(own)
	}
	if element := s.ForwardedElement(); element != "" && !x.isOverridden(request.Forwarded) {
		f.Add(request.Forwarded, element)
	}
}
