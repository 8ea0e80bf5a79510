package upstream

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/rawsocket"
)

// errStale means that the upstream had closed an idle connection, or had sent bytes
// on it that no request asked for. None of the request has been sent.
var errStale = errors.New("the connection is stale")

// earlyResponseInterval is how long sending a request may block before the socket is
// checked for a response. An upstream may answer without reading the whole request.
const earlyResponseInterval = 50 * time.Millisecond

// A socket is an HTTP/1.1 connection to a replica. It holds a request until its next read.
//
// An ordinary read right after a write wastes a system call on finding that there is
// no response yet. A read that does the write itself can skip that call and go straight
// to waiting. The call that it saves is spent on checking for a stale connection.
type socket struct {
	admission.Socket
	raw syscall.RawConn

	// raw runs the callback on the file descriptor. It is made once and takes its argument
	// from pendingRead, so that a read allocates nothing.
	readCallback func(fd uintptr) (done bool)
	pendingRead  rawsocket.Call

	queueing       bool   // writes are added to unsent
	unsent         []byte // what the next read sends first
	sendBuffer     []byte // the array behind unsent, kept for the next request
	mayBeStale     bool   // the connection has been idle, and has not passed the check since
	requestStarted bool   // some of the request has been sent
	sentBytes      int    // of a queued request
}

func newSocket(dialed admission.Socket) *socket {
	s := &socket{Socket: dialed}
	s.raw, _ = dialed.SyscallConn() // it fails only for a nil connection
	s.readCallback = s.sendOrRead
	return s
}

func (s *socket) Write(p []byte) (int, error) {
	if s.queueing || len(s.unsent) > 0 {
		s.unsent = append(s.unsent, p...)
		return len(p), nil
	}
	return s.Socket.Write(p)
}

// Read sends the queued request, if there is one, and then reads.
func (s *socket) Read(p []byte) (int, error) {
	if !rawsocket.Supported {
		return s.sendAndReadPlainly(p)
	}
	for {
		s.pendingRead = rawsocket.Call{Buffer: p}
		if err := s.raw.Read(s.readCallback); err != nil {
			return 0, err
		}
		if len(s.unsent) > 0 && s.pendingRead.Err == nil {
			s.sendRemainder()
		}
		if s.pendingRead.N > 0 || s.pendingRead.Err != nil {
			return s.pendingRead.N, s.pendingRead.Err
		}
	}
}

func (s *socket) sendAndReadPlainly(p []byte) (int, error) {
	if len(s.unsent) > 0 {
		s.mayBeStale = false
		n, _ := s.Socket.Write(s.unsent) // the read returns a response or an error
		s.markSent(n)
		s.unsent = nil
	}
	return s.Socket.Read(p)
}

// isStale reports whether the replica has closed an idle connection, or has sent
// bytes on it. Without raw sockets, that goes unnoticed.
func (s *socket) isStale() bool {
	var readable bool
	err := s.raw.Control(func(fd uintptr) {
		call := rawsocket.Call{Buffer: make([]byte, 1)}
		readable = rawsocket.Supported && call.Read(fd)
	})
	return readable || err != nil
}

// wasClosedBeforeRequest is for a connection that has ended in an EOF. A FIN confirms all
// that has arrived by then, so if it leaves the whole request unconfirmed, the replica
// closed the connection without having seen any of it.
func (s *socket) wasClosedBeforeRequest() bool {
	if _, isTCP := s.Socket.(*net.TCPConn); !isTCP || s.sentBytes == 0 || s.pendingRead.Err != io.EOF { //nolint:errorlint // it is never wrapped
		return false
	}
	var unconfirmed int
	_ = s.raw.Control(func(fd uintptr) { unconfirmed = rawsocket.Unacknowledged(fd) })
	return unconfirmed >= s.sentBytes
}

// markSent removes the first n bytes from the queue.
func (s *socket) markSent(n int) {
	if n > 0 {
		s.requestStarted = true
	}
	s.sentBytes += n
	s.unsent = s.unsent[n:]
}

// queueRequest writes request to stream, which is s itself or TLS over s. The bytes
// that reach s are held until its next read.
func (s *socket) queueRequest(stream io.Writer, request []byte) error {
	s.unsent = s.sendBuffer[:0]
	s.requestStarted = false
	s.sentBytes = 0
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
		return s.pendingRead.Read(fd)
	}

	knownEmpty := false
	if s.mayBeStale {
		if readable := s.pendingRead.Read(fd); readable {
			s.pendingRead = rawsocket.Call{Err: errStale}
			return true
		}
		s.mayBeStale = false
		knownEmpty = true
	}
	write := rawsocket.Call{Buffer: s.unsent}
	write.Write(fd)
	s.markSent(write.N)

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
	_ = s.SetWriteDeadline(time.Time{})
	s.markSent(n)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.raw.Control(func(fd uintptr) { s.pendingRead.Read(fd) })
		return
	}
	s.unsent = nil // if the write failed, the next read returns a response or an error
}
