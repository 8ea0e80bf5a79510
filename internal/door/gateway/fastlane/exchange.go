package fastlane

import (
	"context"
	"net/netip"
	"sync"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/http1"
)

// An Exchange is one request and its reply. It is reused once the handler has returned.
type Exchange struct {
	Request

	// Reply is the header of the reply to the caller. The lane adds the framing fields.
	Reply http1.Header

	conn            *callerConn
	output          []byte // the part of the reply that has not been written yet
	chunked         bool   // the reply's body is sent in chunks
	closeAfterReply bool
	callerErr       error // why the connection to the caller has failed, if it has
	date            dateCache

	// These are nil until [Exchange.Context] starts to watch for a hang-up.
	hangUpContext context.Context
	stopWatcher   func()
}

var exchangePool = sync.Pool{New: func() any { return new(Exchange) }}

func newExchange(c *callerConn) *Exchange {
	x, _ := exchangePool.Get().(*Exchange)
	x.conn = c
	x.chunked = false
	x.callerErr = nil
	x.Header.Reset()
	x.Reply.Reset()
	return x
}

// run calls the handler, and then writes what is left of its reply.
func (x *Exchange) run() {
	defer x.stopWatchingForHangUp()
	x.closeAfterReply = x.wantsClose
	x.conn.lane.options.Handle(x)
	x.Flush()
}

// release returns x to the pool. It must not be used afterwards.
func (x *Exchange) release() {
	x.conn = nil
	exchangePool.Put(x)
}

// Peer returns the address at the connection's other end.
func (x *Exchange) Peer() netip.Addr { return x.conn.admitted.Peer() }

// Conn returns the caller's connection, to which the handler charges the memory and
// file descriptors that it uses.
func (x *Exchange) Conn() *admission.Conn { return x.conn.admitted }

// Secure reports whether the request came over TLS.
func (x *Exchange) Secure() bool { return x.conn.lane.options.TLS != nil }

// Abort closes the connection after what has been written, even if the reply is incomplete.
func (x *Exchange) Abort() { x.closeAfterReply = true }

// Flush writes the pending output to the caller. Once the connection has failed,
// output is discarded.
func (x *Exchange) Flush() {
	if len(x.output) > 0 && x.callerErr == nil {
		_, err := x.conn.stream.Write(x.output)
		if err != nil {
			x.callerErr = err
			x.closeAfterReply = true
			_ = x.conn.socket.Close() // this also cancels the request's context
		}
	}
	x.output = x.output[:0]
}
