package gateway

import (
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/httpserver"
)

// forwardingBytes is what a request holds while it is forwarded: the buffers that its
// bodies pass through. A quiet stream takes about that with its connections and all.
const forwardingBytes = 64 << 10

// upstreamWindow is how much of a response an HTTP/2 upstream may send ahead of a slow caller.
const upstreamWindow = 256 << 10

// holdRoom takes a descriptor and memory for forwarding a request, with extraBytes
// beyond the usual. It reports whether there was room.
func (x *exchange) holdRoom(extraBytes int) bool {
	x.held = admission.Cost{Descriptors: 1, Bytes: forwardingBytes + int64(extraBytes)}
	return x.conn.HoldToFinish(x.held)
}

func (x *exchange) releaseRoom() { x.conn.Release(x.held) }

// connMemory is a connection's share of the memory that all callers have.
type connMemory admission.Conn

func (m *connMemory) Hold(bytes int64) bool {
	return (*admission.Conn)(m).Hold(admission.Cost{Bytes: bytes})
}

func (m *connMemory) Release(bytes int64) { (*admission.Conn)(m).Release(admission.Cost{Bytes: bytes}) }

// extraBytes returns what the standard lane holds for a copy of the request's head,
// and for the window of an upstream that has spoken HTTP/2.
func (x *standardExchange) extraBytes() int {
	size := httpserver.HeadBytesHeld(x.request)
	if x.upstream.speaksHTTP2.Load() {
		size += upstreamWindow
	}
	return size
}

// The descriptors for idle upstream connections go half to the standard lane, and
// half to the fast lane's pools.

// limitTransport must come before the transport's first use.
func (c *connections) limitTransport(idleDescriptors int) {
	c.transport.maxIdle = max(idleDescriptors/4, 1) // there are usually two: for the default timeout, and an announced one
}

func (c *connections) limitPools(idleDescriptors int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pool := range c.pools {
		pool.LimitIdle(max(idleDescriptors/2/len(c.pools), 1))
	}
}
