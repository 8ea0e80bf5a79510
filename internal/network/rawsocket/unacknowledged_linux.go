package rawsocket

import "golang.org/x/sys/unix"

// Unacknowledged returns how many bytes that were written to a TCP socket its peer has
// not confirmed. It returns 0 if that is not known.
func Unacknowledged(fd uintptr) int {
	n, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	if err != nil {
		return 0
	}
	return n
}
