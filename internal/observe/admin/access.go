package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/noren/noren/internal/request"
)

// refuseOtherSites keeps the pages of other sites from calling next. On loopback it
// also checks the Host header, against DNS rebinding. Elsewhere the token, which is
// required there, prevents that.
func (h *Handler) refuseOtherSites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		onLoopback := request.IsLoopback(h.settings.Load().Config.Admin.Listen)
		switch {
		case onLoopback && !request.IsLoopback(r.Host):
			writeError(w, http.StatusForbidden, "the admin listener is on loopback, and answers only to localhost or a loopback address")
		case isFromOtherSite(r) && !opensDashboard(r):
			writeError(w, http.StatusForbidden, "requests from other sites are refused")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isFromOtherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "cross-site" || site == "same-site"
	}
	origin := r.Header.Get("Origin")
	_, originHost, _ := strings.Cut(origin, "://")
	return origin != "" && originHost != r.Host
}

// opensDashboard reports whether a browser is following a link to the dashboard.
func opensDashboard(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// requireToken asks for the admin token, if the config has one.
func (h *Handler) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := h.settings.Load().Config.Admin.Token
		view := request.View{Request: request.Request{Header: r.Header}}
		given, _ := view.Bearer()
		if token != "" && !equalInConstantTime(token, given) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, "this needs the admin token, as a bearer token")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// equalInConstantTime compares digests, so that its time does not give away a length either.
func equalInConstantTime(a, b string) bool {
	digestA := sha256.Sum256([]byte(a))
	digestB := sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}
