package paceproxy

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path"
	"time"

	"github.com/noren/noren/internal/model"
	"github.com/noren/noren/pace"
)

const (
	// maxBufferedBytes is the largest body that is buffered in memory.
	maxBufferedBytes = 8 << 20

	// bodyIdleTimeout is how long a caller may stall while its body takes up memory.
	bodyIdleTimeout = time.Minute
)

// bufferBody reads r's body into memory, if it may be sent again or may name a model.
// Until the memory budget has room, the body stays unread, which slows its sender.
// It returns nil if the body is to be streamed instead.
func (p *Proxy) bufferBody(w http.ResponseWriter, r *http.Request) (*bufferedBody, error) {
	resendable := p.mayResend(r)
	if !resendable && !model.MayBeInBody(r.Method, p.pathAtOrigin(r)) {
		return nil, nil
	}
	// A body of unknown length may be a two-way stream, which buffering would block.
	size := r.ContentLength
	if size <= 0 || size > maxBufferedBytes {
		return nil, nil
	}
	if !p.takeMemory(r, size) {
		return nil, nil
	}

	body := &bufferedBody{
		data:       make([]byte, size),
		resendable: resendable,
		onRelease:  func() { p.memory.Release(size) },
	}
	connection := http.NewResponseController(w)
	source := idleTimeoutReader{body: r.Body, connection: connection}
	if _, err := io.ReadFull(source, body.data); err != nil {
		body.release()
		return nil, err
	}
	_ = connection.SetReadDeadline(time.Time{})
	r.Body, _ = body.open()
	r.GetBody = body.open
	return body, nil
}

func (p *Proxy) pathAtOrigin(r *http.Request) string {
	return path.Join("/", p.options.Origin.Path, r.URL.Path)
}

func (p *Proxy) mayResend(r *http.Request) bool {
	unsafe := r.Method == http.MethodPost || r.Method == http.MethodPatch
	hasKey := r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
	return !unsafe || hasKey || p.options.RetryUnsafe
}

// takeMemory takes size bytes from the memory budget. It returns false if there was no
// room within MaxWait.
func (p *Proxy) takeMemory(r *http.Request, size int64) bool {
	if p.memory.TryTake(size) {
		return true
	}
	p.progress.logWait(pace.Wait{Request: r, Reason: noMemory})
	maxWait := cmp.Or(p.options.MaxWait, pace.DefaultMaxWait)
	ctx, cancel := context.WithTimeout(r.Context(), maxWait)
	defer cancel()
	return p.memory.Take(ctx, size) == nil
}

// An idleTimeoutReader fails if the caller sends nothing for bodyIdleTimeout.
type idleTimeoutReader struct {
	body       io.Reader
	connection *http.ResponseController
}

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	_ = r.connection.SetReadDeadline(time.Now().Add(bodyIdleTimeout))
	return r.body.Read(p)
}
