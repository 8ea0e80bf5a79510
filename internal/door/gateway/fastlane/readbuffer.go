package fastlane

import (
	"errors"
	"sync"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

const (
	// smallBufferBytes is the size of a connection's first read buffer. What the
	// connection is charged on admission covers it.
	smallBufferBytes = 2 << 10

	// largeBufferLifetime is how long a buffer that has grown is kept, in case another
	// large request follows.
	largeBufferLifetime = 250 * time.Millisecond
)

// errNoRoom means that the buffer is full, and that there is no memory for a larger one.
var errNoRoom = errors.New("no room for a larger buffer")

// readMore adds at least one byte to c.unread, or fails.
func (c *callerConn) readMore() error {
	if len(c.unread) == cap(c.unread) {
		if err := c.growBuffer(); err != nil {
			return err
		}
	}
	free := c.unread[len(c.unread):cap(c.unread)]
	n, err := c.stream.Read(free)
	c.unread = c.unread[:len(c.unread)+n]
	if n > 0 {
		return nil // if there was an error too, the next read returns it again
	}
	return err
}

// growBuffer copies the unread bytes to a new buffer that has free space after them.
func (c *callerConn) growBuffer() error {
	size := max(2*len(c.unread), smallBufferBytes)
	if size > smallBufferBytes {
		// The request's strings keep the earlier buffers alive. Together those are about
		// as large as the new one, so twice its size is held.
		needed := 2 * int64(size)
		extra := admission.Cost{Bytes: max(needed-c.bufferCost.Bytes, 0)}
		if !c.admitted.Hold(extra) {
			return errNoRoom
		}
		c.bufferCost.Bytes += extra.Bytes
	}
	c.buffer = append(newBuffer(size), c.unread...)
	c.unread = c.buffer
	return nil
}

// smallBuffers are those that resting connections have given up.
var smallBuffers = sync.Pool{New: func() any { return new([smallBufferBytes]byte) }}

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) []byte {
	if size > smallBufferBytes {
		return make([]byte, 0, size)
	}
	buffer, _ := smallBuffers.Get().(*[smallBufferBytes]byte)
	return buffer[:0]
}

// recycleBuffer is releaseBuffer for a buffer that no request refers to.
func (c *callerConn) recycleBuffer() {
	if cap(c.buffer) == smallBufferBytes {
		smallBuffers.Put((*[smallBufferBytes]byte)(c.buffer[:smallBufferBytes]))
	}
	c.releaseBuffer()
}

func (c *callerConn) releaseBuffer() {
	c.admitted.Release(c.bufferCost)
	c.bufferCost = admission.Cost{}
	c.unread = nil
	c.buffer = nil
}
