//go:build !386

package rawsocket

import (
	"syscall"
	"unsafe"
)

// Supported reports whether this system has reads and writes that do not wait.
const Supported = true

func readNonblocking(fd uintptr, p []byte) (int, syscall.Errno) {
	return rawSocketCall(syscall.SYS_RECVFROM, fd, p, 0)
}

func writeNonblocking(fd uintptr, p []byte) (int, syscall.Errno) {
	return rawSocketCall(syscall.SYS_SENDTO, fd, p, syscall.MSG_NOSIGNAL)
}

// rawSocketCall makes a system call without telling Go's scheduler, which is safe
// because the call never blocks. Under load, the scheduler would otherwise keep moving
// the processor from one thread to another.
func rawSocketCall(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	data := unsafe.Pointer(unsafe.SliceData(p))
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(data), uintptr(len(p)), flags, 0, 0)
	return max(int(n), 0), errno
}
