//go:build !unix

package rawsocket

import "syscall"

// Supported reports whether this system has reads and writes that do not wait.
const Supported = false

func readNonblocking(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }

func writeNonblocking(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }
