package http1

import "sync"

// A CopyBuffer is what a body is copied through.
type CopyBuffer [32 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(CopyBuffer) }}

// NewCopyBuffer returns a buffer that may have been used before.
func NewCopyBuffer() *CopyBuffer {
	buffer, _ := copyBuffers.Get().(*CopyBuffer)
	return buffer
}

// Release gives the buffer back for reuse.
func (b *CopyBuffer) Release() { copyBuffers.Put(b) }
