package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// Listen returns a listener for the connections to port that table admits. They have
// neither a PROXY header nor TLS.
func Listen(ctx context.Context, port *net.TCPListener, table *admission.Table) net.Listener {
	return &listener{Port: admission.Port{TCPListener: port}, ctx: ctx, table: table}
}

type listener struct {
	admission.Port
	ctx   context.Context
	table *admission.Table
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.table.Accept(l.ctx, l.Port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// ListenForCallers is [Listen] for the gateway's port. It returns a connection after its
// PROXY header, if it owes one, and after its TLS handshake, unless config is nil. The
// caller and the protocol are then known.
func (s *Server) ListenForCallers(port *net.TCPListener, table *admission.Table, config *tls.Config) net.Listener {
	l := &callerListener{
		Port:    admission.Port{TCPListener: port, WithTLS: config != nil, TakesProxyHeaders: true},
		server:  s,
		config:  config,
		results: make(chan acceptResult),
	}
	l.ctx, l.cancel = context.WithCancel(s.Running)
	go l.acceptLoop(table)
	return l
}

type callerListener struct {
	admission.Port
	server  *Server
	config  *tls.Config
	results chan acceptResult
	ctx     context.Context // cancelled when the listener is closed
	cancel  context.CancelFunc
}

type acceptResult struct {
	conn net.Conn
	err  error
}

// acceptLoop never waits for a peer. The connections descend from the server's context
// and not from l.ctx, because they outlive the listener during a drain.
func (l *callerListener) acceptLoop(table *admission.Table) {
	for {
		conn, err := table.Accept(l.server.Running, l.Port)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.sendToAccept(acceptResult{err: err})
		case l.WithTLS || conn.AwaitsProxyHeader():
			go l.prepare(conn)
		default:
			l.prepare(conn)
		}
	}
}

func (l *callerListener) prepare(admitted *admission.Conn) {
	if admitted.AwaitsProxyHeader() && !l.readProxyHeader(admitted) {
		return
	}
	conn := net.Conn(admitted)
	if l.WithTLS {
		conn = l.handshake(admitted)
	}
	if !l.sendToAccept(acceptResult{conn: conn}) {
		_ = conn.Close()
	}
}

// readProxyHeader reports false if it has closed the connection.
func (l *callerListener) readProxyHeader(conn *admission.Conn) bool {
	stop := context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	defer stop()
	return conn.ReadProxyHeader(HeaderTimeout, l.server.WarnOfBadProxyHeader)
}

func (l *callerListener) handshake(admitted *admission.Conn) *tls.Conn {
	conn := tls.Server(admitted, l.config)
	_ = conn.SetDeadline(time.Now().Add(HeaderTimeout))
	_ = conn.HandshakeContext(l.ctx) // net/http gets the same error again, and explains it to the caller
	_ = conn.SetDeadline(time.Time{})
	return conn
}

func (l *callerListener) sendToAccept(result acceptResult) (taken bool) {
	select {
	case l.results <- result:
		return true
	case <-l.ctx.Done():
		return false
	}
}

func (l *callerListener) Accept() (net.Conn, error) {
	select {
	case result := <-l.results:
		return result.conn, result.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *callerListener) Close() error {
	defer l.cancel()
	return l.TCPListener.Close()
}
