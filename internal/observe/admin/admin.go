// Package admin serves metrics, probes, the dashboard and the API behind it.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/observe/page"
	"github.com/noren/noren/internal/request"
)

//go:embed static
var static embed.FS

// Settings are the part of the handler that a reload replaces.
type Settings struct {
	Config   *config.Config
	Engine   *engine.Engine
	Observer *monitor.Observer
}

// A Handler serves the admin listener.
type Handler struct {
	monitor  *monitor.Monitor
	log      *slog.Logger
	mux      *http.ServeMux
	settings atomic.Pointer[Settings]
}

// New returns a handler that answers 503 until it is configured.
func New(m *monitor.Monitor, ready func() bool, log *slog.Logger) *Handler {
	h := &Handler{monitor: m, log: log, mux: http.NewServeMux()}
	probe := func(passes func() bool) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if !passes() {
				http.Error(w, "stopping", http.StatusServiceUnavailable)
				return
			}
			_, _ = io.WriteString(w, "ok\n")
		}
	}
	files, _ := fs.Sub(static, "static")
	h.mux.Handle("GET /healthz", probe(func() bool { return true }))
	h.mux.Handle("GET /readyz", probe(ready))
	h.mux.Handle("GET /", h.guarded(http.FileServerFS(files)))
	h.mux.Handle("GET /page.css", h.guarded(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/css; charset=utf-8")
		_, _ = io.WriteString(w, page.CSS)
	})))
	for pattern, handler := range map[string]http.Handler{
		"GET /metrics":    m.Metrics(),
		"GET /api/status": http.HandlerFunc(h.status),
		"POST /api/usage": h.onKey(false),
		"POST /api/reset": h.onKey(true),
	} {
		h.mux.Handle(pattern, h.guarded(h.authorized(handler)))
	}
	return h
}

// Configure applies settings to the requests that arrive from now on.
func (h *Handler) Configure(settings Settings) { h.settings.Store(&settings) }

// ServeHTTP answers 503 until the handler is configured.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.settings.Load() == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	h.mux.ServeHTTP(w, r)
}

// guarded keeps out the pages of other sites, also those that have pointed a name
// of their own at loopback. Off loopback the token does that.
func (h *Handler) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
		_, originHost, _ := strings.Cut(origin, "://")
		foreign := site == "cross-site" || site == "same-site" || site == "" && origin != "" && originHost != r.Host
		followsLink := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
		switch {
		case request.IsLoopback(h.settings.Load().Config.Admin.Listen) && !request.IsLoopback(r.Host):
			fail(w, http.StatusForbidden, "the admin listener is on loopback, and answers only to localhost or a loopback address")
		case foreign && !followsLink:
			fail(w, http.StatusForbidden, "requests from other sites are refused")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (h *Handler) authorized(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := h.settings.Load().Config.Admin.Token
		given, _ := (&request.View{Request: request.Request{Header: r.Header}}).Bearer()
		want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(given))
		if token != "" && subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, "this needs the admin token, as a bearer token")
			return
		}
		next.ServeHTTP(w, r)
	})
}
