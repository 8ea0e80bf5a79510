package fastlane

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// An Exchange is one request and its answer.
type Exchange struct {
	Request

	// Outbound is the request as [Exchange.Forward] is to send it.
	Outbound Outbound

	// Reply is the headers of the answer, less its framing.
	Reply Header

	conn     *conn
	response Response
	out      []byte // for the caller, and not yet written
	chunked  bool
	closing  bool  // the connection ends with this exchange
	broken   error // of the connection to the caller
	date     date
	member   member

	watch   context.Context // nil until someone asks
	unwatch func()
}

var exchanges = sync.Pool{New: func() any { return &Exchange{member: member{turn: make(chan struct{}, 1)}} }}

func newExchange(c *conn) *Exchange {
	x, _ := exchanges.Get().(*Exchange)
	x.conn, x.chunked, x.broken = c, false, nil
	x.Header.reset()
	x.Reply.reset()
	x.Outbound.Header.reset()
	x.Outbound.Context, x.Outbound.Reached = nil, false
	return x
}

func (x *Exchange) run() {
	defer x.stopWatching()
	defer x.response.Close()
	x.closing = x.close
	x.conn.lane.options.Handle(x)
	if x.Outbound.Reached {
		x.conn.lane.forwarded.join(&x.member)
	} else {
		x.conn.lane.answered.join(&x.member)
	}
	x.flush()
}

// release reports whether the connection is to be closed.
func (x *Exchange) release() (closing bool) {
	closing, x.conn = x.closing, nil
	exchanges.Put(x)
	return closing
}

// Peer returns the address at the connection's other end.
func (x *Exchange) Peer() netip.Addr { return x.conn.admitted.Peer() }

// Conn returns the caller's connection, on which the handler holds what it needs.
func (x *Exchange) Conn() *admission.Conn { return x.conn.admitted }

// Secure reports whether the request came over TLS.
func (x *Exchange) Secure() bool { return x.conn.lane.options.TLS != nil }

// Abort closes the connection after what has been written, however unfinished.
func (x *Exchange) Abort() { x.closing = true }

// CallerLeft reports whether the caller is known to be gone.
func (x *Exchange) CallerLeft() bool {
	return x.broken != nil || x.watch != nil && x.watch.Err() != nil
}

// LeftWithin is CallerLeft for a request that has waited so long, perhaps without
// being watched. After more than a moment, it looks at the connection.
func (x *Exchange) LeftWithin(waited time.Duration) bool {
	if waited >= watchAfter && x.watch == nil && x.broken == nil {
		x.conn.socket.polling = true
		x.broken = x.conn.readUntilHangUp()
		x.conn.socket.polling = false
	}
	return x.CallerLeft()
}

// readUntilHangUp reads ahead, since a hang-up lies behind whatever is pipelined.
// It returns nil if it meets the read deadline first, or has read too much.
func (c *conn) readUntilHangUp() error {
	for len(c.in) < 2*(maxHeadBytes+MaxBodyBytes) {
		err := c.fill()
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errNoRoom) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Context returns a context that ends when the caller hangs up. Watching for that
// costs a goroutine, so ask only before a wait.
func (x *Exchange) Context() context.Context {
	if x.watch != nil {
		return x.watch
	}
	c, stopped := x.conn, make(chan struct{})
	ctx, cancel := context.WithCancel(c.admitted.Context())
	_ = c.socket.SetReadDeadline(time.Time{})
	go func() {
		defer close(stopped)
		if c.readUntilHangUp() != nil {
			cancel()
		}
	}()
	x.watch, x.unwatch = ctx, func() {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		<-stopped
		cancel()
	}
	return ctx
}

func (x *Exchange) stopWatching() {
	if x.watch != nil {
		x.unwatch()
		x.watch, x.unwatch = nil, nil
	}
}

// flush writes what is waiting. After a failure it discards it.
func (x *Exchange) flush() {
	if len(x.out) > 0 && x.broken == nil {
		if _, x.broken = x.conn.stream.Write(x.out); x.broken != nil {
			x.closing = true
			_ = x.conn.socket.Close() // which ends the context
		}
	}
	x.out = x.out[:0]
}
