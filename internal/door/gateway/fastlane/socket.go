package fastlane

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// noWriteTimeout is the write timeout for a connection that bounds its own writes, as
// an [admission.Conn] does.
const noWriteTimeout time.Duration = 0

// A socket is a TCP connection that uses fewer system calls and timers than package
// net does. As with any other, one goroutine may read while another writes.
type socket struct {
	admission.Socket
	raw              syscall.RawConn
	writeTimeout     time.Duration // for a write that has to wait
	handedOff        bool          // net/http owns the socket, so reads and writes pass straight through
	nonblockingReads bool          // a read that would have to wait times out at once

	// raw runs these callbacks on the file descriptor. They are made once and take their
	// arguments from the fields below, so that a read or a write allocates nothing.
	readCallback  func(fd uintptr) (done bool)
	writeCallback func(fd uintptr)
	pendingRead   socketCall
	pendingWrite  socketCall

	requestQueue // only a socket to an upstream uses it
}

// A socketCall is the argument and the results of a non-blocking read or write.
type socketCall struct {
	buffer []byte
	n      int
	err    error
}

// read reports whether there was anything to read: bytes, an EOF or an error.
func (c *socketCall) read(fd uintptr) (done bool) {
	n, errno := readNonblocking(fd, c.buffer)
	c.n = n
	switch {
	case errno == syscall.EAGAIN:
		return false
	case errno != 0:
		c.err = errno
	case n == 0:
		c.err = io.EOF
	}
	return true
}

// write writes as much as fits. It ignores errors, because the blocking write of the
// remainder reports them.
func (c *socketCall) write(fd uintptr) { c.n, _ = writeNonblocking(fd, c.buffer) }

func newSocket(tcp admission.Socket, writeTimeout time.Duration) *socket {
	s := &socket{Socket: tcp, writeTimeout: writeTimeout}
	s.raw, _ = tcp.SyscallConn() // it fails only for a nil connection
	s.readCallback = s.sendOrRead
	s.writeCallback = s.pendingWrite.write
	return s
}

// NetConn lets [admission.Of] find the underlying connection.
func (s *socket) NetConn() net.Conn { return s.Socket }

// Write first tries a non-blocking write, which needs no deadline and usually takes all of p.
func (s *socket) Write(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Write(p)
	}
	if s.queueing || len(s.unsent) > 0 {
		s.unsent = append(s.unsent, p...)
		return len(p), nil
	}

	s.pendingWrite = socketCall{buffer: p}
	if err := s.raw.Control(s.writeCallback); err != nil {
		return 0, err
	}
	s.pendingWrite.buffer = nil // so that the socket does not keep p alive
	sent := s.pendingWrite.n
	if sent == len(p) {
		return sent, nil
	}

	if s.writeTimeout > 0 {
		_ = s.SetWriteDeadline(time.Now().Add(s.writeTimeout))
	}
	n, err := s.Socket.Write(p[sent:])
	return sent + n, err
}

// Read sends the queued request, if there is one, and then reads.
func (s *socket) Read(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Read(p)
	}
	if s.nonblockingReads {
		return s.readAvailable(p)
	}
	for {
		s.pendingRead = socketCall{buffer: p}
		if err := s.raw.Read(s.readCallback); err != nil {
			return 0, err
		}
		if len(s.unsent) > 0 && s.pendingRead.err == nil {
			s.sendRemainder()
		}
		if s.pendingRead.n > 0 || s.pendingRead.err != nil {
			return s.pendingRead.n, s.pendingRead.err
		}
	}
}

// readAvailable reads what has already arrived. If nothing has, it reports a timeout,
// which is the one error that TLS survives.
func (s *socket) readAvailable(p []byte) (int, error) {
	call := socketCall{buffer: p}
	var done bool
	err := s.raw.Control(func(fd uintptr) { done = call.read(fd) })
	if err != nil {
		return 0, err
	}
	if !done {
		return 0, os.ErrDeadlineExceeded
	}
	return call.n, call.err
}

// isStale reports whether the upstream has closed an idle connection, or has sent
// bytes on it.
func (s *socket) isStale() bool {
	var readable bool
	err := s.raw.Control(func(fd uintptr) {
		call := socketCall{buffer: make([]byte, 1)}
		readable = call.read(fd)
	})
	return readable || err != nil
}

// interruptReads makes the read in progress, and later ones, time out.
func (s *socket) interruptReads() {
	longAgo := time.Unix(1, 0)
	_ = s.SetReadDeadline(longAgo)
}

// discardUnread empties the kernel's receive buffer before a close. If pipelined
// requests lay unread, the close would send a TCP reset, and the part of the response
// that has not left yet would be lost.
func (s *socket) discardUnread() {
	const maxReads = 8 // a caller that keeps sending must not hold up the close
	s.interruptReads() // another reader would see a stream with bytes missing
	buffer := CopyBuffers.Get()
	defer CopyBuffers.Put(buffer)
	_ = s.raw.Control(func(fd uintptr) {
		for range maxReads {
			n, _ := readNonblocking(fd, buffer)
			if n < len(buffer) {
				return
			}
		}
	})
}
