package fastlane

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

const (
	// idleChecks is how many times an idle connection wakes before its idle timeout is
	// up. Counting wake-ups saves a busy connection from moving its deadline after
	// every request.
	idleChecks = 30

	// newlinesAfterPost is how many CR and LF bytes are ignored after a POST. Old
	// clients end a body with a line break, and net/http allows the same number.
	newlinesAfterPost = 4
)

// A callerConn is a connection from a caller.
type callerConn struct {
	lane     *Listener
	admitted *admission.Conn
	socket   *socket  // wraps admitted
	stream   net.Conn // the socket itself, or TLS over it

	// idle is set while the connection waits for a request. See claimIdle.
	idle atomic.Bool

	// unread is the part of buffer that has arrived and has not been served yet. Bytes
	// never move within a buffer, so a request's strings stay valid while more is read.
	unread     []byte
	buffer     []byte
	bufferCost admission.Cost // zero unless the buffer has grown past smallBufferBytes

	// headDeadline is when the next request's head is due. After the first request, it
	// is zero unless a head has arrived only in part.
	headDeadline time.Time

	ignorableNewlines int  // CR and LF bytes that may still come before the next request
	hasServed         bool // at least one request
	wakeUps           int  // since the last request

	rest
}

func newCallerConn(lane *Listener, admitted *admission.Conn) *callerConn {
	socket := newSocket(admitted)
	return &callerConn{lane: lane, admitted: admitted, socket: socket, stream: socket}
}

// serve takes a new connection through its PROXY header and TLS handshake, if it has
// them, and then answers its requests.
func (c *callerConn) serve() (rests bool) {
	if c.admitted.AwaitsProxyHeader() && !c.readProxyHeader() {
		return false
	}
	if config := c.lane.options.TLS; config != nil {
		staysInLane := c.handshake(config)
		if !staysInLane {
			return false
		}
	}
	c.startHeadTimeout()
	return c.serveRequests()
}

// serveRequests answers requests until the connection is closed or handed off, or is to rest.
func (c *callerConn) serveRequests() (rests bool) {
	for c.awaitRequest() {
		c.admitted.SetState(admission.Receiving)
		x := newExchange(c)
		plain := c.readRequest(&x.Request)
		if !plain {
			x.release()
			c.handOff()
			return false
		}

		c.admitted.SetState(admission.Active)
		x.run()
		c.consume(&x.Request)
		closeAfterReply := x.closeAfterReply
		x.release()

		if closeAfterReply {
			c.socket.discardUnread()
			break
		}
		if len(c.unread) <= c.ignorableNewlines {
			c.admitted.SetState(admission.Idle)
		}
	}
	if c.wantsRest {
		return true
	}
	_ = c.stream.Close()
	return false
}

func (c *callerConn) closeOnPanic() {
	if fault := recover(); fault != nil {
		c.lane.options.OnPanic(fault)
		_ = c.socket.Close()
	}
}

// consume drops a request that has been served, and prepares for the next.
func (c *callerConn) consume(r *Request) {
	c.hasServed = true
	c.unread = c.unread[r.Size:]
	c.headDeadline = time.Time{}
	c.ignorableNewlines = 0
	if r.Method == http.MethodPost {
		c.ignorableNewlines = newlinesAfterPost
	}
	if r.Size > smallBufferBytes {
		// awaitRequest releases the large buffer when this deadline passes.
		_ = c.socket.SetReadDeadline(time.Now().Add(largeBufferLifetime))
	}
}

// readProxyHeader reports false if it has closed the connection.
func (c *callerConn) readProxyHeader() (isOpen bool) {
	options := &c.lane.options
	drained := c.whileIdle(func() { isOpen = c.admitted.ReadProxyHeader(options.HeaderTimeout, options.OnBadProxyHeader) })
	if drained {
		_ = c.socket.Close()
		return false
	}
	return isOpen
}

// handshake starts TLS. It closes or hands off a connection that the lane cannot serve.
func (c *callerConn) handshake(config *tls.Config) (staysInLane bool) {
	tlsConn := tls.Server(c.socket, config)
	c.stream = tlsConn
	c.startHeadTimeout()

	var err error
	drained := c.whileIdle(func() { err = tlsConn.HandshakeContext(c.lane.options.Context) })
	if drained {
		_ = c.socket.Close()
		return false
	}
	if err != nil || tlsConn.ConnectionState().NegotiatedProtocol == "h2" {
		c.leaveLane(tlsConn) // net/http speaks HTTP/2, and explains a failed handshake to the caller
		return false
	}
	return true
}

func (c *callerConn) startHeadTimeout() {
	c.headDeadline = time.Now().Add(c.lane.options.HeaderTimeout)
	_ = c.socket.SetReadDeadline(c.headDeadline)
}

// whileIdle calls wait with the connection marked as idle, so that a drain may close
// it. If it reports a drain, the connection must not be used further.
func (c *callerConn) whileIdle(wait func()) (drained bool) {
	c.idle.Store(true)
	if c.lane.draining.Load() {
		return true
	}
	wait()
	return !c.claimIdle()
}

// claimIdle clears the idle mark, and reports whether it was set. It settles the race
// between a new request and a drain: only the one that clears the mark goes ahead.
func (c *callerConn) claimIdle() bool { return c.idle.CompareAndSwap(true, false) }

// awaitRequest waits for the first byte of a request. It reports false if the
// connection has ended, has timed out or is being drained, or is to rest.
func (c *callerConn) awaitRequest() bool {
	for {
		c.skipNewlines()
		if len(c.unread) > 0 {
			c.wakeUps = 0
			c.endRest()
			return true
		}
		if c.hasServed && !c.isBusy && !c.isResting() {
			c.wantsRest = true
			return false
		}
		c.unread = c.buffer[:0]

		var err error
		drained := c.whileIdle(func() { err = c.readMore() })
		if drained {
			return false
		}
		if err == nil {
			continue
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}

		c.wakeUps++
		c.isBusy = false
		headIsLate := !c.headDeadline.IsZero()
		if headIsLate || c.wakeUps > idleChecks {
			return false
		}
		if c.bufferCost.Bytes > 0 {
			c.releaseBuffer()
		}
		_ = c.socket.SetReadDeadline(time.Now().Add(c.lane.options.IdleTimeout / idleChecks))
	}
}

func (c *callerConn) skipNewlines() {
	for c.ignorableNewlines > 0 && len(c.unread) > 0 {
		if c.unread[0] != '\r' && c.unread[0] != '\n' {
			return
		}
		c.unread = c.unread[1:]
		c.ignorableNewlines--
	}
}
