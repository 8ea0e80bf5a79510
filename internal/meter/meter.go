// Package meter reads what a response cost from its body, as that streams by.
// Its memory does not grow with the body.
package meter

import (
	"compress/gzip"
	"io"
	"mime"
	"strings"

	"github.com/aws/smithy-go/eventstream"

	"github.com/noren/noren/internal/jsonscan"
)

// A Meter is an [io.Writer] for a response's body, whose JSON it shows to a visitor.
// The body may be a document, an array of them, JSON lines, server-sent events or an
// AWS event stream, plain or gzipped.
type Meter struct {
	in io.Writer // the first stage on the way to the visitor

	// These are set for a gzipped body.
	pipe         *io.PipeWriter
	decompressed chan struct{} // closed when the decompressor has finished
}

// New returns a meter for a body with these Content-Type and Content-Encoding
// headers. It must be closed before the visitor is read.
func New(visitor jsonscan.Visitor, contentType, contentEncoding string) *Meter {
	scanner := jsonscan.NewScanner(visitor)
	m := &Meter{in: scanner}
	switch media, _, _ := mime.ParseMediaType(contentType); media {
	case "text/event-stream":
		m.in = &eventStream{scanner: scanner}
	case "application/vnd.amazon.eventstream":
		m.in = &frameStream{scanner: scanner, decoder: eventstream.NewDecoder()}
	}
	if strings.HasSuffix(strings.ToLower(contentEncoding), "gzip") {
		m.addDecompressor()
	}
	return m
}

// plainBufferBytes is small because each open stream has such a buffer.
const plainBufferBytes = 1 << 10

// addDecompressor puts a gzip stage in front of m.in. It needs a goroutine and a
// pipe, because package gzip can only pull from a reader.
func (m *Meter) addDecompressor() {
	next := m.in
	compressed, pipe := io.Pipe()
	m.in = pipe
	m.pipe = pipe
	m.decompressed = make(chan struct{})
	go func() {
		defer close(m.decompressed)
		defer compressed.Close()
		if body, err := gzip.NewReader(compressed); err == nil {
			_, _ = io.CopyBuffer(next, body, make([]byte, plainBufferBytes)) // a body that is cut short still counts up to there
		}
	}()
}

// Write never fails: a body that cannot be read just shows no cost.
func (m *Meter) Write(p []byte) (int, error) {
	_, _ = m.in.Write(p)
	return len(p), nil
}

// Close ends the body.
func (m *Meter) Close() {
	if m.pipe != nil {
		_ = m.pipe.Close()
		<-m.decompressed
	}
}
