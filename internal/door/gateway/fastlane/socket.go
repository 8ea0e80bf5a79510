package fastlane

import (
	"net"
	"os"
	"syscall"
	"time"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/network/rawsocket"
)

// Supported reports whether the lane runs on this system.
const Supported = rawsocket.Supported

// A socket is a caller's connection that uses fewer system calls and timers than package
// net does. As with any other, one goroutine may read while another writes.
type socket struct {
	admission.Socket
	raw              syscall.RawConn
	handedOff        bool // net/http owns the socket, so reads and writes pass straight through
	nonblockingReads bool // a read that would have to wait times out at once

	// raw runs these callbacks on the file descriptor. They are made once and take their
	// arguments from the fields below, so that a read or a write allocates nothing.
	readCallback  func(fd uintptr) (done bool)
	writeCallback func(fd uintptr)
	pendingRead   rawsocket.Call
	pendingWrite  rawsocket.Call
}

func newSocket(tcp admission.Socket) *socket {
	s := &socket{Socket: tcp}
	s.raw, _ = tcp.SyscallConn() // it fails only for a nil connection
	s.readCallback = s.pendingRead.Read
	s.writeCallback = s.pendingWrite.Write
	return s
}

// NetConn lets [admission.Of] find the underlying connection.
func (s *socket) NetConn() net.Conn { return s.Socket }

// Write first tries a non-blocking write, which needs no deadline and usually takes all of p.
func (s *socket) Write(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Write(p)
	}
	s.pendingWrite = rawsocket.Call{Buffer: p}
	if err := s.raw.Control(s.writeCallback); err != nil {
		return 0, err
	}
	s.pendingWrite.Buffer = nil // so that the socket does not keep p alive
	sent := s.pendingWrite.N
	if sent == len(p) {
		return sent, nil
	}
	n, err := s.Socket.Write(p[sent:])
	return sent + n, err
}

func (s *socket) Read(p []byte) (int, error) {
	if s.handedOff {
		return s.Socket.Read(p)
	}
	if s.nonblockingReads {
		return s.readAvailable(p)
	}
	s.pendingRead = rawsocket.Call{Buffer: p}
	if err := s.raw.Read(s.readCallback); err != nil {
		return 0, err
	}
	return s.pendingRead.N, s.pendingRead.Err
}

// readAvailable reads what has already arrived. If nothing has, it reports a timeout,
// which is the one error that TLS survives.
func (s *socket) readAvailable(p []byte) (int, error) {
	call := rawsocket.Call{Buffer: p}
	var done bool
	err := s.raw.Control(func(fd uintptr) { done = call.Read(fd) })
	if err != nil {
		return 0, err
	}
	if !done {
		return 0, os.ErrDeadlineExceeded
	}
	return call.N, call.Err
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
	buffer := http1.NewCopyBuffer()
	defer buffer.Release()
	_ = s.raw.Control(func(fd uintptr) {
		for range maxReads {
			call := rawsocket.Call{Buffer: buffer[:]}
			call.Read(fd)
			if call.N < len(buffer) {
				return
			}
		}
	})
}
