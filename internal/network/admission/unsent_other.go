//go:build !linux

package admission

import "net"

// limitUnsent leaves the system's own bound on a socket's send buffer.
func limitUnsent(*net.TCPConn) {}
