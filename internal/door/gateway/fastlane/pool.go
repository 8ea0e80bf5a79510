package fastlane

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// sweepInterval is how often idle connections are checked. Nothing reads from them,
	// so nothing else would notice that the upstream has closed one.
	sweepInterval = 500 * time.Millisecond

	responseBufferBytes = 8 << 10
)

// PoolOptions say how an upstream is reached.
type PoolOptions struct {
	Address     string      // host and port
	TLS         *tls.Config // nil for no TLS
	DialTimeout time.Duration
	IdleTimeout time.Duration // unless the upstream announces its own
	MaxIdle     int
}

// A Pool keeps the idle connections to one upstream.
type Pool struct {
	options PoolOptions

	mu         sync.Mutex
	idle       []*upstreamConn // the most recently used comes last
	sweepTimer *time.Timer     // nil while no sweep is scheduled
	closed     bool
}

// NewPool returns an empty pool.
func NewPool(options PoolOptions) *Pool { return &Pool{options: options} }

// LimitIdle lowers the number of idle connections that the pool keeps, if that is above n.
func (p *Pool) LimitIdle(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.options.MaxIdle = min(p.options.MaxIdle, n)
}

// Close closes the idle connections, and each of the others when its exchange ends.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}

// take returns the most recently used idle connection, or nil. On the way it closes
// those that have expired since the last sweep.
func (p *Pool) take(now time.Time) *upstreamConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		conn := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		if now.Sub(conn.idleSince) < conn.idleTimeout {
			conn.socket.mayBeStale = true
			return conn
		}
		_ = conn.socket.Close()
	}
	return nil
}

// put keeps conn as an idle connection, or closes it.
func (p *Pool) put(conn *upstreamConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	full := len(p.idle) >= p.options.MaxIdle
	if p.closed || full || conn.idleTimeout == 0 {
		_ = conn.socket.Close()
		return
	}
	p.idle = append(p.idle, conn)
	if p.sweepTimer == nil {
		p.sweepTimer = time.AfterFunc(sweepInterval, p.sweep)
	}
}

// sweep closes the idle connections that can no longer be used, and schedules the
// next sweep if any are left.
func (p *Pool) sweep() {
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

func (p *Pool) sweepConn(conn *upstreamConn) (closed bool) {
	idleFor := time.Since(conn.idleSince)
	usedRecently := idleFor < sweepInterval
	stale := !usedRecently && conn.socket.isStale()
	if p.closed || stale || idleFor >= conn.idleTimeout {
		_ = conn.socket.Close()
		return true
	}
	if !usedRecently {
		conn.releaseLargeBuffers()
	}
	return false
}

// dial opens a new connection to the upstream.
func (p *Pool) dial(ctx context.Context, deadline time.Time) (*upstreamConn, error) {
	timeout := min(time.Until(deadline), p.options.DialTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var dialer net.Dialer
	dialed, err := dialer.DialContext(ctx, "tcp", p.options.Address)
	if err != nil {
		return nil, err
	}
	tcp, _ := dialed.(*net.TCPConn)
	socket := newSocket(tcp, p.options.DialTimeout)
	conn := &upstreamConn{pool: p, socket: socket, stream: socket}
	conn.reader = bufio.NewReaderSize(conn, responseBufferBytes)

	if p.options.TLS != nil {
		tlsConn := tls.Client(socket, p.options.TLS)
		if err := tlsConn.HandshakeContext(ctx); err != nil {
			_ = tcp.Close()
			return nil, err
		}
		conn.stream = tlsConn
	}
	return conn, nil
}
