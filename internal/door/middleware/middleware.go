// Package middleware is the front door inside a Go server. The API that it forwards
// to is the next handler.
package middleware

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// A Middleware limits the requests to handlers. It must be configured before it serves.
type Middleware struct {
	door     door.Door
	settings atomic.Pointer[door.Settings]

	// NamesCallers makes the X-Noren- headers of requests the middleware's own.
	NamesCallers bool
}

// New returns middleware that reports trouble to logger, or else to slog's default.
func New(logger *slog.Logger) *Middleware {
	return &Middleware{door: door.Door{
		Log:          &diagnostics.Log{Logger: cmp.Or(logger, slog.Default())},
		ProxySetting: "trusted_proxies, which in httplimit is Options.TrustedProxies",
	}}
}

// AssignRequestIDs gives each request an id, for the handler and the caller. Call it
// before the middleware serves.
func (m *Middleware) AssignRequestIDs() { m.door.AssignsRequestIDs = true }

// Log returns where the middleware reports trouble.
func (m *Middleware) Log() *diagnostics.Log { return m.door.Log }

// Configure applies to the requests that arrive from now on. The log may be nil.
func (m *Middleware) Configure(e *engine.Engine, accessLog io.Writer) {
	var limiters capacity.Limiters
	if previous := m.settings.Load(); previous != nil {
		limiters = previous.Limiters
	}
	m.settings.Store(&door.Settings{Engine: e, AccessLog: accessLog, Limiters: door.LimitersFor(e.Rules(), limiters)})
}

// Wrap returns next behind the limits.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{request: r, next: next, namesCaller: m.NamesCallers, setsID: m.door.AssignsRequestIDs}
		x.response = response{ResponseWriter: w, exchange: x}
		arrival := door.Arrival{Request: describe(r), Steps: x, Progress: &x.progress}
		if r.ContentLength != 0 && r.Body != nil {
			x.buffer.Expect(r.Body, r.ContentLength, processMemory{})
			arrival.Request.Body = &x.buffer
		}
		m.door.Serve(r.Context(), m.settings.Load(), &x.visit, &arrival)
	})
}

func describe(r *http.Request) request.Request {
	_, target := request.SplitURL(r.RequestURI)
	if r.RequestURI == "" {
		target = r.URL.RequestURI()
	}
	return request.Request{
		Method:  r.Method,
		Host:    r.Host,
		Target:  target,
		Header:  r.Header,
		Peer:    peerOf(r),
		HasBody: r.ContentLength != 0,
		HTTP:    r,
	}
}

// peerOf also reads the bare address that other middleware leaves, and takes a
// Unix socket for loopback.
func peerOf(r *http.Request) netip.Addr {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return peer.Addr()
	}
	bare, _ := netip.ParseAddr(r.RemoteAddr)
	return cmp.Or(bare, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}

// progressKey finds, in a handler's context, the request's progress at each
// middleware that it has passed.
type progressKey struct{}

// ReportCost tells every middleware that ctx has passed what its request has cost.
func ReportCost(ctx context.Context, cost int64) {
	passed, _ := ctx.Value(progressKey{}).([]*door.Progress)
	for _, progress := range passed {
		progress.ReportedCost.Store(&cost)
	}
}
