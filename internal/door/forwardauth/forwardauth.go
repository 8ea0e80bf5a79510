// Package forwardauth is the decision endpoint: another proxy describes a
// request, and is told whether to forward it.
package forwardauth

import (
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/nowait"
	"github.com/noren/noren/internal/request"
)

// An Endpoint must be configured before it serves.
type Endpoint struct {
	*httpserver.Server
	door     *door.Door
	settings atomic.Pointer[door.Settings]
}

// New returns an endpoint that reports trouble to log.
func New(log *diagnostics.Log) *Endpoint {
	e := &Endpoint{}
	e.Server = httpserver.New(e.ServeHTTP, log)
	e.door = &door.Door{Log: log, AssignsRequestIDs: true}
	e.NoRoomStatus = noRoomStatus
	e.HTTP.DisableGeneralOptionsHandler = true // its 200 would not have come from the engine
	return e
}

// Configure applies settings to the questions that arrive from now on.
func (e *Endpoint) Configure(settings door.Settings) { e.settings.Store(&settings) }

// ServeHTTP decides the request that r describes.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 { // net/http skips a body before it answers, and needs a deadline for that
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(httpserver.HeaderTimeout))
	}
	settings := e.settings.Load()
	rules := settings.Engine.Rules()

	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	asker := request.CanonicalAddr(remote.Addr())
	if !asker.IsLoopback() && !rules.Proxies.Trusts(asker) {
		e.Log.WarnThrottled("forward_auth refused to answer a peer. If it is your proxy, add it to trusted_proxies.", slog.Any("peer", asker))
		http.Error(w, "Only loopback and trusted_proxies may ask.", http.StatusForbidden)
		return
	}
	dialect := dialectOf(r)
	if dialect == nil {
		http.Error(w, "Traefik and Caddy ask at /, nginx at /nginx, and Envoy under /envoy.", http.StatusNotFound)
		return
	}
	described, err := dialect.describe(r, rules)
	if err != nil {
		e.Log.WarnError("forward_auth cannot tell which request it is asked about.", err)
		http.Error(w, "Bad request: "+err.Error()+".", http.StatusBadRequest)
		return
	}

	original := described.originalRequest(asker, rules)

	x := &exchange{visit: door.NewVisit(), writer: w, question: r.Context(), dialect: dialect}
	defer x.visit.Release()
	arrival := door.Arrival{Request: original, Steps: x, Progress: &x.progress, IsQuestion: true}
	if hasLookalike(r.Header, rules) {
		arrival.Refusal = door.Problem(http.StatusBadRequest, "Bad request: a header has '_' in its name where '-' belongs.")
	}
	ctx := r.Context()
	if dialect.mayFailOpen {
		arrival.AvoidsServerErrors = true
		ctx = nowait.Mark(ctx)
	}
	e.door.Serve(ctx, settings, x.visit, &arrival)
}
