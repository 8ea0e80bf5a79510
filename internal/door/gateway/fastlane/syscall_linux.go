//go:build !386

package fastlane

import (
	"syscall"
	"unsafe"
)

// Supported reports whether the lane runs on this system.
const Supported = true

func readNow(fd uintptr, p []byte) (int, syscall.Errno) {
	return transfer(syscall.SYS_RECVFROM, fd, p, 0)
}

func writeNow(fd uintptr, p []byte) (int, syscall.Errno) {
	return transfer(syscall.SYS_SENDTO, fd, p, syscall.MSG_NOSIGNAL)
}

// transfer never waits, so the scheduler need not hear of it. If it did, it would
// pass a busy processor from thread to thread.
func transfer(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return max(int(n), 0), errno
}
