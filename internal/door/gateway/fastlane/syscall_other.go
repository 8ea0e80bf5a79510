//go:build !unix

package fastlane

import "syscall"

// Supported reports whether the lane runs on this system. It needs reads and
// writes that do not wait.
const Supported = false

func readNonblocking(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }

func writeNonblocking(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }
