package admission

// Shares say how many of a process's file descriptors each use may have. What is
// left over is for the store, the logs, key lookups and the listeners themselves.
type Shares struct {
	Callers       int64 // their connections, and those to upstreams that carry their requests
	IdleUpstreams int64
	Admin         int64
}

// ProcessShares divides the descriptors that this process may open.
func ProcessShares() Shares {
	limit := descriptorLimit()
	idleUpstreams := limit / 8
	admin := min(limit/32, 256)
	leftOver := min(limit/6, 1024)
	return Shares{
		Callers:       limit - idleUpstreams - admin - leftOver,
		IdleUpstreams: idleUpstreams,
		Admin:         admin,
	}
}

// maxDescriptors stands in for a limit that is higher, or that the system does not set.
const maxDescriptors = 1 << 24
