//go:build unix && (!linux || 386)

package rawsocket

import (
	"errors"
	"syscall"
)

// Supported reports whether this system has reads and writes that do not wait.
const Supported = true

func readNonblocking(fd uintptr, p []byte) (int, syscall.Errno) {
	return withErrno(syscall.Read(int(fd), p))
}

func writeNonblocking(fd uintptr, p []byte) (int, syscall.Errno) {
	return withErrno(syscall.Write(int(fd), p))
}

// withErrno converts a system call's results to a count that is never negative, and
// an Errno that is zero on success.
func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return max(n, 0), errno
}
