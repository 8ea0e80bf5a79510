package middleware

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/llm"
)

// A response adds the verdict's headers to what a handler writes, and measures it.
type response struct {
	http.ResponseWriter
	exchange *exchange
	status   int
	bytes    int64
	ended    bool
	early    []earlyField
	filter   *llm.UsageFilter // nil unless an event must be taken out
}

// Unwrap lets [http.ResponseController] reach the connection's deadlines.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		r.begin(status)
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) begin(status int) {
	if r.status != 0 {
		return
	}
	r.status = status
	r.removeEarlyFields()
	x := r.exchange
	x.visit.ReleaseSlot(status)
	if x.CallerLeft() {
		status = 0 // or a hang-up could turn a failed login into some other failure
	}
	x.visit.Responded(status, r)

	h := r.Header()
	r.filter = x.visit.UsageFilter(h)
	if r.filter != nil {
		h.Del("Content-Length")
	}
	fields := x.visit.Headers(time.Now())
	fields.MergeInto(h)
	for name := range fields.All() { // Go code around the handler finds only canonical names
		if lines, set := h[name]; set {
			delete(h, name)
			h[http.CanonicalHeaderKey(name)] = lines
		}
	}
}

func (r *response) Write(p []byte) (int, error) {
	r.begin(http.StatusOK)
	if r.exchange.CallerLeft() {
		r.exchange.visit.DistrustCode()
	}
	_, _ = r.exchange.visit.Meter().Write(p) // the work is done, even if the caller has left
	if r.filter == nil {
		return r.send(p)
	}
	if _, err := r.send(r.filter.Append(nil, p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (r *response) send(p []byte) (int, error) {
	n, err := door.WriteCounted(r.ResponseWriter, p, &r.exchange.progress.Transfer)
	r.bytes += int64(n)
	return n, err
}

func (r *response) Flush() { _ = r.FlushError() }

// FlushError is what [http.ResponseController.Flush] calls.
func (r *response) FlushError() error {
	r.begin(http.StatusOK)
	return http.NewResponseController(r.ResponseWriter).Flush()
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.begin(http.StatusSwitchingProtocols)
	if !r.exchange.progress.Transfer.IsCharged() {
		return conn, buffer, nil
	}
	early, _ := buffer.Peek(buffer.Reader.Buffered())
	socket := door.NewSocket(conn, io.MultiReader(bytes.NewReader(early), conn), &r.exchange.progress.Transfer)
	return socket, bufio.NewReadWriter(bufio.NewReader(socket), bufio.NewWriter(socket)), nil
}

// end is for a handler that has returned.
func (r *response) end() {
	r.begin(r.outerStatus())
	if r.filter != nil {
		_, _ = r.send(r.filter.Flush(nil))
	}
	r.ended = true
	complete := !r.exchange.CallerLeft()
	if !complete {
		r.exchange.visit.DistrustCode()
	}
	r.exchange.visit.ResponseEnded(complete, nil)
}

// outerStatus returns the status that a handler has given a framework's writer
// directly, as under gin, or else 200.
func (r *response) outerStatus() int {
	if outer, ok := r.ResponseWriter.(interface{ Status() int }); ok && outer.Status() >= http.StatusOK {
		return outer.Status()
	}
	return http.StatusOK
}

// Values reads a header of the response, or a trailer that was not announced.
func (r *response) Values(name string) []string {
	h := r.Header()
	for key, lines := range h {
		if trailer, ok := strings.CutPrefix(key, http.TrailerPrefix); ok && r.ended && strings.EqualFold(trailer, name) {
			return lines
		}
	}
	return h.Values(name)
}
