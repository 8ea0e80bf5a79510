// Package meter reads what a response cost from its body, as that streams by.
// Its memory does not grow with the body.
package meter

import (
	"compress/gzip"
	"io"
	"math"
	"mime"
	"strconv"
	"strings"

	"github.com/noren/noren"
)

// ParseCost reads an amount, and rounds it up.
func ParseCost(text string) (int64, bool) {
	amount, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return 0, false
	}
	return int64(math.Ceil(min(amount, noren.MaxAmount))), true
}

// A Meter is an [io.Writer] for a response's body. It finds the last number at each
// of its paths. The body may be a JSON document, an array of them, JSON lines or
// server-sent events, plain or gzipped.
type Meter struct {
	scanner scanner
	in      io.Writer // the first stage on the way to the scanner

	// These are set for a gzipped body.
	pipe         *io.PipeWriter
	decompressed chan struct{} // closed when the decompressor has finished
}

// New returns a meter for a body with these Content-Type and Content-Encoding
// headers. It must be closed.
func New(paths []Path, contentType, contentEncoding string) *Meter {
	m := &Meter{scanner: scanner{paths: paths, results: make([]result, len(paths))}}
	m.in = &m.scanner
	if media, _, _ := mime.ParseMediaType(contentType); media == "text/event-stream" {
		m.in = &eventStream{scanner: &m.scanner}
	}
	if strings.HasSuffix(strings.ToLower(contentEncoding), "gzip") {
		m.addDecompressor()
	}
	return m
}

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
			_, _ = io.Copy(next, body) // a body that is cut short still counts up to there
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

// Sum adds up the numbers found at the given paths, and reports whether there was
// any. The meter must be closed first.
func (m *Meter) Sum(paths []Path) (sum int64, found bool) {
	for _, path := range paths {
		if amount, ok := m.scanner.amountAt(path); ok {
			sum = min(sum+amount, noren.MaxAmount)
			found = true
		}
	}
	return sum, found
}
