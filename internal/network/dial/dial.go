// Package dial connects a proxy's [net/http.Transport] to its upstream.
package dial

import (
	"context"
	"net"
	"sync"
	"time"
)

// hearingTime is how long a failed write leaves for the answer to be read.
const hearingTime = time.Second

// Within returns a DialContext for a transport that must hear an early answer.
//
// An upstream may refuse an upload midway and close. net/http then reports
// whichever it meets first, the answer or the failed write. On these connections
// it is the answer.
func Within(timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		heard := make(chan struct{})
		return &patientConn{Conn: conn, heard: heard, stopHearing: sync.OnceFunc(func() { close(heard) })}, nil
	}
}

type patientConn struct {
	net.Conn
	heard       chan struct{} // closed once nothing more will be read
	stopHearing func()
}

func (c *patientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.stopHearing()
	}
	return n, err
}

func (c *patientConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.heard:
		case <-time.After(hearingTime):
		}
	}
	return n, err
}

func (c *patientConn) Close() error {
	c.stopHearing()
	return c.Conn.Close()
}

// CloseWrite lets one half of a WebSocket end before the other.
func (c *patientConn) CloseWrite() error {
	tcp, _ := c.Conn.(*net.TCPConn)
	return tcp.CloseWrite()
}
