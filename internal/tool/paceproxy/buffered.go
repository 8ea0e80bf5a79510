package paceproxy

import (
	"errors"
	"io"
	"sync"
)

var errBodyReleased = errors.New("the request's body is no longer held")

// A bufferedBody is a request's body in memory. It frees the memory as soon as the body
// is neither being read nor to be sent again, since the response may take minutes.
type bufferedBody struct {
	onRelease func()

	mu         sync.Mutex
	data       []byte // nil once released
	readers    int
	resendable bool
}

// open returns a reader from the start.
func (b *bufferedBody) open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data == nil {
		return nil, errBodyReleased
	}
	b.readers++
	return &bufferedBodyReader{body: b, size: len(b.data)}, nil
}

// stopResending is called once the final response has come, so no attempt will follow.
func (b *bufferedBody) stopResending() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resendable = false
	b.releaseIfUnused()
}

// release frees the memory at once. Readers that are still open fail.
func (b *bufferedBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resendable = false
	b.readers = 0
	b.releaseIfUnused()
}

func (b *bufferedBody) releaseIfUnused() {
	if b.data != nil && b.readers == 0 && !b.resendable {
		b.data = nil
		b.onRelease()
	}
}

// A bufferedBodyReader's fields are guarded by its body's lock.
type bufferedBodyReader struct {
	body         *bufferedBody
	offset, size int
	closed       bool
}

func (r *bufferedBodyReader) Read(p []byte) (int, error) {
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
		r.finish() // httputil.ReverseProxy does not pass Close on
	}
	return n, nil
}

func (r *bufferedBodyReader) Close() error {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	r.finish()
	return nil
}

func (r *bufferedBodyReader) finish() {
	if !r.closed {
		r.closed = true
		r.body.readers--
		r.body.releaseIfUnused()
	}
}
