//go:build unix && (!linux || 386)

package fastlane

import (
	"errors"
	"syscall"
)

// Supported reports whether the lane runs on this system.
const Supported = true

func readNow(fd uintptr, p []byte) (int, syscall.Errno) { return outcome(syscall.Read(int(fd), p)) }

func writeNow(fd uintptr, p []byte) (int, syscall.Errno) { return outcome(syscall.Write(int(fd), p)) }

func outcome(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return max(n, 0), errno
}
