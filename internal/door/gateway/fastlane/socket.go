package fastlane

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// errStale means that an idle connection had been closed, or held bytes that
// nobody asked for. Nothing has been sent on it.
var errStale = errors.New("the connection is stale")

// sendPatience is how long an upstream may take no more of a request before it is
// asked whether it has answered.
const sendPatience = 50 * time.Millisecond

// A socket is a TCP connection that spares system calls and timers. As with any
// other, one goroutine may read while another writes.
type socket struct {
	admission.Socket
	raw       syscall.RawConn
	stall     time.Duration // bounds a write that has to wait; zero if the Socket does
	handedOff bool          // it is net/http's, and plain again
	polling   bool          // a read that would have to wait times out instead

	reading, writing attempt
	tryRead          func(fd uintptr) (done bool)
	tryWrite         func(fd uintptr)

	queueing  bool
	outbox    []byte // leaves with the next read
	queued    []byte // the outbox's array
	unchecked bool   // the connection has been idle, and may be stale
	sent      bool   // some of the queued request has left
}

// An attempt is a system call that does not wait.
type attempt struct {
	buffer []byte
	n      int
	err    error
}

// read reports whether there was anything: bytes, an end or an error.
func (a *attempt) read(fd uintptr) bool {
	var errno syscall.Errno
	switch a.n, errno = readNow(fd, a.buffer); {
	case errno == syscall.EAGAIN:
		return false
	case errno != 0:
		a.err = errno
	case a.n == 0:
		a.err = io.EOF
	}
	return true
}

func newSocket(tcp admission.Socket, stall time.Duration) *socket {
	s := &socket{Socket: tcp, stall: stall}
	s.raw, _ = tcp.SyscallConn() // it fails only for nil
	s.tryRead = s.sendOrRead
	s.tryWrite = func(fd uintptr) { s.writing.n, _ = writeNow(fd, s.writing.buffer) }
	return s
}

// NetConn is for [admission.Of].
func (s *socket) NetConn() net.Conn { return s.Socket }

// queue writes a request to stream, which lies on s, and holds it for the next read.
func (s *socket) queue(wasIdle bool, stream io.Writer, request []byte) error {
	s.queueing, s.unchecked, s.outbox = true, wasIdle, s.queued[:0]
	s.sent = false
	_, err := stream.Write(request)
	s.queueing, s.queued = false, s.outbox
	return err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Write(p)
	}
	if s.queueing || len(s.outbox) > 0 {
		s.outbox = append(s.outbox, p...)
		return len(p), nil
	}
	s.writing = attempt{buffer: p}
	if err := s.raw.Control(s.tryWrite); err != nil {
		return 0, err
	}
	sent := s.writing.n
	if s.writing.buffer = nil; sent == len(p) {
		return sent, nil
	}
	if s.stall > 0 {
		_ = s.SetWriteDeadline(time.Now().Add(s.stall))
	}
	n, err := s.Socket.Write(p[sent:]) // it meets any error again
	return sent + n, err
}

func (s *socket) Read(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Read(p)
	}
	if s.polling {
		return s.poll(p)
	}
	for {
		s.reading = attempt{buffer: p}
		if err := s.raw.Read(s.tryRead); err != nil {
			return 0, err
		}
		if len(s.outbox) > 0 && s.reading.err == nil {
			s.sendRest()
		}
		if s.reading.n > 0 || s.reading.err != nil {
			return s.reading.n, s.reading.err
		}
	}
}

func (s *socket) poll(p []byte) (int, error) {
	a, found := attempt{buffer: p}, false
	if err := s.raw.Control(func(fd uintptr) { found = a.read(fd) }); err != nil {
		return 0, err
	}
	if !found {
		return 0, os.ErrDeadlineExceeded
	}
	return a.n, a.err
}

// sendRest sends what is left of the outbox. An upstream that takes no more may yet
// have answered.
func (s *socket) sendRest() {
	_ = s.SetWriteDeadline(time.Now().Add(sendPatience))
	n, err := s.Socket.Write(s.outbox)
	s.sent = s.sent || n > 0
	if s.outbox = s.outbox[n:]; errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.raw.Control(func(fd uintptr) { s.reading.read(fd) })
	} else {
		s.outbox = nil
	}
}

// isStale reports whether an idle connection has been closed or has spoken.
func (s *socket) isStale() (stale bool) {
	err := s.raw.Control(func(fd uintptr) { stale = (&attempt{buffer: make([]byte, 1)}).read(fd) })
	return stale || err != nil
}

// sendOrRead sends the outbox from within a read, which can then wait without
// first finding that there is no answer yet. That call goes to a check for
// staleness instead.
func (s *socket) sendOrRead(fd uintptr) (done bool) {
	if len(s.outbox) == 0 {
		return s.reading.read(fd)
	}
	checks := s.unchecked
	if checks && s.reading.read(fd) {
		s.reading = attempt{err: errStale}
		return true
	}
	s.unchecked = false
	n, _ := writeNow(fd, s.outbox)
	s.sent = s.sent || n > 0
	s.outbox = s.outbox[n:]
	return len(s.outbox) > 0 || !checks // the poller does not tell of bytes that were already there
}
