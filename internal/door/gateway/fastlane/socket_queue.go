package fastlane

import (
	"errors"
	"io"
	"os"
	"time"
)

// errStale means that the upstream had closed an idle connection, or had sent bytes
// on it that no request asked for. None of the request has been sent.
var errStale = errors.New("the connection is stale")

// earlyResponseInterval is how long sending a request may block before the socket is
// checked for a response. An upstream may answer without reading the whole request.
const earlyResponseInterval = 50 * time.Millisecond

// A requestQueue holds a request for the upstream until the socket's next read.
//
// An ordinary read right after a write wastes a system call on finding that there is
// no response yet. A read that does the write itself can skip that call and go straight
// to waiting. The call that it saves is spent on checking for a stale connection.
type requestQueue struct {
	queueing       bool   // writes are added to unsent
	unsent         []byte // what the next read sends first
	sendBuffer     []byte // the array behind unsent, kept for the next request
	mayBeStale     bool   // the connection has been idle, and has not passed the check since
	requestStarted bool   // some of the request has been sent
}

// markSent removes the first n bytes from the queue.
func (q *requestQueue) markSent(n int) {
	if n > 0 {
		q.requestStarted = true
	}
	q.unsent = q.unsent[n:]
}

// queueRequest writes request to stream, which is s itself or TLS over s. The bytes
// that reach s are held until its next read.
func (s *socket) queueRequest(stream io.Writer, request []byte) error {
	s.unsent = s.sendBuffer[:0]
	s.requestStarted = false
	s.queueing = true
	_, err := stream.Write(request)
	s.queueing = false
	s.sendBuffer = s.unsent
	return err
}

// sendOrRead sends the queued request if there is one, and otherwise reads. When it
// reports false, Go's poller waits until the socket is readable and calls it again.
func (s *socket) sendOrRead(fd uintptr) (done bool) {
	if len(s.unsent) == 0 {
		return s.pendingRead.read(fd)
	}

	knownEmpty := false
	if s.mayBeStale {
		if readable := s.pendingRead.read(fd); readable {
			s.pendingRead = socketCall{err: errStale}
			return true
		}
		s.mayBeStale = false
		knownEmpty = true
	}
	n, _ := writeNonblocking(fd, s.unsent)
	s.markSent(n)

	// The poller reports only bytes that arrive from now on. So waiting is safe only if
	// the socket has just been found empty. Otherwise Read goes round again.
	canWait := knownEmpty && len(s.unsent) == 0
	return !canWait
}

// sendRemainder sends the part of the request that did not fit at once. If that
// blocks for long, it checks whether the upstream has already answered.
func (s *socket) sendRemainder() {
	_ = s.SetWriteDeadline(time.Now().Add(earlyResponseInterval))
	n, err := s.Socket.Write(s.unsent)
	s.markSent(n)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.raw.Control(func(fd uintptr) { s.pendingRead.read(fd) })
		return
	}
	s.unsent = nil // if the write failed, the next read returns a response or an error
}
