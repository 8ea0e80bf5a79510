package fastlane

import "sync"

type copyBuffer [32 << 10]byte

// A BufferPool is an [net/http/httputil.BufferPool].
type BufferPool struct{ pool sync.Pool }

// CopyBuffers hold bodies on their way through.
var CopyBuffers BufferPool

// Get returns a buffer.
func (p *BufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

// Put takes a buffer back.
func (p *BufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
