package gateway

import (
	"net/http"
	"time"

	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/observe/accesslog"
)

// A response adds the verdict's headers to what is written through it, counts
// its bytes, and gives up on a caller that stops reading.
type response struct {
	http.ResponseWriter
	control  *http.ResponseController
	exchange *standardExchange
	status   int
	bytes    int64

	hasUnflushed bool
	callerFailed bool // a write to it has
	brokeOff     bool
}

// WriteHeader is for the final response.
func (r *response) WriteHeader(status int) {
	r.begin(status)
	if _, typed := r.Header()["Content-Type"]; !typed {
		r.Header()["Content-Type"] = nil // or net/http would guess one
	}
	if r.exchange.endsConnection() {
		r.Header().Set("Connection", "close")
	}
	r.ResponseWriter.WriteHeader(status)
	r.hasUnflushed = true
}

// endsConnection reports whether the response is to say "Connection: close", which
// on HTTP/2 becomes GOAWAY. net/http sends its own only after the lane has drained.
func (x *standardExchange) endsConnection() bool {
	if x.request.ProtoMajor == 1 {
		return x.leavesBodyUnread()
	}
	return x.gateway.lane != nil && x.gateway.lane.Draining()
}

// leavesBodyUnread reports whether the request's body may stand between this
// response and the next request. A small one that nobody has touched does not,
// because net/http skips it.
func (x *standardExchange) leavesBodyUnread() bool {
	const worthSkipping = 64 << 10
	if x.body == nil || x.body.complete() {
		return false
	}
	touched := x.body.ahead != nil || x.buffer.IsTouched() || x.body.isForwarded
	return touched || x.request.ContentLength < 0 || x.request.ContentLength > worthSkipping
}

func (r *response) begin(status int) {
	r.status = status
	r.exchange.visit.Headers(time.Now()).MergeInto(r.Header())
}

func (r *response) Write(p []byte) (int, error) {
	r.beginWrite()
	defer r.endWrite()
	n, err := r.ResponseWriter.Write(p)
	r.bytes += int64(n)
	r.hasUnflushed = true
	return n, err
}

// FlushError is what [http.ResponseController.Flush] calls.
func (r *response) FlushError() error {
	r.beginWrite()
	defer r.endWrite()
	r.hasUnflushed = false
	return r.control.Flush()
}

// finish bounds the last flush, which net/http does after the handler. On HTTP/2 it
// flushes first, so that a stream which the caller blocks still counts against the
// budget. gRPC needs a status without a body to come in the stream's only frame.
func (r *response) finish() {
	begun := r.status != 0 && r.status != accesslog.StatusHungUp
	if r.exchange.request.ProtoMajor == 2 && begun && r.Header().Get("Grpc-Status") == "" {
		_ = r.FlushError()
	}
	r.setStreamDeadline(time.Now().Add(httpserver.StallTimeout))
}

func (r *response) beginWrite() {
	r.exchange.conn.BeginWait()
	r.setStreamDeadline(time.Now().Add(httpserver.StallTimeout))
}

func (r *response) endWrite() {
	r.setStreamDeadline(time.Time{})
	r.exchange.conn.EndWait()
}

// setStreamDeadline is for HTTP/2, where a stream can stall while its connection
// goes on. A connection that stalls ends by itself.
func (r *response) setStreamDeadline(deadline time.Time) {
	if r.exchange.request.ProtoMajor == 2 {
		_ = r.control.SetWriteDeadline(deadline)
	}
}
