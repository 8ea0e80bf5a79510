package gateway

import (
	"context"
	"net/http"
	"net/netip"
	"strconv"
	"sync"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// A standardExchange is an exchange on net/http. It implements [door.Steps] and
// [lane]. The goroutine that sends its body may hold it after its end, so only its scratch is reused.
type standardExchange struct {
	exchange
	request  *http.Request
	body     *requestBody // nil if the request has none
	response response
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (g *Gateway) serveStandard(w http.ResponseWriter, r *http.Request) {
	reused, _ := scratches.Get().(*scratch)
	defer scratches.Put(reused)
	x := &standardExchange{
		exchange: exchange{gateway: g, generation: g.current.Load(), scratch: reused, conn: httpserver.ConnOf(r)},
		request:  r,
	}
	x.response = response{ResponseWriter: w, control: http.NewResponseController(w), exchange: x}
	defer x.response.finish()
	if r.ContentLength != 0 {
		x.body = &requestBody{source: r.Body, control: x.response.control, conn: x.conn}
	}

	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	_, target := request.SplitURL(r.RequestURI)
	arrival := door.Arrival{
		Request:  request.Request{Method: r.Method, Host: r.Host, Target: target, Header: r.Header, Peer: peer.Addr(), HasBody: x.body != nil},
		Steps:    x,
		Progress: &x.progress,
	}
	arrival.Request.PeerIsRelayed = x.conn.IsRelayed()
	if x.body != nil {
		x.buffer.Expect(x.body, r.ContentLength, (*connMemory)(x.conn))
		arrival.Request.Body = &x.buffer
	}
	if headerBytes(r) > httpserver.MaxHeaderBytes {
		arrival.Refusal = door.Problem(http.StatusRequestHeaderFieldsTooLarge, "The request's headers exceed 64 KiB.")
	}
	x.generation.Traffic.Carried(false)
	g.door.Serve(r.Context(), &x.generation.Door, &x.visit, &arrival)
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

// OnQueued starts to read the body. HTTP/2 needs none of that to notice a hang-up.
func (x *standardExchange) OnQueued() context.Context {
	if x.body != nil && x.request.ProtoMajor == 1 && !x.buffer.IsTouched() {
		x.body.ahead = startReadAhead(x.body, x.request.ContentLength, x.gateway.callers.Memory())
	}
	return x.request.Context()
}

func (x *standardExchange) CallerLeft() bool {
	return x.response.callerFailed || x.request.Context().Err() != nil
}

// OnCallerLeft panics, because merely returning would send 200.
func (x *standardExchange) OnCallerLeft() door.Answer {
	x.response.status = accesslog.StatusHungUp
	panic(http.ErrAbortHandler)
}

func (x *standardExchange) WriteAnswer(status int) {
	if x.body != nil && !x.leavesBodyUnread() {
		x.body.finish() // net/http skips the body before it answers, and needs a deadline for that
	}
	body := x.visit.Body()
	x.response.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.response.WriteHeader(status)
	if x.request.Method != http.MethodHead {
		_, _ = x.response.Write(body)
	}
}

func (x *standardExchange) End() (status int, bytes int64) {
	if x.body != nil {
		x.body.finish()
	}
	return x.response.status, x.response.bytes
}
