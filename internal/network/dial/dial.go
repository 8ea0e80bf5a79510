// Package dial connects a proxy's [net/http.Transport] to its upstream.
package dial

import (
	"context"
	"net"
	"sync"
	"time"
)

// earlyResponseTimeout is how long a failed write waits for a response to be read.
const earlyResponseTimeout = time.Second

// WithTimeout returns a DialContext function that gives up after timeout, and whose
// connections do not lose an early response.
//
// An upstream may refuse an upload midway and close the connection. net/http then
// reports whichever it sees first, the response or the failed write. These connections
// delay the write's error, so that it sees the response first.
func WithTimeout(timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := net.Dialer{Timeout: timeout}
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		readsDone := make(chan struct{})
		return &earlyResponseConn{
			Conn:          conn,
			readsDone:     readsDone,
			markReadsDone: sync.OnceFunc(func() { close(readsDone) }),
		}, nil
	}
}

// An earlyResponseConn holds back a write's error until reading has ended too.
type earlyResponseConn struct {
	net.Conn
	readsDone     chan struct{} // closed once nothing more will be read
	markReadsDone func()
}

func (c *earlyResponseConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.markReadsDone()
	}
	return n, err
}

func (c *earlyResponseConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.readsDone:
		case <-time.After(earlyResponseTimeout):
		}
	}
	return n, err
}

func (c *earlyResponseConn) Close() error {
	c.markReadsDone()
	return c.Conn.Close()
}

// CloseWrite lets one half of a WebSocket end before the other.
func (c *earlyResponseConn) CloseWrite() error {
	tcp, _ := c.Conn.(*net.TCPConn)
	return tcp.CloseWrite()
}
