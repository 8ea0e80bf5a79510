// Package gateway is the reverse proxy: it asks the engine about each request,
// and then forwards or answers it.
package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/match"
	"github.com/noren/noren/internal/request"
)

// The bounds that protect the gateway from its callers.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	stallTimeout   = time.Minute // for a caller that stops sending or reading a body
	idleTimeout    = 15 * time.Minute
)

// Settings are the part of a gateway that a reload replaces.
type Settings struct {
	Engine *engine.Engine

	// Upstreams are by route; the nil route's takes what no other does.
	Upstreams       map[*match.Route]*Upstream
	UpstreamCAs     *x509.CertPool
	UpstreamTimeout time.Duration

	AccessLog io.Writer // must not block; nil for none
	Observer  Observer  // may be nil
}

// An Observer is told how requests fare. It must not block.
type Observer interface {
	Decided(v *engine.Verdict)
	UpstreamResponded(after time.Duration)
	Finished(v *engine.Verdict, status int)
}

// An Upstream is where, and how, a route's requests are sent.
type Upstream struct {
	URL         *url.URL
	StripPrefix string
	SetHeaders  map[string]string
}

type generation struct {
	Settings
	transport *http.Transport
	proxy     httputil.ReverseProxy
}

// A Gateway is an [http.Handler]. It must be configured before it serves.
type Gateway struct {
	log     *accesslog.Diagnostics
	now     request.Clock
	current atomic.Pointer[generation]
	active  sync.WaitGroup

	running context.Context
	cutOff  context.CancelFunc

	hintedProxies atomic.Bool
}

// New returns a gateway that reports trouble to log.
// If now is not nil, limits are decided on its clock.
func New(log *accesslog.Diagnostics, now func() time.Time) *Gateway {
	g := &Gateway{log: log, now: now}
	g.running, g.cutOff = context.WithCancel(context.Background())
	return g
}

// Configure applies settings to the requests that arrive from now on.
func (g *Gateway) Configure(settings Settings) {
	next, previous := &generation{Settings: settings}, g.current.Load()
	if previous != nil && previous.UpstreamCAs.Equal(settings.UpstreamCAs) {
		next.transport = previous.transport
	} else {
		next.transport = newTransport(settings.UpstreamCAs)
	}
	next.proxy = httputil.ReverseProxy{
		Transport:      next.transport,
		Rewrite:        func(r *httputil.ProxyRequest) { exchangeOf(r.In).rewrite(r) },
		ModifyResponse: func(r *http.Response) error { return exchangeOf(r.Request).responded(r) },
		ErrorHandler:   func(_ http.ResponseWriter, r *http.Request, err error) { exchangeOf(r).failed(r, err) },
		ErrorLog:       g.errorLog("read error during body copy", "An upstream's response broke off."),
		BufferPool:     &copyBuffers,
		// Streams are flushed at once. This holds back a body of known length
		// just long enough for a small one to leave in a single packet.
		FlushInterval: 5 * time.Millisecond,
	}
	g.current.Store(next)
	if previous != nil && previous.transport != next.transport {
		previous.transport.CloseIdleConnections()
	}
}

func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:   10 * time.Second,
		ForceAttemptHTTP2:     true,
		HTTP2:                 &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:   1024,
		IdleConnTimeout:       time.Minute,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}
}

// NewServer returns an HTTP server for the gateway, with its bounds set.
func (g *Gateway) NewServer() *http.Server {
	return &http.Server{
		Handler:           g,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		// Longer than a load balancer's, so that it is the one to close.
		IdleTimeout: idleTimeout,
		ErrorLog:    g.errorLog("Accept error", "New connections cannot be accepted."),
		BaseContext: func(net.Listener) context.Context { return g.running },
	}
}

// CutOff ends the requests in progress.
func (g *Gateway) CutOff() { g.cutOff() }

// Wait returns once no request is in progress, WebSockets included, which
// [http.Server.Shutdown] does not wait for. Call it after that.
func (g *Gateway) Wait() {
	g.active.Wait()
	g.current.Load().transport.CloseIdleConnections()
}

// errorLog takes from net/http's log the lines that hold sign, as a warning.
// The others are about single callers, and may quote them.
func (g *Gateway) errorLog(sign, warning string) *log.Logger {
	return log.New(writerFunc(func(line []byte) {
		if _, cause, found := strings.Cut(string(line), sign); found {
			g.log.Trouble(warning, slog.String("cause", withoutQuotes(strings.Trim(cause, ": \n"))))
		}
	}), "", 0)
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

const copyBufferBytes = 32 << 10

type bufferPool struct{ pool sync.Pool }

var copyBuffers bufferPool

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[copyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBufferBytes)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[copyBufferBytes]byte)(buffer)) }
