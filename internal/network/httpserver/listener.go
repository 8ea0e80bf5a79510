package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// Listen returns the connections to port that table admits.
func Listen(ctx context.Context, port *net.TCPListener, table *admission.Table) net.Listener {
	return &listener{TCPListener: port, ctx: ctx, table: table}
}

type listener struct {
	*net.TCPListener
	ctx   context.Context
	table *admission.Table
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.table.Accept(l.ctx, l.TCPListener, false)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// ListenTLS is [Listen] for HTTPS. It returns a connection after its handshake, when
// the protocol is known.
func ListenTLS(ctx context.Context, port *net.TCPListener, table *admission.Table, config *tls.Config) net.Listener {
	l := &tlsListener{TCPListener: port, results: make(chan acceptResult)}
	l.open, l.close = context.WithCancel(ctx)
	go func() {
		for {
			conn, err := table.Accept(ctx, port, true)
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				l.offer(acceptResult{err: err})
			default:
				go l.handshake(tls.Server(conn, config))
			}
		}
	}()
	return l
}

type tlsListener struct {
	*net.TCPListener
	results chan acceptResult
	open    context.Context
	close   context.CancelFunc
}

type acceptResult struct {
	conn net.Conn
	err  error
}

func (l *tlsListener) handshake(conn *tls.Conn) {
	_ = conn.SetDeadline(time.Now().Add(HeaderTimeout))
	_ = conn.HandshakeContext(l.open) // net/http meets a failure again, and explains it to the caller
	_ = conn.SetDeadline(time.Time{})
	if !l.offer(acceptResult{conn: conn}) {
		_ = conn.Close()
	}
}

func (l *tlsListener) offer(result acceptResult) (taken bool) {
	select {
	case l.results <- result:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *tlsListener) Accept() (net.Conn, error) {
	select {
	case result := <-l.results:
		return result.conn, result.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *tlsListener) Close() error {
	defer l.close()
	return l.TCPListener.Close()
}
