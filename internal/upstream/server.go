package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/request"
)

// A name is looked up again in the background once its addresses are this old. Only requests
// cause that, so after a quiet spell the first waits, lest it go to an address that is
// somebody else's by now.
const (
	addressLifetime = 5 * time.Second
	addressMaxAge   = 30 * time.Second

	lookupTimeout = 5 * time.Second
)

// A server is one URL of an upstream, without its path. It has a replica for each address.
type server struct {
	pools     *Pools
	origin    string // for messages
	authority string // its own name in a Host header
	hostname  string
	port      string
	tls       *tls.Config // nil for none
	isName    bool        // and so its addresses may change

	addresses atomic.Pointer[addresses]
	isListed  atomic.Bool // with other servers, in some group

	mu      sync.Mutex
	looking chan struct{} // closed when the lookup in progress ends; nil if there is none
	closed  bool
}

// addresses are the result of a lookup.
type addresses struct {
	replicas []*Replica
	foundAt  time.Time
	err      error // why there are no replicas
}

// Origin returns an upstream's URL without its path, which may hold a token. That of a Unix
// socket is kept whole.
func Origin(u *url.URL) string {
	if u.Scheme == UnixScheme {
		return UnixScheme + ":" + u.Opaque
	}
	return u.Scheme + "://" + u.Host
}

// UnixScheme marks a URL whose Opaque is the path of a socket.
const UnixScheme = "unix"

func newServer(pools *Pools, u *url.URL) *server {
	s := &server{pools: pools, origin: Origin(u)}
	found := new(addresses)
	s.addresses.Store(found)
	if u.Scheme == UnixScheme {
		s.authority = "localhost"
		s.hostname = s.authority
		s.port = "80"
		found.replicas = []*Replica{newReplica(s, "unix", u.Opaque, false)}
		return s
	}

	s.authority, _ = httpguts.PunycodeHostPort(u.Host)
	s.hostname = (&url.URL{Host: s.authority}).Hostname()
	s.port = request.Port(u)
	if u.Scheme == "https" {
		s.tls = &tls.Config{RootCAs: pools.options.RootCAs, ServerName: s.hostname, NextProtos: []string{"http/1.1"}}
	}
	if _, err := netip.ParseAddr(s.hostname); err != nil {
		s.isName = true
		return s
	}
	found.replicas = []*Replica{newReplica(s, "tcp", net.JoinHostPort(s.hostname, s.port), false)}
	return s
}

func (s *server) scheme() string {
	if s.tls != nil {
		return "https"
	}
	return "http"
}

// setListed also begins to probe a replica that was left for failed while it was alone.
func (s *server) setListed(isListed bool) {
	s.isListed.Store(isListed)
	for _, r := range s.addresses.Load().replicas {
		r.health.watchIfResting()
	}
}

// hasPeers reports whether any replica can stand in for one of this server's.
func (s *server) hasPeers() bool { return s.isListed.Load() || len(s.addresses.Load().replicas) > 1 }

// refresh starts a lookup if one is due. It returns what to wait for if the addresses
// that there are should not be used meanwhile.
func (s *server) refresh(now time.Time) (lookedUp <-chan struct{}) {
	if !s.isName {
		return nil
	}
	known := s.addresses.Load()
	age := now.Sub(known.foundAt)
	if age < addressLifetime {
		return nil
	}
	lookedUp = s.startLookup()
	if age < addressMaxAge {
		return nil
	}
	return lookedUp
}

func (s *server) startLookup() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.looking == nil {
		s.looking = make(chan struct{})
		go s.lookUp()
	}
	return s.looking
}

// lookUp keeps the last addresses if the name cannot be found.
func (s *server) lookUp() {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ips, err := s.pools.options.Resolver.LookupNetIP(ctx, "ip", s.hostname)

	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.addresses.Load().replicas
	next := &addresses{replicas: last, foundAt: time.Now()}
	if err != nil {
		next.err = &net.OpError{Op: "dial", Net: "tcp", Err: err}
	} else {
		next.replicas = s.replicasAt(ips, last)
	}
	s.addresses.Store(next)
	for _, r := range slices.Concat(last, next.replicas) {
		if s.closed || !slices.Contains(next.replicas, r) {
			r.close()
		}
	}
	for _, r := range next.replicas {
		r.health.watchIfResting()
	}
	close(s.looking)
	s.looking = nil
}

// replicasAt keeps those of the last replicas whose addresses are still there.
func (s *server) replicasAt(ips []netip.Addr, last []*Replica) (replicas []*Replica) {
	hasIPv4 := slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	for _, ip := range ips {
		address := net.JoinHostPort(ip.Unmap().String(), s.port)
		isBackup := hasIPv4 && !ip.Unmap().Is4()
		isSame := func(r *Replica) bool { return r.address == address && r.isBackup == isBackup }
		if slices.ContainsFunc(replicas, isSame) {
			continue
		}
		if i := slices.IndexFunc(last, isSame); i >= 0 {
			replicas = append(replicas, last[i])
		} else {
			replicas = append(replicas, newReplica(s, "tcp", address, isBackup))
		}
	}
	return replicas
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, r := range s.addresses.Load().replicas {
		r.close()
	}
}
