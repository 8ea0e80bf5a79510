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

// poolCheck is how often idle connections are looked at. Nothing else would notice
// that the upstream has closed one.
const poolCheck = 500 * time.Millisecond

// PoolOptions say how an upstream is reached.
type PoolOptions struct {
	Address     string      // host and port
	TLS         *tls.Config // nil for plain TCP
	DialTimeout time.Duration
	IdleTimeout time.Duration // unless the upstream announces its own
	MaxIdle     int
}

// A Pool keeps the idle connections to one upstream.
type Pool struct {
	options PoolOptions

	mu     sync.Mutex
	idle   []*link // the last was used last
	expiry *time.Timer
	closed bool
}

// NewPool returns an empty pool.
func NewPool(options PoolOptions) *Pool { return &Pool{options: options} }

// Close closes the idle connections, and the others as they become so.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.expire()
}

// take returns the connection that was used last, or nil. It closes any that has
// expired since the last check.
func (p *Pool) take(now time.Time) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		l := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		if now.Sub(l.idleSince) < l.idleTimeout {
			return l
		}
		_ = l.socket.Close()
	}
	return nil
}

func (p *Pool) put(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || l.idleTimeout == 0 || len(p.idle) >= p.options.MaxIdle {
		_ = l.socket.Close()
		return
	}
	if p.idle = append(p.idle, l); p.expiry == nil {
		p.expiry = time.AfterFunc(poolCheck, p.expire)
	}
}

func (p *Pool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(l *link) bool {
		idleFor := time.Since(l.idleSince)
		stale := idleFor >= poolCheck && l.socket.isStale()
		expired := p.closed || stale || idleFor >= l.idleTimeout
		if expired {
			_ = l.socket.Close()
		} else if idleFor >= poolCheck && cap(l.request) > smallBuffer {
			l.request, l.socket.queued, l.socket.outbox = nil, nil, nil
		}
		return expired
	})
	if len(p.idle) > 0 {
		p.expiry.Reset(poolCheck)
	} else if p.expiry != nil {
		p.expiry.Stop()
		p.expiry = nil
	}
}

func (p *Pool) dial(ctx context.Context, deadline time.Time) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Until(deadline), p.options.DialTimeout))
	defer cancel()
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", p.options.Address)
	if err != nil {
		return nil, err
	}
	tcp, _ := dialed.(*net.TCPConn)
	l := &link{pool: p, socket: newSocket(tcp, p.options.DialTimeout)}
	l.stream, l.reader = l.socket, bufio.NewReaderSize(l, 8<<10)
	if p.options.TLS != nil {
		secure := tls.Client(l.socket, p.options.TLS)
		if l.stream, err = secure, secure.HandshakeContext(ctx); err != nil {
			_ = tcp.Close()
			return nil, err
		}
	}
	return l, nil
}
