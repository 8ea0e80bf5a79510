// Package rawsocket reads and writes a socket's file descriptor without waiting. That
// takes fewer system calls and timers than package net does.
package rawsocket

import (
	"io"
	"syscall"
)

// A Call is the argument and the results of a read or a write.
type Call struct {
	Buffer []byte
	N      int
	Err    error
}

// Read reports whether there was anything to read: bytes, an EOF or an error.
func (c *Call) Read(fd uintptr) (done bool) {
	n, errno := readNonblocking(fd, c.Buffer)
	c.N = n
	switch {
	case errno == syscall.EAGAIN:
		return false
	case errno != 0:
		c.Err = errno
	case n == 0:
		c.Err = io.EOF
	}
	return true
}

// Write writes as much as fits. It ignores errors, because the blocking write of the
// remainder reports them.
func (c *Call) Write(fd uintptr) { c.N, _ = writeNonblocking(fd, c.Buffer) }
