// Package gateway is the reverse proxy: it asks the engine about each request,
// and then forwards or answers it.
//
// Plain HTTP/1.1 goes through the fast lane (fast.go), and all else through
// net/http (standard.go). What becomes of a request is written once, for both
// (exchange.go), and package upstream forwards it.
package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/rule/match"
	"github.com/noren/noren/internal/upstream"
)

// Settings are the part of a gateway that a reload replaces.
type Settings struct {
	Door door.Settings

	// Upstreams are by route; the nil route's takes what no other does.
	Upstreams   map[*match.Route]Upstream
	UpstreamCAs *x509.CertPool

	Traffic Traffic // may be nil
}

// Traffic is told how requests travel. It must not block.
type Traffic interface {
	Carried(byFastLane bool)
	UpstreamResponded(route, replica string, after time.Duration)
	UpstreamFailed(route, replica string)
}

type unwatchedTraffic struct{}

func (unwatchedTraffic) Carried(bool) {}

func (unwatchedTraffic) UpstreamResponded(string, string, time.Duration) {}

func (unwatchedTraffic) UpstreamFailed(string, string) {}

// A generation is settings, ready for use.
type generation struct {
	Settings
	routes map[*match.Route]*route
	pools  *upstream.Pools
}

// A Gateway must be configured, and then opened, before it serves.
type Gateway struct {
	*httpserver.Server
	door     *door.Door
	current  atomic.Pointer[generation]
	listener net.Listener
	lane     *fastlane.Listener // nil if there is none

	callers          *admission.Table
	maxIdleUpstreams int
}

// New returns a gateway that reports trouble to log. It admits connections through
// callers, and keeps at most maxIdleUpstreams idle ones to all upstreams.
func New(log *diagnostics.Log, callers *admission.Table, maxIdleUpstreams int) *Gateway {
	g := &Gateway{callers: callers, maxIdleUpstreams: maxIdleUpstreams}
	g.Server = httpserver.New(g.serveStandard, log)
	g.TakeRPC()
	g.door = &door.Door{Log: log, ProxySetting: "trusted_proxies", AssignsRequestIDs: true}
	return g
}

// Configure applies settings to the requests that arrive from now on.
func (g *Gateway) Configure(settings Settings) {
	previous := g.current.Load()
	next := &generation{Settings: settings}
	if next.Traffic == nil {
		next.Traffic = unwatchedTraffic{}
	}
	if previous != nil && previous.UpstreamCAs.Equal(settings.UpstreamCAs) {
		next.pools = previous.pools
	} else {
		next.pools = upstream.NewPools(upstream.Options{RootCAs: settings.UpstreamCAs, MaxIdle: g.maxIdleUpstreams, OnChange: g.logReplica})
	}
	next.routes = prepareRoutes(settings.Upstreams, next.pools)
	g.current.Store(next)
	if previous != nil && previous.pools != next.pools {
		previous.pools.Close()
	}
}

// Replicas returns those of all upstreams.
func (g *Gateway) Replicas() []*upstream.Replica {
	current := g.current.Load()
	if current == nil {
		return nil
	}
	return current.pools.Replicas()
}

func (g *Gateway) logReplica(r *upstream.Replica, cause error) {
	if cause == nil {
		g.Log.Info("A replica answers again.", "upstream", r.Origin(), "replica", r.Address())
		return
	}
	g.Log.Warn("A replica rests, and the others take its requests.", "upstream", r.Origin(), "replica", r.Address(), diagnostics.Cause(rootCause(cause).Error()))
}

// Open takes the gateway's port. With a certificate, it speaks HTTPS and HTTP/2.
func (g *Gateway) Open(port *net.TCPListener, certificate func() *tls.Certificate, withFastLane bool) {
	var secure *tls.Config
	if certificate != nil {
		secure = &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil },
			NextProtos:     []string{"h2", "http/1.1", "http/1.0"},
		}
	}
	if withFastLane && fastlane.Supported {
		g.lane = fastlane.Listen(port, fastlane.Options{
			Handle:           g.serveFast,
			OnPanic:          g.LogPanic,
			Context:          g.Running,
			TLS:              secure,
			Callers:          g.callers,
			OnAcceptError:    func(err error) { g.Log.WarnError(httpserver.CannotAccept, err) },
			OnBadProxyHeader: g.WarnOfBadProxyHeader,
			HeaderTimeout:    httpserver.HeaderTimeout,
			IdleTimeout:      httpserver.IdleTimeout,
		})
		g.listener = g.lane
	} else {
		g.listener = g.ListenForCallers(port, g.callers, secure)
	}
}

// Serve returns when the gateway is drained or cut off, or its port fails.
func (g *Gateway) Serve() error { return g.Server.Serve(g.listener) }

// Drain takes no further requests, and returns once none is in progress.
func (g *Gateway) Drain() {
	if g.lane != nil { // net/http stays until the lane has nothing more to hand it
		g.HTTP.SetKeepAlivesEnabled(false)
		g.lane.Drain()
	}
	g.Server.Drain()
	g.current.Load().pools.Close()
}
