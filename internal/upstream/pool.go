package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sweepInterval is how often idle connections are checked. Nothing reads from them,
	// so nothing else would notice that the upstream has closed one.
	sweepInterval = 500 * time.Millisecond

	maxIdlePerReplica = 1024
)

// An idleBudget bounds the file descriptors that idle connections take in all.
type idleBudget struct {
	used atomic.Int64
	max  int64
}

func (b *idleBudget) take() bool {
	if b.used.Add(1) <= b.max {
		return true
	}
	b.release()
	return false
}

func (b *idleBudget) release() { b.used.Add(-1) }

// A pool keeps the idle HTTP/1.1 connections to one replica.
type pool struct {
	budget *idleBudget

	mu         sync.Mutex
	idle       []*conn     // the most recently used comes last
	sweepTimer *time.Timer // nil while no sweep is scheduled
	closed     bool
}

// close closes the idle connections, and each of the others when its exchange ends.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}

// take returns the most recently used idle connection, or nil. On the way it closes
// those that have expired since the last sweep.
func (p *pool) take(now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.budget.release()
		if now.Sub(c.idleSince) < c.idleTimeout {
			c.socket.mayBeStale = true
			return c
		}
		_ = c.socket.Close()
	}
	return nil
}

// put keeps c as an idle connection, or closes it.
func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isWanted := !p.closed && c.idleTimeout > 0 && len(p.idle) < maxIdlePerReplica
	if !isWanted || !p.budget.take() {
		_ = c.socket.Close()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweepTimer == nil {
		p.sweepTimer = time.AfterFunc(sweepInterval, p.sweep)
	}
}

// sweep closes the idle connections that can no longer be used, and schedules the
// next sweep if any are left.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, p.sweepConn)
	if len(p.idle) > 0 {
		p.sweepTimer.Reset(sweepInterval)
	} else if p.sweepTimer != nil {
		p.sweepTimer.Stop()
		p.sweepTimer = nil
	}
}

func (p *pool) sweepConn(c *conn) (closed bool) {
	idleFor := time.Since(c.idleSince)
	usedRecently := idleFor < sweepInterval
	stale := !usedRecently && c.socket.isStale()
	if p.closed || stale || idleFor >= c.idleTimeout {
		_ = c.socket.Close()
		p.budget.release()
		return true
	}
	if !usedRecently {
		c.releaseLargeBuffers()
	}
	return false
}
