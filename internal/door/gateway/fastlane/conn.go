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
	smallBuffer = 2 << 10

	// keepLarge is how long a buffer that has grown is kept for another large request.
	keepLarge = 250 * time.Millisecond

	// idleChecks is how often within the idle timeout a connection wakes. Counting
	// these spares a busy connection from moving its deadline.
	idleChecks = 30
)

// A conn is a caller's connection.
type conn struct {
	lane     *Listener
	admitted *admission.Conn
	socket   *socket     // on admitted
	stream   net.Conn    // the socket, or TLS on it
	idle     atomic.Bool // whoever clears it decides whether the connection goes on

	// in holds the unread bytes. They never move within an array, so that strings
	// which point at them stay true while more is read.
	in, buffer []byte
	grown      admission.Cost // held for a buffer that is no longer small

	headDeadline time.Time // zero while a request has not kept us waiting
	strayBytes   int       // how many CRs and LFs may precede the next request
}

func newConn(lane *Listener, admitted *admission.Conn) *conn {
	c := &conn{lane: lane, admitted: admitted, socket: newSocket(admitted, 0)}
	c.stream = c.socket
	return c
}

func (c *conn) serve() {
	defer c.dropBuffer()
	defer func() {
		if fault := recover(); fault != nil {
			c.lane.options.OnPanic(fault)
			_ = c.socket.Close()
		}
	}()
	if config := c.lane.options.TLS; config != nil && !c.handshake(config) {
		return
	}
	c.expectHead()
	for c.await() {
		c.admitted.SetState(admission.Receiving)
		x := newExchange(c)
		size, plain := c.readRequest(&x.Request)
		if !plain {
			x.release()
			c.handOff()
			return
		}
		c.admitted.SetState(admission.Active)
		x.Size = size
		x.run()
		c.in, c.headDeadline, c.strayBytes = c.in[size:], time.Time{}, 0
		if x.Method == http.MethodPost {
			c.strayBytes = 4 // old clients end a body with a line break, which net/http forgives
		}
		if size > smallBuffer {
			_ = c.socket.SetReadDeadline(time.Now().Add(keepLarge))
		}
		if closing := x.release(); closing {
			c.socket.skipUnread()
			break
		}
		if len(c.in) <= c.strayBytes {
			c.admitted.SetState(admission.Idle)
		}
	}
	_ = c.stream.Close()
}

// handshake reports whether the connection stays in the lane.
func (c *conn) handshake(config *tls.Config) bool {
	secure := tls.Server(c.socket, config)
	c.stream = secure
	c.expectHead()
	var err error
	if !c.whileIdle(func() { err = secure.HandshakeContext(c.lane.options.Context) }) {
		_ = c.socket.Close()
		return false
	}
	if err == nil && secure.ConnectionState().NegotiatedProtocol != "h2" {
		return true
	}
	c.leave(secure) // net/http explains a failure, too
	return false
}

func (c *conn) expectHead() {
	c.headDeadline = time.Now().Add(c.lane.options.HeaderTimeout)
	_ = c.socket.SetReadDeadline(c.headDeadline)
}

// whileIdle runs a wait that a drain may end. It reports whether none has.
func (c *conn) whileIdle(wait func()) bool {
	if c.idle.Store(true); c.lane.draining.Load() {
		return false
	}
	wait()
	return c.idle.CompareAndSwap(true, false)
}

// await reports whether another request has begun.
func (c *conn) await() bool {
	for checks := 0; ; {
		for ; c.strayBytes > 0 && len(c.in) > 0 && (c.in[0] == '\r' || c.in[0] == '\n'); c.strayBytes-- {
			c.in = c.in[1:]
		}
		if len(c.in) > 0 {
			return true
		}
		c.in = c.buffer[:0]
		var err error
		if !c.whileIdle(func() { err = c.fill() }) {
			return false
		}
		if err == nil {
			continue
		}
		if checks++; !errors.Is(err, os.ErrDeadlineExceeded) || !c.headDeadline.IsZero() || checks > idleChecks {
			return false
		}
		if c.grown.Bytes > 0 {
			c.dropBuffer()
		}
		_ = c.socket.SetReadDeadline(time.Now().Add(c.lane.options.IdleTimeout / idleChecks))
	}
}

// errNoRoom means that the buffer is full, and that there is no memory for a larger one.
var errNoRoom = errors.New("no room for a larger buffer")

// grow moves the unread bytes to a new buffer that has space behind them.
func (c *conn) grow() bool {
	size := max(2*len(c.in), smallBuffer)
	if size > smallBuffer {
		// The request's strings keep the earlier buffers alive, which add up to as much again.
		more := admission.Cost{Bytes: max(2*int64(size)-c.grown.Bytes, 0)}
		if !c.admitted.Hold(more) {
			return false
		}
		c.grown.Bytes += more.Bytes
	}
	c.in = append(make([]byte, 0, size), c.in...)
	c.buffer = c.in
	return true
}

func (c *conn) dropBuffer() {
	c.admitted.Release(c.grown)
	c.grown = admission.Cost{}
	c.in, c.buffer = nil, nil
}

// fill reads at least one more byte, or fails.
func (c *conn) fill() error {
	if len(c.in) == cap(c.in) && !c.grow() {
		return errNoRoom
	}
	n, err := c.stream.Read(c.in[len(c.in):cap(c.in)])
	if c.in = c.in[:len(c.in)+n]; n > 0 {
		return nil // an error comes again
	}
	return err
}
