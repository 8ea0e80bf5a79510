package admission

import (
	"net"
	"syscall"
)

const (
	maxUnsentBytes  = 128 << 10
	tcpNotSentLowat = 25 // TCP_NOTSENT_LOWAT, which package syscall lacks
)

// limitUnsent keeps the kernel from holding megabytes for a caller that does not read.
// Bytes in flight do not count, so a fast caller loses no speed.
func limitUnsent(tcp *net.TCPConn) {
	raw, _ := tcp.SyscallConn() // it fails only for nil
	_ = raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpNotSentLowat, maxUnsentBytes)
	})
}
