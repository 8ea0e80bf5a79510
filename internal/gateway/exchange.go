package gateway

import (
	"net/http"
	"net/netip"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/request"
)

// An exchange is one request on its way through the gateway.
type exchange struct {
	*generation
	*scratch
	gateway  *Gateway
	request  *http.Request
	body     *requestBody // nil if the request has none
	response response
	tally    tally

	upstream *Upstream
	path     string // as the upstream is to see it
	unsent   bool   // the upstream surely did not receive it
	sentAt   time.Time
	watchdog watchdog
}

// scratch is the part of an exchange that is reused.
type scratch struct {
	verdict engine.Verdict
	fields  header.Fields
	text    []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.active.Add(1)
	defer g.active.Done()
	x := &exchange{generation: g.current.Load(), gateway: g, request: r, unsent: true}
	x.scratch, _ = scratches.Get().(*scratch)
	x.response = response{ResponseWriter: w, control: http.NewResponseController(w), exchange: x}
	if r.ContentLength != 0 {
		x.body = &requestBody{source: r.Body, control: x.response.control}
	}
	defer x.finish(time.Now())

	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	_, target := request.SplitURL(r.RequestURI)
	view := request.Request{Method: r.Method, Host: r.Host, Target: target, Header: r.Header, Peer: peer.Addr(), HasBody: x.body != nil, Time: g.now.Read()}
	v := &x.verdict
	if headerBytes(r) > maxHeaderBytes {
		x.Engine.TurnAway(&view, v, http.StatusRequestHeaderFieldsTooLarge, "The request's headers exceed 64 KiB.")
	} else {
		x.Engine.Decide(r.Context(), &view, v)
	}
	x.reportTrouble()
	if x.Observer != nil {
		x.Observer.Decided(v)
	}

	if v.Delay > 0 && !x.waitTurn() {
		x.tally.outcome.Abandoned = true
		x.hangUp()
	}
	if v.Status == 0 {
		x.chooseUpstream()
	}
	if v.Status != 0 {
		x.answer()
		return
	}
	x.forward()
}

// headerBytes makes the bound exact; net/http allows a few KiB more.
func headerBytes(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host)
	for name, lines := range r.Header {
		for _, line := range lines {
			size += len(name) + len(line) + len(": \r\n")
		}
	}
	return size
}

func (x *exchange) reportTrouble() {
	g, s, proxies := x.gateway, &x.verdict.Subject, &x.Engine.Rules().Proxies
	if err := x.verdict.Err; err != nil && x.request.Context().Err() == nil {
		g.log.Uncounted(err)
	}
	if !g.hintedProxies.Load() && s.FromUntrustedProxy(proxies) && g.hintedProxies.CompareAndSwap(false, true) {
		g.log.Warn("A forwarding header was ignored, so all callers behind this peer count as one address. If it is your proxy, add it to trusted_proxies.", "peer", s.Peer)
	}
}

// waitTurn reports whether the caller is still there after the verdict's delay.
func (x *exchange) waitTurn() bool {
	if x.body != nil {
		x.body.readAhead() // HTTP/1 notices a hang-up only behind the body
	}
	select {
	case <-time.After(x.verdict.Delay):
		return true
	case <-x.request.Context().Done():
		return false
	}
}

// hangUp ends the exchange without an answer. Merely returning would send 200.
func (x *exchange) hangUp() {
	x.response.status = accesslog.StatusHungUp
	panic(http.ErrAbortHandler)
}

func (x *exchange) answer() {
	if x.body != nil && !x.leavesBodyUnread() {
		x.body.finish() // net/http skips the body before it answers, and needs a deadline for that
	}
	x.text = x.verdict.AppendBody(x.text[:0])
	x.response.Header().Set("Content-Length", strconv.Itoa(len(x.text)))
	x.response.WriteHeader(x.verdict.Status)
	if x.request.Method != http.MethodHead {
		_, _ = x.response.Write(x.text)
	}
}

// finish must be deferred. It runs also when the exchange is aborted.
func (x *exchange) finish(began time.Time) {
	g, aborted := x.gateway, recover()
	if aborted != nil && aborted != http.ErrAbortHandler { //nolint:errorlint // a panic's value is never wrapped
		g.log.Error("A request failed through a fault in noren.", "panic", aborted, "stack", string(debug.Stack()))
	}
	if x.body != nil {
		x.body.finish()
	}
	x.settle()
	if x.Observer != nil {
		x.Observer.Finished(&x.verdict, x.response.status)
	}
	if x.AccessLog != nil {
		record := accesslog.NewRecord(&x.verdict, x.response.status, x.response.bytes, time.Since(began))
		record.Unsent = x.verdict.Result != engine.Rejected && x.verdict.Status != 0 && x.unsent
		_ = record.Encode(x.AccessLog)
	}
	scratches.Put(x.scratch)
	if aborted != nil {
		panic(http.ErrAbortHandler)
	}
	x.response.finish()
}
