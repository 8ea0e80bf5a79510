package gateway

import (
	"net/http"
	"time"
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
	callerFailed bool // a write to the caller has failed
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

func (r *response) flush() error {
	r.beginWrite()
	defer r.endWrite()
	r.hasUnflushed = false
	return r.control.Flush()
}

// finish flushes an HTTP/2 response, so that a stream which the caller blocks still counts
// against the budget. The frame that net/http adds after the handler needs no window. gRPC
// needs a status without a body to come in the stream's only frame.
func (r *response) finish() {
	isOnlyStatus := r.bytes == 0 && r.Header().Get("Grpc-Status") != ""
	if r.isHTTP2() && r.hasUnflushed && !isOnlyStatus {
		_ = r.flush()
	}
}

func (r *response) isHTTP2() bool { return r.exchange.request.ProtoMajor == 2 }

func (r *response) beginWrite() {
	r.exchange.conn.BeginWait()
	if r.isHTTP2() {
		r.exchange.stall.beginWrite(r.control)
	}
}

func (r *response) endWrite() {
	if r.isHTTP2() {
		r.exchange.stall.endWrite()
	}
	r.exchange.conn.EndWait()
}
