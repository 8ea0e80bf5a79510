package gateway

import (
	"net/http"
	"net/netip"
	"strconv"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// A standardExchange is an exchange on net/http. The transport's goroutines may
// hold it after its end, so only its visit is reused.
type standardExchange struct {
	exchange
	request  *http.Request
	conn     *admission.Conn
	body     *requestBody // nil if the request has none
	response response
	watchdog watchdog
	delivery delivery
}

func (g *Gateway) serveStandard(w http.ResponseWriter, r *http.Request) {
	x := &standardExchange{exchange: exchange{Visit: door.NewVisit(), generation: g.current.Load(), gateway: g}, request: r, conn: httpserver.ConnOf(r)}
	x.response = response{ResponseWriter: w, control: http.NewResponseController(w), exchange: x}
	if r.ContentLength != 0 {
		x.body = &requestBody{source: r.Body, control: x.response.control, conn: x.conn}
	}

	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	_, target := request.SplitURL(r.RequestURI)
	view := request.Request{Method: r.Method, Host: r.Host, Target: target, Header: r.Header, Peer: peer.Addr(), HasBody: x.body != nil}
	if settings := &x.Door; headerBytes(r) > httpserver.MaxHeaderBytes {
		x.TurnAway(g.door, settings, &view, http.StatusRequestHeaderFieldsTooLarge, "The request's headers exceed 64 KiB.")
	} else {
		x.Decide(r.Context(), g.door, settings, &view)
	}
	defer x.finish() // also after a panic, which is how an exchange is aborted
	x.decided(false)
	switch {
	case x.Verdict.Delay > 0 && !x.WaitTurn(r.Context(), x.readAhead):
		x.hangUp()
	case x.chooseUpstream() && x.holdUpstream(x.conn, x.extraBytes()):
		defer x.releaseUpstream()
		x.forward()
	default:
		x.answer()
	}
}

// readAhead starts to read the body of a queued request. HTTP/2 needs none of that
// to notice a hang-up.
func (x *standardExchange) readAhead() {
	if x.body != nil && x.request.ProtoMajor == 1 {
		x.body.ahead = startReadAhead(x.body, x.request.ContentLength, x.gateway.callers.Memory())
	}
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

// hangUp ends the exchange without an answer. Merely returning would send 200.
func (x *standardExchange) hangUp() {
	x.response.status = accesslog.StatusHungUp
	panic(http.ErrAbortHandler)
}

func (x *standardExchange) answer() {
	if x.body != nil && !x.leavesBodyUnread() {
		x.body.finish() // net/http skips the body before it answers, and needs a deadline for that
	}
	body := x.Body()
	x.response.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.response.WriteHeader(x.Verdict.Status)
	if x.request.Method != http.MethodHead {
		_, _ = x.response.Write(body)
	}
}

func (x *standardExchange) finish() {
	if x.body != nil {
		x.body.finish()
	}
	x.record(x.response.status, x.response.bytes)
	x.Release()
	x.response.finish()
}
