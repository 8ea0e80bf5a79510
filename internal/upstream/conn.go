package upstream

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// maxResponseHeadBytes bounds a response's head, together with the 1xx heads before it.
const maxResponseHeadBytes = 1 << 20

const (
	// watchAfter is how long a request must wait before it is worth watching its context.
	watchAfter = 5 * time.Millisecond

	// keptBufferBytes is the largest buffer that an idle connection keeps.
	keptBufferBytes = 2 << 10
)

var errHeadTooLong = errors.New("its headers are too long")

// A conn is an HTTP/1.1 connection to a replica.
//
// Watching a request's context is costly, and most responses come too soon to need it.
// So an exchange starts with only a short deadline on the socket, and the context is
// watched once that has passed.
type conn struct {
	pool    *pool
	socket  *socket
	stream  net.Conn      // the socket itself, or TLS over it
	reader  *bufio.Reader // buffers this type's Read
	request []byte        // the buffer in which requests are put together

	// startWatchingAt is the socket's short deadline. It is zero once the context is watched.
	startWatchingAt time.Time

	idleSince   time.Time
	idleTimeout time.Duration // according to the last response

	// These describe the exchange in progress.
	exchange        *Exchange
	readingHead     bool
	headDeadline    time.Time // zero once the response's head has arrived, and for a stream
	headBytes       int
	responseStarted bool
	stopWatching    func() bool // nil unless the context is watched
}

func (c *conn) beginExchange(x *Exchange, now time.Time) {
	c.exchange = x
	c.readingHead = true
	c.headDeadline = x.deadline
	if x.Stream != nil {
		c.headDeadline = time.Time{} // its sender times the upstream
	}
	c.headBytes = 0
	c.responseStarted = false
	c.idleSince = now // close enough for a quick exchange, and it saves reading the clock again

	// The short deadline is set twice as far ahead as it need be, so that a busy
	// connection can keep it for several requests.
	const shortTimeout = 2 * watchAfter
	switch {
	case x.Stream != nil || x.deadline.Sub(now) < shortTimeout:
		c.watchContext()
	case c.startWatchingAt.Sub(now) < watchAfter:
		c.startWatchingAt = now.Add(shortTimeout)
		_ = c.socket.SetReadDeadline(c.startWatchingAt)
	}
}

// watchContext closes the connection if the request's context is cancelled, and
// replaces the short deadline with the real one.
func (c *conn) watchContext() {
	ctx := c.exchange.lifetime()
	c.stopWatching = context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	c.startWatchingAt = time.Time{}
	_ = c.socket.SetReadDeadline(c.headDeadline)
}

func (c *conn) isWatchingContext() bool { return c.stopWatching != nil }

// clearHeadDeadline lets the response's body take any time.
func (c *conn) clearHeadDeadline() {
	c.readingHead = false
	c.headDeadline = time.Time{}
	if c.isWatchingContext() {
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

// Read reads from the upstream. Since that may block, it first flushes the output
// that is pending for the caller.
func (c *conn) Read(p []byte) (int, error) {
	c.exchange.caller.Flush()
	n, err := c.stream.Read(p)
	if n == 0 && !c.isWatchingContext() && errors.Is(err, os.ErrDeadlineExceeded) {
		c.watchContext()
		n, err = c.stream.Read(p)
	}
	if c.socket.mayBeStale && !errors.Is(err, os.ErrDeadlineExceeded) {
		// The read returned before the request was sent. Either the socket was stale, or
		// TLS still held bytes or an EOF from the previous exchange.
		return 0, errStale
	}
	if n > 0 {
		c.responseStarted = true
	}
	if c.readingHead {
		c.headBytes += n
		if c.headBytes > maxResponseHeadBytes {
			return 0, errHeadTooLong
		}
	}
	return n, err
}

// returnToPool ends the exchange, and keeps the connection for another if it can.
func (c *conn) returnToPool() {
	if c.isWatchingContext() {
		c.idleSince = time.Now() // the exchange may have been slow
	}
	cancelled := c.endExchange()
	if cancelled {
		_ = c.socket.Close()
		return
	}
	c.pool.put(c)
}

// discard ends the exchange, and closes the connection.
func (c *conn) discard() {
	c.endExchange()
	_ = c.socket.Close()
}

// endExchange reports whether the request's context was cancelled while it was
// watched, in which case the connection is being closed.
func (c *conn) endExchange() (cancelled bool) {
	if c.isWatchingContext() {
		stoppedInTime := c.stopWatching()
		cancelled = !stoppedInTime
	}
	c.exchange = nil
	c.stopWatching = nil
	return cancelled
}

// releaseLargeBuffers frees what a large request has left on an idle connection.
func (c *conn) releaseLargeBuffers() {
	if cap(c.request) > keptBufferBytes {
		c.request = nil
		c.socket.sendBuffer = nil
		c.socket.unsent = nil
	}
}
