package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

// cancelGrace bounds how long a cancellation is postponed.
const cancelGrace = time.Second

// A delivery cancels a request to the upstream only at moments when the result is
// certain. net/http's transport has two races that would otherwise charge for a
// request that never left:
//
//   - A cancellation races with the write of the request's head. So a request that
//     has no connection yet is withdrawn, and one that has is first written.
//   - Over HTTP/1, it races with the end of a response that has no body, and may then
//     close the connection under the next request. So a response's head that has
//     begun to arrive is first read.
type delivery struct {
	caller   context.Context
	upstream context.Context // of the request to the upstream
	cancel   context.CancelCauseFunc
	reached  *atomic.Bool

	mu        sync.Mutex
	http1     *watchedConn // nil over HTTP/2
	writing   bool         // the request's head
	reading   bool         // the response's head
	postponed *time.Timer  // set once a cancellation waits for either
}

// start returns the context for the upstream's request, and what to call after it.
// The request is withdrawn if caller ends before it is sent. Otherwise it sets
// reached, and is cancelled when lifetime ends.
func (d *delivery) start(caller, lifetime context.Context, reached *atomic.Bool) (upstream context.Context, release func()) {
	d.caller = caller
	d.reached = reached
	d.upstream, d.cancel = context.WithCancelCause(context.WithoutCancel(lifetime))
	d.withdraw()
	ignoreLifetime := context.AfterFunc(lifetime, d.cancelWhenSafe)
	ignoreCaller := ignoreLifetime
	if caller != lifetime {
		ignoreCaller = context.AfterFunc(caller, d.withdraw)
	}
	release = func() {
		ignoreLifetime()
		ignoreCaller()
		d.cancel(nil)
	}
	trace := &httptrace.ClientTrace{GotConn: d.gotConn, WroteHeaders: d.wroteHeaders, GotFirstResponseByte: d.responseBegins}
	return httptrace.WithClientTrace(d.upstream, trace), release
}

// withdraw cancels the request if its caller has left and nothing has been sent.
func (d *delivery) withdraw() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.caller.Err() != nil && !d.reached.Load() {
		d.cancel(nil)
	}
}

func (d *delivery) cancelWhenSafe() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writing || d.reading {
		d.postponed = time.AfterFunc(cancelGrace, func() { d.cancel(nil) })
	} else {
		d.cancel(nil)
	}
}

// cancelIfPostponed needs the lock.
func (d *delivery) cancelIfPostponed() {
	if d.postponed != nil && !d.writing && !d.reading {
		d.postponed.Stop()
		d.cancel(nil)
	}
}

func (d *delivery) gotConn(info httptrace.GotConnInfo) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.http1 = http1Conn(info.Conn)
	if d.upstream.Err() != nil {
		if d.http1 != nil {
			_ = d.http1.Close() // or the transport would still try to write
		}
		return
	}
	d.reached.Store(true)
	d.writing = true
	if d.http1 != nil {
		d.http1.waiting.Store(d)
	}
}

// wroteHeaders is called after the write over HTTP/2, but before it over HTTP/1.
func (d *delivery) wroteHeaders() {
	d.mu.Lock()
	http2 := d.http1 == nil
	d.mu.Unlock()
	if http2 {
		d.written()
	}
}

func (d *delivery) written() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writing = false
	d.cancelIfPostponed()
}

func (d *delivery) responseBegins() {
	d.mu.Lock()
	conn := d.http1
	cancelled := d.upstream.Err() != nil
	d.reading = conn != nil
	d.mu.Unlock()
	if conn == nil || !cancelled {
		return
	}
	// The transport is about to close the connection, and must not pool it first.
	select {
	case <-conn.closed:
	case <-time.After(cancelGrace):
	}
}

// responded is for when the transport has handed over the response.
func (d *delivery) responded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reading = false
	d.cancelIfPostponed()
}

// A watchedConn is a connection to an upstream that tells a delivery when its
// request's head has been written.
type watchedConn struct {
	net.Conn
	waiting atomic.Pointer[delivery]
	closed  chan struct{}
	closing sync.Once
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func watchConns(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watchedConn{Conn: conn, closed: make(chan struct{})}, nil
	}
}

// http1Conn returns what lies under a connection of the transport, or nil if that
// carries HTTP/2.
func http1Conn(conn net.Conn) *watchedConn {
	if secure, ok := conn.(*tls.Conn); ok {
		if secure.ConnectionState().NegotiatedProtocol == "h2" {
			return nil
		}
		conn = secure.NetConn()
	}
	watched, _ := conn.(*watchedConn)
	return watched
}

func (c *watchedConn) Write(p []byte) (int, error) {
	d := c.waiting.Swap(nil) // first, since a quick answer frees the connection for another request
	n, err := c.Conn.Write(p)
	if d != nil {
		d.written()
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// CloseWrite lets one half of a WebSocket end before the other.
func (c *watchedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
