package gateway

import "github.com/noren/noren/internal/network/admission"

// forwardingBytes is what a request holds while it is forwarded: the buffers that its
// bodies pass through. A quiet stream takes about that with its connections and all.
const forwardingBytes = 64 << 10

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
