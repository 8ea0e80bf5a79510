//go:build !linux

package rawsocket

// Unacknowledged returns 0, because only Linux tells how many bytes a peer has not confirmed.
func Unacknowledged(uintptr) int { return 0 }
