package fastlane

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// MaxResponseHeadBytes bounds a response's head, together with the 1xx heads before it.
const MaxResponseHeadBytes = 1 << 20

var errHeadTooLong = errors.New("its headers are too long")

// An upstreamConn is a connection to an upstream.
//
// Watching a request's context is costly, and most responses come too soon to need it.
// So an exchange starts with only a short deadline on the socket, and the context is
// watched once that has passed.
type upstreamConn struct {
	pool    *Pool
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
	headDeadline    time.Time // zero once the response's head has arrived
	headBytes       int
	responseStarted bool
	stopWatching    func() bool // nil unless the context is watched
}

func (u *upstreamConn) beginExchange(x *Exchange, now, headDeadline time.Time) {
	u.exchange = x
	u.headDeadline = headDeadline
	u.headBytes = 0
	u.responseStarted = false
	u.idleSince = now // close enough for a quick exchange, and it saves reading the clock again

	// The short deadline is set twice as far ahead as it need be, so that a busy
	// connection can keep it for several requests.
	const shortTimeout = 2 * watchAfter
	hasContext := x.isWatchingForHangUp() || x.Outbound.Context != nil
	switch {
	case hasContext || headDeadline.Sub(now) < shortTimeout:
		u.watchContext()
	case u.startWatchingAt.Sub(now) < watchAfter:
		u.startWatchingAt = now.Add(shortTimeout)
		_ = u.socket.SetDeadline(u.startWatchingAt)
	}
}

// watchContext closes the connection if the request's context is cancelled, and
// replaces the short deadline with the real one.
func (u *upstreamConn) watchContext() {
	ctx := u.exchange.upstreamContext()
	u.stopWatching = context.AfterFunc(ctx, func() { _ = u.socket.Close() })
	u.startWatchingAt = time.Time{}
	_ = u.socket.SetDeadline(u.headDeadline)
}

func (u *upstreamConn) isWatchingContext() bool { return u.stopWatching != nil }

// clearHeadDeadline lets the response's body take any time.
func (u *upstreamConn) clearHeadDeadline() {
	u.headDeadline = time.Time{}
	if u.isWatchingContext() {
		_ = u.socket.SetDeadline(time.Time{})
	}
}

// Read reads from the upstream. Since that may block, it first flushes the output
// that is pending for the caller.
func (u *upstreamConn) Read(p []byte) (int, error) {
	u.exchange.flush()
	n, err := u.stream.Read(p)
	if n == 0 && !u.isWatchingContext() && errors.Is(err, os.ErrDeadlineExceeded) {
		u.watchContext()
		n, err = u.stream.Read(p)
	}
	if u.socket.mayBeStale && !errors.Is(err, os.ErrDeadlineExceeded) {
		// The read returned before the request was sent. Either the socket was stale, or
		// TLS still held bytes or an EOF from the previous exchange.
		return 0, errStale
	}
	if n > 0 {
		u.responseStarted = true
	}
	if readingHead := !u.headDeadline.IsZero(); readingHead {
		u.headBytes += n
		if u.headBytes > MaxResponseHeadBytes {
			return 0, errHeadTooLong
		}
	}
	return n, err
}

// returnToPool ends the exchange, and keeps the connection for another if it can.
func (u *upstreamConn) returnToPool() {
	if u.isWatchingContext() {
		u.idleSince = time.Now() // the exchange may have been slow
	}
	cancelled := u.endExchange()
	if cancelled {
		_ = u.socket.Close()
		return
	}
	u.pool.put(u)
}

// discard ends the exchange, and closes the connection.
func (u *upstreamConn) discard() {
	u.endExchange()
	_ = u.socket.Close()
}

// endExchange reports whether the request's context was cancelled while it was
// watched, in which case the connection is being closed.
func (u *upstreamConn) endExchange() (cancelled bool) {
	if u.isWatchingContext() {
		stoppedInTime := u.stopWatching()
		cancelled = !stoppedInTime
	}
	u.exchange = nil
	u.stopWatching = nil
	return cancelled
}

// releaseLargeBuffers frees what a large request has left on an idle connection.
func (u *upstreamConn) releaseLargeBuffers() {
	if cap(u.request) > smallBufferBytes {
		u.request = nil
		u.socket.sendBuffer = nil
		u.socket.unsent = nil
	}
}
