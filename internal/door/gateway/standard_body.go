package gateway

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/httpserver"
)

// lingerTimeout is how long the rest of an unwanted body may take to arrive.
// Closing at once could reset the connection before the caller reads its answer.
const lingerTimeout = 2 * time.Second

// A requestBody reads a caller's body, gives up on a caller that stalls, and
// keeps other goroutines off the connection once the exchange is over.
type requestBody struct {
	source  io.Reader
	control *http.ResponseController
	conn    *admission.Conn
	ahead   *readAhead // nil unless the request has been queued

	isForwarded bool
	mayIdle     bool // it is a stream of messages, which may be any time apart

	reading sync.Mutex // held for the length of a read

	mu       sync.Mutex
	err      error // that ended the body
	finished bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	var deadline time.Time
	if !b.mayIdle {
		deadline = time.Now().Add(httpserver.StallTimeout)
	}
	if err := b.update(deadline, nil); err != nil {
		return 0, err
	}
	b.conn.BeginWait()
	n, err := b.source.Read(p)
	b.conn.EndWait()
	return n, b.update(time.Time{}, err)
}

// update sets the deadline and notes err. It returns what has ended the body.
func (b *requestBody) update(deadline time.Time, err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.finished {
		return http.ErrBodyReadAfterClose
	}
	if b.err == nil {
		b.err = err
		_ = b.control.SetReadDeadline(deadline)
	}
	return b.err
}

// complete reports whether nothing of the body is left to read.
func (b *requestBody) complete() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Is(b.err, io.EOF)
}

// failure returns the error that cut the body short, if there is a body and one did.
func (b *requestBody) failure() error {
	if b == nil || b.complete() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

func (b *requestBody) finish() {
	complete := b.complete()
	b.mu.Lock()
	b.finished = true
	b.mu.Unlock()
	if b.ahead != nil {
		defer b.ahead.close() // last, when no read of the body is in progress
	}
	if complete {
		return
	}
	if !b.reading.TryLock() {
		_ = b.control.SetReadDeadline(time.Now())
		b.reading.Lock()
	}
	defer b.reading.Unlock()
	_ = b.control.SetReadDeadline(time.Now().Add(lingerTimeout))
}

// A forwardedBody is a requestBody on its way to the upstream.
type forwardedBody struct {
	source  io.Reader
	bytes   *engine.Transfer
	from    *http.Request
	trailer http.Header // the announced trailers, filled in at the body's end
}

func (f *forwardedBody) Read(p []byte) (n int, err error) {
	n, err = f.source.Read(p)
	f.bytes.Add(n)
	if errors.Is(err, io.EOF) {
		for name := range f.trailer {
			f.trailer[name] = f.from.Trailer[name]
		}
	}
	return n, err
}
