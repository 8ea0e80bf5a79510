// Package fastlane serves plain HTTP/1.1 requests, and forwards them, at a
// fraction of net/http's cost. It knows nothing of limits.
//
// It takes only a request that can be read in one way and has arrived whole. At
// the first byte of anything else it gives the connection to net/http, before its
// handler has heard of the request.
//
// A connection has one goroutine, which also talks to the upstream. Nothing is
// allocated: every string points into a buffer that the next request overwrites.
package fastlane

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// Options say what a [Listener] does with its connections.
type Options struct {
	// Handle answers one request. It must copy whatever outlives the call.
	Handle func(*Exchange)

	// OnPanic is called where a panic was recovered. Its connection is closed.
	OnPanic func(fault any)

	// OnAcceptError hears of each failure to accept, as for want of descriptors.
	OnAcceptError func(error)

	Callers *admission.Table // admits connections, and ends those that stop reading
	Context context.Context  // ends the context of every request
	TLS     *tls.Config      // nil for plain TCP

	HeaderTimeout time.Duration // for a TLS handshake, and for a request's head
	IdleTimeout   time.Duration // between requests
}

// A Listener serves the connections of another. Its Accept returns those that it
// hands off.
type Listener struct {
	net.Listener
	options  Options
	handoffs chan net.Conn
	closed   chan struct{}
	close    sync.Once

	// These are apart so that a flood of refusals holds up no request that passes.
	forwarded, answered crowd

	draining atomic.Bool
	busy     sync.WaitGroup
	conns    sync.Map // of *conn
}

// acceptPause is how long a failure to accept is given to pass.
const acceptPause = 10 * time.Millisecond

// Listen starts to serve the connections of inner.
func Listen(inner *net.TCPListener, options Options) *Listener {
	l := &Listener{Listener: inner, options: options, handoffs: make(chan net.Conn), closed: make(chan struct{})}
	l.busy.Go(func() {
		for !l.draining.Load() {
			if admitted, err := options.Callers.Accept(options.Context, inner, options.TLS != nil); err == nil {
				l.start(admitted)
			} else if !l.draining.Load() {
				options.OnAcceptError(err)
				time.Sleep(acceptPause)
			}
		}
	})
	return l
}

func (l *Listener) start(admitted *admission.Conn) {
	c := newConn(l, admitted)
	l.conns.Store(c, nil)
	l.busy.Go(func() {
		defer l.conns.Delete(c)
		c.serve()
	})
}

func (l *Listener) offer(c net.Conn) {
	select {
	case l.handoffs <- c:
	case <-l.closed:
		_ = c.Close()
	}
}

// Accept returns the next connection that the lane does not serve.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.handoffs:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Drain closes the port and the idle connections, and each of the others after
// its response. It returns when no HTTP/1 connection is left, handed off or not.
func (l *Listener) Drain() {
	l.stop(func(c *conn) bool { return c.idle.CompareAndSwap(true, false) })
	l.busy.Wait()
}

// Draining reports whether the listener has been told to stop.
func (l *Listener) Draining() bool { return l.draining.Load() }

// Close closes the port and all connections that have not been handed off.
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	l.stop(func(*conn) bool { return true })
	return nil
}

func (l *Listener) stop(chosen func(*conn) bool) {
	l.draining.Store(true)
	_ = l.Listener.Close()
	for key := range l.conns.Range {
		if c, _ := key.(*conn); chosen(c) {
			_ = c.socket.Close()
		}
	}
}
