package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// Listen returns a listener for the connections to port that table admits.
func Listen(ctx context.Context, port *net.TCPListener, table *admission.Table) net.Listener {
	return &listener{TCPListener: port, ctx: ctx, table: table}
}

type listener struct {
	*net.TCPListener
	ctx   context.Context
	table *admission.Table
}

func (l *listener) Accept() (net.Conn, error) {
	const withTLS = false
	conn, err := l.table.Accept(l.ctx, l.TCPListener, withTLS)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// ListenTLS is [Listen] for HTTPS. It returns a connection after its handshake, when
// the protocol is known.
func ListenTLS(ctx context.Context, port *net.TCPListener, table *admission.Table, config *tls.Config) net.Listener {
	l := &tlsListener{TCPListener: port, results: make(chan acceptResult)}
	l.ctx, l.cancel = context.WithCancel(ctx)
	go l.acceptLoop(ctx, table, config)
	return l
}

type tlsListener struct {
	*net.TCPListener
	results chan acceptResult
	ctx     context.Context // cancelled when the listener is closed
	cancel  context.CancelFunc
}

type acceptResult struct {
	conn net.Conn
	err  error
}

// acceptLoop starts a handshake on each admitted connection. The connections descend
// from ctx and not from l.ctx, because they outlive the listener during a drain.
func (l *tlsListener) acceptLoop(ctx context.Context, table *admission.Table, config *tls.Config) {
	const withTLS = true
	for {
		conn, err := table.Accept(ctx, l.TCPListener, withTLS)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.sendToAccept(acceptResult{err: err})
		default:
			go l.handshake(tls.Server(conn, config))
		}
	}
}

func (l *tlsListener) handshake(conn *tls.Conn) {
	_ = conn.SetDeadline(time.Now().Add(HeaderTimeout))
	_ = conn.HandshakeContext(l.ctx) // net/http gets the same error again, and explains it to the caller
	_ = conn.SetDeadline(time.Time{})
	if !l.sendToAccept(acceptResult{conn: conn}) {
		_ = conn.Close()
	}
}

func (l *tlsListener) sendToAccept(result acceptResult) (taken bool) {
	select {
	case l.results <- result:
		return true
	case <-l.ctx.Done():
		return false
	}
}

func (l *tlsListener) Accept() (net.Conn, error) {
	select {
	case result := <-l.results:
		return result.conn, result.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *tlsListener) Close() error {
	defer l.cancel()
	return l.TCPListener.Close()
}
