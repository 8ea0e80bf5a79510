package fastlane

import "sync"

type copyBuffer [32 << 10]byte

// A BufferPool is an [net/http/httputil.BufferPool].
type BufferPool struct{ pool sync.Pool }

// CopyBuffers is the pool of buffers through which bodies are copied.
var CopyBuffers BufferPool

// Get returns a buffer.
func (p *BufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}

// Put returns a buffer from Get to the pool.
func (p *BufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
