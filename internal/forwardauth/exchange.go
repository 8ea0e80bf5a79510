package forwardauth

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"runtime/debug"
	"sync"
	"time"

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/request"
)

// An exchange is one question and its answer. It is reused.
type exchange struct {
	*Settings
	endpoint *Endpoint
	verdict  engine.Verdict
	fields   header.Fields
	body     []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.active.Add(1)
	defer e.active.Done()
	defer e.reportFault()
	if r.ContentLength != 0 { // net/http skips a body before it answers, and needs a deadline for that
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headerTimeout))
	}
	settings := e.settings.Load()
	rules := settings.Engine.Rules()

	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	asker := request.Plain(remote.Addr())
	if !asker.IsLoopback() && !rules.Proxies.Trusts(asker) {
		e.log.Trouble("forward_auth refused to answer a peer. If it is your proxy, add it to trusted_proxies.", slog.Any("peer", asker))
		http.Error(w, "Only loopback and trusted_proxies may ask.", http.StatusForbidden)
		return
	}
	refuse, known := refusersByPath[r.URL.Path]
	if !known {
		http.Error(w, "Traefik and Caddy ask at /, and nginx at /nginx.", http.StatusNotFound)
		return
	}
	original, err := originalRequest(r.Header, asker, rules)
	if err != nil {
		e.log.Trouble("forward_auth cannot tell which request it is asked about.", slog.Any("cause", err))
		http.Error(w, "Bad request: "+err.Error()+".", http.StatusBadRequest)
		return
	}
	original.Time = e.now.Read()

	x, _ := exchanges.Get().(*exchange)
	x.Settings, x.endpoint = settings, e
	answered := x.run(r.Context(), w, &original, refuse)
	exchanges.Put(x)
	if !answered {
		panic(http.ErrAbortHandler) // merely returning would send 200
	}
}

// reportFault must be deferred.
func (e *Endpoint) reportFault() {
	fault := recover()
	if fault == nil {
		return
	}
	if fault != http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
		e.log.Error("A request failed through a fault in noren.", "panic", fault, "stack", string(debug.Stack()))
	}
	panic(http.ErrAbortHandler)
}

func (x *exchange) run(ctx context.Context, w http.ResponseWriter, original *request.Request, refuse refuser) (answered bool) {
	began, v := time.Now(), &x.verdict
	x.Engine.Decide(ctx, original, v)
	if v.Err != nil && ctx.Err() == nil {
		x.endpoint.log.Uncounted(v.Err)
	}
	if x.Observer != nil {
		x.Observer.Decided(v)
	}

	x.body = x.body[:0]
	if v.Delay > 0 && !waitTurn(ctx, v.Delay) {
		x.settle(ctx, engine.Outcome{Abandoned: true})
		x.record(accesslog.StatusHungUp, began)
		return false
	}
	// Nothing more will be heard of a request that passes, so it counts as served.
	x.settle(ctx, engine.Outcome{Reached: v.Status == 0, Status: v.Status})
	x.answer(w, refuse)
	x.record(cmp.Or(v.Status, http.StatusOK), began)
	return true
}

// waitTurn reports whether the proxy is still there after the delay.
func waitTurn(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

func (x *exchange) settle(ctx context.Context, outcome engine.Outcome) {
	outcome.Time = x.endpoint.now.Read()
	if err := x.verdict.Finish(context.WithoutCancel(ctx), &outcome); err != nil {
		x.endpoint.log.Unsettled(err)
	}
}

func (x *exchange) answer(w http.ResponseWriter, refuse refuser) {
	v := &x.verdict
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	v.Headers(&x.fields, cmp.Or(x.endpoint.now.Read(), time.Now()))
	x.fields.MergeInto(w.Header())
	if v.Status == 0 {
		admit(w, v)
		return
	}
	x.body = v.AppendBody(x.body)
	refuse(w, v.Status, x.body)
}

func (x *exchange) record(status int, began time.Time) {
	if x.Observer != nil {
		x.Observer.Finished(&x.verdict, status)
	}
	if x.AccessLog != nil {
		record := accesslog.NewRecord(&x.verdict, status, int64(len(x.body)), time.Since(began))
		_ = record.Encode(x.AccessLog)
	}
}
