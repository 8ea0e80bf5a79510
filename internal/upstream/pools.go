package upstream

import (
	"crypto/x509"
	"net"
	"net/url"
	"sync"
)

// Options say how upstreams are reached.
type Options struct {
	RootCAs  *x509.CertPool // nil for the system's
	Resolver *net.Resolver  // nil for the system's
	MaxIdle  int            // connections, to all upstreams together

	// OnChange is called when a replica begins to rest, with the cause, and with nil when it
	// is back. It must not block.
	OnChange func(r *Replica, cause error)
}

// Pools are the connections to all upstreams, and what is known of their health. They
// outlive reloads.
type Pools struct {
	options Options
	idle    idleBudget

	mu      sync.Mutex
	servers map[string]*server // by origin
}

// NewPools returns pools that must be closed.
func NewPools(options Options) *Pools {
	return &Pools{options: options, idle: idleBudget{max: int64(options.MaxIdle)}}
}

// Replace returns a group for each list of URLs, and closes the connections to all other
// upstreams. Requests that are under way to those still finish.
func (p *Pools) Replace(lists [][]*url.URL) []*Group {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := map[string]*server{}
	isListed := map[*server]bool{}
	groups := make([]*Group, len(lists))
	for i, urls := range lists {
		groups[i] = new(Group)
		for _, u := range urls {
			origin := Origin(u)
			if kept[origin] == nil {
				kept[origin] = p.serverAt(u)
			}
			s := kept[origin]
			isListed[s] = isListed[s] || len(urls) > 1
			groups[i].servers = append(groups[i].servers, s)
		}
	}

	for _, s := range kept {
		s.setListed(isListed[s])
	}
	for origin, s := range p.servers {
		if kept[origin] == nil {
			s.close()
		}
	}
	p.servers = kept
	return groups
}

func (p *Pools) serverAt(u *url.URL) *server {
	if known := p.servers[Origin(u)]; known != nil {
		return known
	}
	return newServer(p, u)
}

// Close closes the idle connections, and each of the others when its request ends.
func (p *Pools) Close() { p.Replace(nil) }

// Replicas returns those that are known. A name has none before its first request.
func (p *Pools) Replicas() (all []*Replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.servers {
		all = append(all, s.addresses.Load().replicas...)
	}
	return all
}
