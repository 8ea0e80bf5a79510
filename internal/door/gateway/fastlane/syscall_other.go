//go:build !unix

package fastlane

import "syscall"

// Supported reports whether the lane runs on this system. It needs reads and
// writes that do not wait.
const Supported = false

func readNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }

func writeNow(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.ENOTSUP }
