package fastlane

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"time"
)

const (
	// watchAfter is how long a request waits before its caller is watched.
	watchAfter = 5 * time.Millisecond

	// MaxResponseHeadBytes bounds a response's head, with the 1xx heads before it.
	MaxResponseHeadBytes = 1 << 20
)

var errLongHead = errors.New("its headers are too long")

// A link is a connection to an upstream.
type link struct {
	pool    *Pool
	socket  *socket
	stream  net.Conn      // the socket, or TLS on it
	reader  *bufio.Reader // of the link itself
	request []byte
	wakeAt  time.Time // the socket's deadline, while nobody watches

	idleSince   time.Time
	idleTimeout time.Duration // as of its last response

	// Of the exchange in progress:
	exchange     *Exchange
	headDeadline time.Time // zero once the head has arrived
	headBytes    int
	answered     bool
	unwatch      func() bool // nil until its context is watched
}

func (l *link) begin(x *Exchange, now, headDeadline time.Time) {
	l.exchange, l.headDeadline, l.headBytes, l.answered, l.idleSince = x, headDeadline, 0, false, now
	// A busy link moves its deadline only now and then.
	switch {
	case x.watch != nil || x.Outbound.Context != nil || headDeadline.Sub(now) < 2*watchAfter:
		l.watch()
	case l.wakeAt.Sub(now) < watchAfter:
		l.wakeAt = now.Add(2 * watchAfter)
		_ = l.socket.SetDeadline(l.wakeAt)
	}
}

// watch makes the end of the request's context end any wait for the upstream.
func (l *link) watch() {
	l.unwatch = context.AfterFunc(l.exchange.upstreamContext(), func() { _ = l.socket.Close() })
	l.wakeAt = time.Time{}
	_ = l.socket.SetDeadline(l.headDeadline)
}

// send queues a request, which leaves with the next read.
func (l *link) send(request []byte, reused bool) error {
	l.request = request
	return l.socket.queue(reused, l.stream, request)
}

func (l *link) headArrived() {
	if l.headDeadline = (time.Time{}); l.unwatch != nil {
		_ = l.socket.SetDeadline(time.Time{})
	}
}

// Read first gives the caller what there is for it, since it may have to wait.
func (l *link) Read(p []byte) (int, error) {
	l.exchange.flush()
	n, err := l.stream.Read(p)
	if n == 0 && l.unwatch == nil && errors.Is(err, os.ErrDeadlineExceeded) {
		l.watch()
		n, err = l.stream.Read(p)
	}
	if l.socket.unchecked && !errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, errStale // TLS had bytes left over, or an end
	}
	if l.answered = l.answered || n > 0; !l.headDeadline.IsZero() {
		if l.headBytes += n; l.headBytes > MaxResponseHeadBytes {
			return 0, errLongHead
		}
	}
	return n, err
}

func (l *link) recycle() {
	if l.unwatch != nil {
		l.idleSince = time.Now()
	}
	if l.end() {
		l.pool.put(l)
	} else {
		_ = l.socket.Close()
	}
}

func (l *link) discard() {
	l.end()
	_ = l.socket.Close()
}

// end reports whether the request's context has left the link alone.
func (l *link) end() (intact bool) {
	intact = l.unwatch == nil || l.unwatch()
	l.exchange, l.unwatch = nil, nil
	return intact
}
