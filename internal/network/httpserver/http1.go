package httpserver

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// These bound what is read of a malformed request after it has been answered.
const (
	lingerTimeout  = 500 * time.Millisecond
	maxLingerBytes = 256 << 10
)

// An http1Tracker is an http1Conn, with or without TLS.
type http1Tracker interface {
	setState(http.ConnState)
	markHandled()
	becameHTTP2() bool
}

// An http1Conn covers what net/http does before it calls a handler. It holds memory
// for a request's head as that arrives, and notices when net/http rejects a request
// that it cannot parse. It stands aside if the caller begins with HTTP/2's preface.
type http1Conn struct {
	net.Conn
	admitted     *admission.Conn
	onMalformed  func()
	onBadOpening func(conn *admission.Conn, first []byte)

	headRead atomic.Bool // the current request's head has been read
	handled  atomic.Bool // the current request has reached the handler
	isHTTP2  atomic.Bool

	// Only the goroutine that reads heads uses these.
	opening   opening
	headBytes int
	headCost  admission.Cost
}

func (c *http1Conn) Read(p []byte) (int, error) {
	if c.headRead.Load() {
		return c.Conn.Read(p)
	}
	if c.opening.isTooShort() {
		return 0, io.EOF // so that net/http stops waiting for a preface, and answers 400
	}
	n, err := c.Conn.Read(p)
	if n == 0 {
		return 0, err
	}
	c.admitted.SetState(admission.Receiving)
	c.opening.add(p[:n])
	if c.opening.isPreface() {
		return c.readPreface(p[:n])
	}
	c.headBytes += n
	if c.headBytes <= readBufferBytes {
		return n, err
	}
	fields := bytes.Count(p[:n], []byte("\n"))
	cost := admission.Cost{Bytes: int64(2*n + fields*fieldBytes)}
	if !c.admitted.Hold(cost) {
		_, _ = io.WriteString(c.Conn, admission.Refusal)
		_ = c.Close()
		return 0, net.ErrClosed
	}
	c.headCost.Bytes += cost.Bytes
	return n, err
}

// readPreface ends the read that has completed the preface.
func (c *http1Conn) readPreface(read []byte) (int, error) {
	c.opening = opening{}
	if used, ok := c.Conn.(interface{ HasServedHTTP1() bool }); ok && used.HasServedHTTP1() {
		// Only a connection's first bytes may choose HTTP/2, or a caller could turn a proxy's
		// connection into a tunnel. net/http takes a spoilt preface for a bad request, and closes.
		read[len(read)-1] = 0
		return len(read), nil
	}
	c.isHTTP2.Store(true)
	c.headRead.Store(true)
	c.handled.Store(true)
	if !admitHTTP2(c.admitted) {
		_ = c.Close()
		return 0, net.ErrClosed
	}
	return len(read), nil
}

func (c *http1Conn) becameHTTP2() bool { return c.isHTTP2.Load() }

func (c *http1Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	// Without calling the handler, net/http answers only a malformed request, or
	// "OPTIONS *" with a 200.
	if err == nil && !c.handled.Load() && isErrorResponse(p) {
		c.onMalformed()
		c.onBadOpening(c.admitted, c.opening.text[:c.opening.size])
		c.linger()
	}
	return n, err
}

func isErrorResponse(response []byte) bool {
	_, status, _ := bytes.Cut(response, []byte(" "))
	return bytes.HasPrefix(status, []byte("4")) || bytes.HasPrefix(status, []byte("5"))
}

// linger ends the answer, and discards what the caller has still sent. net/http closes
// at once, and closing with bytes unread resets the connection, which can lose the answer.
func (c *http1Conn) linger() {
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.CopyN(io.Discard, c.Conn, maxLingerBytes)
}

func (c *http1Conn) setState(state http.ConnState) {
	if c.isHTTP2.Load() {
		return
	}
	if c.headCost.Bytes > 0 {
		c.admitted.Release(c.headCost)
	}
	c.headBytes = 0
	c.headCost = admission.Cost{}
	awaitsRequest := state == http.StateNew || state == http.StateIdle
	c.headRead.Store(!awaitsRequest)
	if state == http.StateIdle {
		c.handled.Store(false)
	}
}

func (c *http1Conn) markHandled() { c.handled.Store(true) }

// NetConn lets [admission.Of] find the underlying connection.
func (c *http1Conn) NetConn() net.Conn { return c.admitted }

func (c *http1Conn) CloseWrite() error {
	halfCloser, _ := c.Conn.(interface{ CloseWrite() error }) // TCP and TLS both have it
	return halfCloser.CloseWrite()
}

// An http1TLSConn is an http1Conn that uses TLS.
type http1TLSConn struct {
	*http1Conn
	state tls.ConnectionState
}

// ConnectionState is what net/http calls to fill in a request's TLS field.
func (c *http1TLSConn) ConnectionState() tls.ConnectionState { return c.state }
