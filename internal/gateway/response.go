package gateway

import (
	"bufio"
	"net"
	"net/http"
	"time"
)

// A response adds the verdict's headers to what is written through it, counts
// its bytes, and gives up on a caller that stops reading.
type response struct {
	http.ResponseWriter
	control  *http.ResponseController
	exchange *exchange
	status   int
	bytes    int64
}

func (r *response) WriteHeader(status int) {
	if status >= http.StatusOK {
		r.begin(status)
		if _, typed := r.Header()["Content-Type"]; !typed {
			r.Header()["Content-Type"] = nil // or net/http would guess one
		}
		if x := r.exchange; x.request.ProtoMajor == 1 && x.leavesBodyUnread() {
			r.Header().Set("Connection", "close")
		}
	}
	r.ResponseWriter.WriteHeader(status)
}

// leavesBodyUnread reports whether the request's body may stand between this
// response and the next request. A small one that nobody has touched does not,
// because net/http skips it.
func (x *exchange) leavesBodyUnread() bool {
	const worthSkipping = 64 << 10
	if x.body == nil || x.body.complete() {
		return false
	}
	touched := x.body.ahead != nil || x.watchdog.timer != nil
	return touched || x.request.ContentLength < 0 || x.request.ContentLength > worthSkipping
}

func (r *response) begin(status int) {
	r.status = status
	r.exchange.verdict.Headers(&r.exchange.fields)
	r.exchange.fields.MergeInto(r.Header())
}

func (r *response) Write(p []byte) (int, error) {
	r.setDeadline(time.Now().Add(stallTimeout))
	defer r.setDeadline(time.Time{})
	n, err := r.ResponseWriter.Write(p)
	r.bytes += int64(n)
	return n, err
}

// FlushError is what [http.ResponseController.Flush] calls.
func (r *response) FlushError() error {
	r.setDeadline(time.Now().Add(stallTimeout))
	defer r.setDeadline(time.Time{})
	return r.control.Flush()
}

// Hijack hands over the connection for a WebSocket.
func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := r.control.Hijack()
	if err == nil {
		r.begin(http.StatusSwitchingProtocols)
	}
	return conn, buffer, err
}

// finish bounds the last flush, which net/http does after the handler.
func (r *response) finish() {
	if r.status != http.StatusSwitchingProtocols {
		r.setDeadline(time.Now().Add(stallTimeout))
	}
}

func (r *response) setDeadline(deadline time.Time) { _ = r.control.SetWriteDeadline(deadline) }
