package paceproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/noren/noren/internal/model"
	"github.com/noren/noren/pace"
)

const (
	// maxHeldBytes is the largest body that is held in memory.
	maxHeldBytes = 8 << 20

	// bodyPatience is how long a caller may stall while its body takes up memory.
	bodyPatience = time.Minute
)

var errBodyReleased = errors.New("the request's body is no longer held")

// holdBody reads r's body into memory, if it may be sent again or may name a model.
// Until the budget has room, the body stays unread, which slows its sender. It
// returns nil if the body is to be streamed instead.
func (p *Proxy) holdBody(w http.ResponseWriter, r *http.Request) (*heldBody, error) {
	size := r.ContentLength
	resendable := p.mayResend(r)
	needed := resendable || model.MayBeInBody(r.Method, p.pathAtOrigin(r))
	// A body of unknown length may be a conversation, and so is never held back.
	if !needed || size <= 0 || size > maxHeldBytes || !p.takeMemory(r, size) {
		return nil, nil
	}
	body := &heldBody{data: make([]byte, size), resendable: resendable, onRelease: func() { p.memory.Release(size) }}
	connection := http.NewResponseController(w)
	if _, err := io.ReadFull(impatientReader{r.Body, connection}, body.data); err != nil {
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

// takeMemory reports whether the budget had room within MaxWait.
func (p *Proxy) takeMemory(r *http.Request, size int64) bool {
	if p.memory.TryTake(size) {
		return true
	}
	p.tell(pace.Wait{Request: r, Reason: noMemory})
	ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(p.options.MaxWait, pace.DefaultMaxWait))
	defer cancel()
	return p.memory.Take(ctx, size) == nil
}

// An impatientReader fails if the caller sends nothing for bodyPatience.
type impatientReader struct {
	body       io.Reader
	connection *http.ResponseController
}

func (r impatientReader) Read(p []byte) (int, error) {
	_ = r.connection.SetReadDeadline(time.Now().Add(bodyPatience))
	return r.body.Read(p)
}

// A heldBody is a request's body in memory. It lets go of that as soon as it is
// neither being read nor to be sent again, since the response may take minutes.
type heldBody struct {
	onRelease func()

	mu         sync.Mutex
	data       []byte // nil once released
	readers    int
	resendable bool
}

// open returns a reader from the start.
func (b *heldBody) open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return nil, errBodyReleased
	}
	b.readers++
	return &heldReader{body: b, size: len(b.data)}, nil
}

// answered notes that no attempt will follow.
func (b *heldBody) answered() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resendable = false
	b.releaseIfUnused()
}

// release lets go of the memory at once. Readers that are still open fail.
func (b *heldBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resendable, b.readers = false, 0
	b.releaseIfUnused()
}

func (b *heldBody) releaseIfUnused() {
	if b.data != nil && b.readers == 0 && !b.resendable {
		b.data = nil
		b.onRelease()
	}
}

// A heldReader's fields are guarded by its body's lock.
type heldReader struct {
	body         *heldBody
	offset, size int
	closed       bool
}

func (r *heldReader) Read(p []byte) (int, error) {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	if r.offset == r.size {
		return 0, io.EOF
	}
	if r.body.data == nil {
		return 0, errBodyReleased
	}
	n := copy(p, r.body.data[r.offset:])
	r.offset += n
	if r.offset == r.size {
		r.finish() // httputil.ReverseProxy passes no Close on
	}
	return n, nil
}

func (r *heldReader) Close() error {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	r.finish()
	return nil
}

func (r *heldReader) finish() {
	if !r.closed {
		r.closed = true
		r.body.readers--
		r.body.releaseIfUnused()
	}
}
