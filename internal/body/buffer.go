// Package body reads a request's body for the rules that need it, and finds its
// fields. The API may parse more generously than we do, so it looks for every way
// in which a field might be read.
package body

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
)

// DefaultMaxBytes is the default of max_body.
const DefaultMaxBytes = 32 << 20

// The reasons why a body cannot be read.
var (
	ErrTooLarge = errors.New("the body is too large")
	ErrNoMemory = errors.New("there is no memory for the body")
	ErrStalled  = errors.New("the body stopped arriving")
	ErrCutOff   = errors.New("the body is cut off or malformed")
)

// Memory is a budget of bytes that all requests share.
type Memory interface {
	Hold(bytes int64) bool
	Release(bytes int64)
}

// A Buffer is a request's body, which is read into memory only if a rule asks for it.
// It must be given a body, and then released.
type Buffer struct {
	source io.Reader // nil once it has been read to its end
	length int64     // negative if unknown
	memory Memory
	held   atomic.Int64 // of memory

	sent     []byte
	encoding encoding
	touched  bool

	ownsBytes bool // false if they were wrapped, and so belong to the caller of Wrap
}

// Expect gives the buffer a body that is yet to arrive. Its length is negative if unknown.
func (b *Buffer) Expect(source io.Reader, length int64, memory Memory) {
	b.source = source
	b.ownsBytes = true
	b.length = length
	b.memory = memory
}

// Wrap gives the buffer a body that is in memory already.
func (b *Buffer) Wrap(sent []byte, memory Memory) {
	b.sent = slices.Clip(sent) // so that an edit cannot overwrite what follows it
	b.length = int64(len(sent))
	b.memory = memory
}

// IsTouched reports whether a rule has asked for the body, so that it must be
// forwarded from the buffer.
func (b *Buffer) IsTouched() bool { return b.touched }

// Bytes returns the body to be forwarded, if that has been read to its end.
func (b *Buffer) Bytes() []byte { return b.sent }

// Reader hands over the body to be forwarded: what has been read, and then any rest.
// The memory is released as soon as its bytes have been read, since the response may
// take minutes.
func (b *Buffer) Reader() io.Reader {
	r := &drainingReader{buffer: b, whole: b.sent, unread: b.sent, rest: b.source}
	b.sent = nil
	return r
}

type drainingReader struct {
	buffer *Buffer
	whole  []byte
	unread []byte
	rest   io.Reader // may be nil
}

func (r *drainingReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 && r.rest != nil {
		return r.rest.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	if len(r.unread) > 0 {
		return n, nil
	}
	r.unread = nil
	if r.buffer.ownsBytes && r.whole != nil {
		recycle(r.whole)
	}
	r.whole = nil
	r.buffer.Release()
	if r.rest != nil {
		return n, nil
	}
	return n, io.EOF
}

// Release gives back the buffer's memory. It may be called again, and from any goroutine.
func (b *Buffer) Release() {
	if b.held.Load() > 0 {
		b.memory.Release(b.held.Swap(0))
	}
}

// readAll returns the body as it was sent, if that is no longer than maxBytes.
func (b *Buffer) readAll(maxBytes int64) ([]byte, error) {
	if b.length > maxBytes {
		return nil, ErrTooLarge
	}
	b.touched = true
	if b.source == nil {
		return b.sent, nil
	}
	var err error
	b.sent, err = b.fill(b.source, b.length, maxBytes)
	switch {
	case err == nil:
		b.source = nil
		return b.sent, nil
	case errors.Is(err, ErrTooLarge), errors.Is(err, ErrNoMemory):
		return nil, err
	}
	b.source = failingReader{err: err}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, ErrStalled
	}
	return nil, ErrCutOff
}

// A buffer starts small, so a caller that only announces a large body takes little memory.
// It grows in large steps, because each leaves garbage that no budget counts.
const (
	growth = 4

	firstBytesOfKnownLength   = 256 << 10
	firstBytesOfUnknownLength = 16 << 10

	// spareBytes let the end be found, and a short edit be made, without a copy.
	spareBytes = 64
)

// fill reads source to its end, within the budget. After an error it returns what it has.
func (b *Buffer) fill(source io.Reader, length, maxBytes int64) ([]byte, error) {
	var data []byte
	for {
		if len(data) == cap(data) {
			size := nextSize(int64(len(data)), length, maxBytes)
			more := size - int64(cap(data))
			if !b.memory.Hold(more) {
				return data, ErrNoMemory
			}
			b.held.Add(more)
			data = append(allocate(size), data...)
		}
		n, err := source.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > maxBytes:
			return data, ErrTooLarge
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return data, err
		}
	}
}

func nextSize(filled, length, maxBytes int64) int64 {
	if filled < length {
		return min(max(growth*filled, firstBytesOfKnownLength), length) + spareBytes
	}
	return min(max(growth*filled, firstBytesOfUnknownLength), maxBytes) + spareBytes
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
