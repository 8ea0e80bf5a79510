package fastlane

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// acceptRetryDelay is the pause after a failure to accept a connection.
const acceptRetryDelay = 10 * time.Millisecond

// Options say what a [Listener] does with its connections.
type Options struct {
	// Handle answers one request. It must copy whatever outlives the call.
	Handle func(*Exchange)

	// OnPanic is called with the value of a recovered panic, while its stack can still
	// be read. The connection on which it happened is then closed.
	OnPanic func(fault any)

	// OnAcceptError is called for each failure to accept a connection, such as when
	// the process is out of file descriptors.
	OnAcceptError func(error)

	// OnBadProxyHeader is called for a connection that owes a PROXY header, and sends
	// something else.
	OnBadProxyHeader func(peer netip.Addr, cause error)

	Callers *admission.Table // admits connections, and closes those that stop reading
	Context context.Context  // the parent of every request's context
	TLS     *tls.Config      // nil for no TLS

	HeaderTimeout time.Duration // for a PROXY header, for a TLS handshake, and for a request's head
	IdleTimeout   time.Duration // between requests
}

// A Listener accepts and serves the connections to a port. Its Accept method returns
// only those that it hands off, so net/http can serve them.
type Listener struct {
	net.Listener
	options   Options
	handoffs  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once

	draining atomic.Bool
	running  sync.WaitGroup // the accept loop and every HTTP/1 connection, handed off or not
	conns    sync.Map       // its keys are the *callerConns that the lane is serving
}

// Listen starts to serve the connections to port.
func Listen(port *net.TCPListener, options Options) *Listener {
	l := &Listener{
		Listener: port,
		options:  options,
		handoffs: make(chan net.Conn),
		closed:   make(chan struct{}),
	}
	l.running.Go(func() { l.acceptLoop(port) })
	return l
}

func (l *Listener) acceptLoop(tcp *net.TCPListener) {
	port := admission.Port{TCPListener: tcp, WithTLS: l.options.TLS != nil, TakesProxyHeaders: true}
	for !l.draining.Load() {
		admitted, err := l.options.Callers.Accept(l.options.Context, port)
		if err == nil {
			l.startServing(admitted)
		} else if !l.draining.Load() {
			l.options.OnAcceptError(err)
			time.Sleep(acceptRetryDelay)
		}
	}
}

func (l *Listener) startServing(admitted *admission.Conn) {
	c := newCallerConn(l, admitted)
	l.conns.Store(c, nil)
	c.start((*callerConn).serve)
}

// sendToAccept waits until Accept has returned conn. It closes conn if the listener
// is closed first.
func (l *Listener) sendToAccept(conn net.Conn) {
	select {
	case l.handoffs <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

// Accept returns the next connection that the lane hands off.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.handoffs:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Drain closes the port and the idle connections, and each of the others after
// its response. It returns when no HTTP/1 connection is left, handed off or not.
func (l *Listener) Drain() {
	l.stopAccepting()
	for key := range l.conns.Range {
		c, _ := key.(*callerConn)
		if c.claimIdle() {
			_ = c.socket.Close()
		}
	}
	l.running.Wait()
}

// Draining reports whether the listener has been told to stop.
func (l *Listener) Draining() bool { return l.draining.Load() }

// Close closes the port and all connections that have not been handed off.
func (l *Listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	l.stopAccepting()
	for key := range l.conns.Range {
		c, _ := key.(*callerConn)
		_ = c.socket.Close()
	}
	return nil
}

func (l *Listener) stopAccepting() {
	l.draining.Store(true)
	_ = l.Listener.Close()
}
