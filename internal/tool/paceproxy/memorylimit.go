package paceproxy

import (
	"context"
	"os"
	"runtime/debug"
	"time"
)

// bytesPerRequest is a generous figure for the buffers and stacks of a request that
// is being forwarded.
const bytesPerRequest = 128 << 10

// ManageMemoryLimit sets the process's soft memory limit until ctx ends, unless GOMEMLIMIT
// does. Without one, large bodies turn to garbage faster than Go collects them, and
// take three times the budget. The limit rises with the requests being forwarded, or
// thousands of streams would keep the collector busy.
func (p *Proxy) ManageMemoryLimit(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ticks := time.Tick(time.Second)
	for {
		forBodies := 2 * p.memory.Size()
		forRequests := p.forwarding.Load() * bytesPerRequest
		debug.SetMemoryLimit(forBodies + forRequests)
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
