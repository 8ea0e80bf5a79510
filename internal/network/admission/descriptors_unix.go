//go:build unix

package admission

import "syscall"

// descriptorLimit returns the soft limit, which Go has raised to the hard one.
func descriptorLimit() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return maxDescriptors
	}
	return int64(min(limit.Cur, maxDescriptors))
}
