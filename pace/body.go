package pace

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// The bounds on looking into the body of a refusal.
const (
	maxPeekBytes = 64 << 10
	peekTimeout  = time.Second
)

// A peekedBody is a response body whose start is read ahead in the background. Its
// reader still gets the whole body.
type peekedBody struct {
	rest io.ReadCloser

	ready  chan struct{} // closed once prefix and err are set
	prefix bytes.Buffer
	err    error
}

// peek replaces the response's body with a peekedBody.
func peek(response *http.Response) *peekedBody {
	b := &peekedBody{rest: response.Body, ready: make(chan struct{})}
	if b.rest == nil {
		b.rest = http.NoBody
	}
	response.Body = b
	go func() {
		defer close(b.ready)
		_, b.err = b.prefix.ReadFrom(io.LimitReader(b.rest, maxPeekBytes))
	}()
	return b
}

// text returns the start of the body, decompressed, or nil if it is slow to come.
func (b *peekedBody) text(ctx context.Context, encoding string) []byte {
	select {
	case <-b.ready:
	case <-time.After(peekTimeout):
		return nil
	case <-ctx.Done():
		return nil
	}
	if encoding != "gzip" {
		return b.prefix.Bytes()
	}
	decompressed, err := gzip.NewReader(bytes.NewReader(b.prefix.Bytes()))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(decompressed, maxPeekBytes))
	return text
}

// detach closes the body without waiting, and returns what was read ahead.
func (b *peekedBody) detach() (body io.ReadCloser, length int64) {
	var prefix []byte
	if isClosed(b.ready) {
		prefix = b.prefix.Bytes()
	}
	_ = b.Close()
	return io.NopCloser(bytes.NewReader(prefix)), int64(len(prefix))
}

func (b *peekedBody) Read(p []byte) (int, error) {
	<-b.ready
	if b.prefix.Len() > 0 {
		return b.prefix.Read(p)
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.rest.Read(p)
}

func (b *peekedBody) Close() error { return b.rest.Close() }

// onBodyEnd wraps body so that onEnd is called once, when the body has been read
// or is closed. The body of a 101 response stays writable.
func onBodyEnd(body io.ReadCloser, onEnd func()) io.ReadCloser {
	watched := watchedBody{ReadCloser: body, onEnd: sync.OnceFunc(onEnd)}
	if writer, ok := body.(io.Writer); ok {
		return writableBody{watchedBody: watched, Writer: writer}
	}
	return watched
}

type watchedBody struct {
	io.ReadCloser
	onEnd func()
}

type writableBody struct {
	watchedBody
	io.Writer
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.onEnd()
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.onEnd()
	return b.ReadCloser.Close()
}
