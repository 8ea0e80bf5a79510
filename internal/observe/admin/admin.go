// Package admin serves metrics, probes, the dashboard and the API behind it.
package admin

import (
	"embed"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/observe/page"
)

//go:embed static
var static embed.FS

// MarkHeader is on every response, so that a command can tell that it has the right port.
const MarkHeader = "X-Noren-Admin"

// Settings are the part of the handler that a reload replaces.
type Settings struct {
	Config   *config.Config
	Engine   *engine.Engine
	Observer *monitor.Observer

	// NeedRestart names the settings whose edits are not yet in force.
	NeedRestart []string
}

// A Handler serves the admin listener.
type Handler struct {
	monitor  *monitor.Monitor
	ready    func() bool
	log      *slog.Logger
	mux      *http.ServeMux
	refs     refs
	settings atomic.Pointer[Settings]

	rejectedEdit atomic.Pointer[rejectedEdit] // nil unless the last reload failed
}

// New returns a handler that answers 503 until it is configured.
func New(m *monitor.Monitor, ready func() bool, log *slog.Logger) *Handler {
	h := &Handler{monitor: m, ready: ready, log: log, mux: http.NewServeMux(), refs: newRefs()}
	h.mux.HandleFunc("GET /healthz", serveHealth)
	h.mux.HandleFunc("GET /readyz", h.serveReadiness)

	files, _ := fs.Sub(static, "static")
	h.mux.Handle("GET /", h.refuseOtherSites(http.FileServerFS(files)))
	h.mux.Handle("GET /page.css", h.refuseOtherSites(http.HandlerFunc(serveCSS)))

	handleWithToken := func(pattern string, handler http.HandlerFunc) {
		h.mux.Handle(pattern, h.refuseOtherSites(h.requireToken(handler)))
	}
	handleWithToken("GET /metrics", m.Metrics().ServeHTTP)
	handleWithToken("GET /api/status", h.serveStatus)
	handleWithToken("POST /api/search", jsonCall(h.search, `{"text": "acme"}`))
	handleWithToken("POST /api/usage", jsonCall(h.usage, `{"limit": "NAME", "key": "KEY"}`))
	handleWithToken("POST /api/reset", jsonCall(h.reset, `{"limit": "NAME", "key": "KEY"}`))
	handleWithToken("POST /api/grant", jsonCall(h.grant, `{"limit": "NAME", "key": "KEY", "amount": 500}`))
	handleWithToken("GET /api/report", h.serveReport)
	handleWithToken("POST /api/block", jsonCall(h.block, `{"kind": "ip", "value": "203.0.113.7", "for": "24h"}`))
	handleWithToken("POST /api/unblock", jsonCall(h.unblock, `{"kind": "ip", "value": "203.0.113.7"}`))
	handleWithToken("GET /api/blocks", h.serveBlocks)
	return h
}

// Configure applies settings to the requests that arrive from now on.
func (h *Handler) Configure(settings Settings) { h.settings.Store(&settings) }

// ServeHTTP answers 503 until the handler is configured.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(MarkHeader, "1")
	if h.settings.Load() == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	h.mux.ServeHTTP(w, r)
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "ok\n")
}

func (h *Handler) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if !h.ready() {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	serveHealth(w, r)
}

func serveCSS(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/css; charset=utf-8")
	_, _ = io.WriteString(w, page.CSS)
}
