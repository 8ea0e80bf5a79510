package httpserver

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/noren/noren/internal/network/admission"
)

// What net/http holds on a caller's behalf, beyond the connection itself.
const (
	http2Bytes   = 128 << 10 // a connection's frame buffers and header tables, and a head on its way
	requestBytes = 16 << 10  // a request without its head
	fieldBytes   = 128       // a header's place in a map

	// readBufferBytes is how much net/http reads at once. The connection's own cost covers it.
	readBufferBytes = 4 << 10
)

// HeadBytesHeld returns the memory that r's head takes once it is parsed.
func HeadBytesHeld(r *http.Request) int {
	size := 2*len(r.RequestURI) + len(r.Host)
	for name, lines := range r.Header {
		for _, line := range lines {
			size += len(name) + len(line) + fieldBytes
		}
	}
	return size
}

// requestCost returns what net/http holds while r is served.
func requestCost(r *http.Request) admission.Cost {
	cost := admission.Cost{Bytes: requestBytes + int64(HeadBytesHeld(r))}
	if r.ProtoMajor == 2 { // the caller may fill the stream's window before anyone reads
		if r.ContentLength < 0 {
			cost.Bytes += streamWindow
		} else {
			cost.Bytes += min(r.ContentLength, streamWindow)
		}
	}
	return cost
}

type connKey struct{}

// ConnOf returns the connection of a request to a [Server].
func ConnOf(r *http.Request) *admission.Conn {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	return admission.Of(conn)
}

// connContext lets requests find their connection, and ends them if it is evicted.
func connContext(ctx context.Context, conn net.Conn) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(admission.Of(conn).Context(), cancel)
	return context.WithValue(ctx, connKey{}, conn)
}

// TrackState is the ConnState of an [http.Server] that accepts from [Listen].
func TrackState(conn net.Conn, state http.ConnState) {
	if watched, ok := conn.(watchedConn); ok {
		watched.setState(state)
	}
	_, isHTTP2 := conn.(*tls.Conn)
	switch {
	case state == http.StateActive:
		admission.Of(conn).SetState(admission.Active)
	case state == http.StateIdle && isHTTP2: // its last frames may not have left yet
		admission.Of(conn).SetState(admission.New)
	case state == http.StateIdle:
		admission.Of(conn).SetState(admission.Idle)
	}
}

// A watchingListener prepares connections for net/http.
type watchingListener struct {
	net.Listener
	onMalformed func()
}

func (l watchingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		plain := &http1Conn{Conn: conn, admitted: admission.Of(conn), onMalformed: l.onMalformed}
		secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState })
		if !ok {
			return plain, nil
		}
		switch state := secure.ConnectionState(); {
		case !state.HandshakeComplete:
			return conn, nil
		case state.NegotiatedProtocol != "h2":
			return &http1TLSConn{plain, state}, nil
		case plain.admitted.HoldUntilClosed(admission.Cost{Bytes: http2Bytes}):
			return conn, nil // net/http speaks HTTP/2 only on a bare *tls.Conn
		default:
			_ = plain.admitted.Close()
		}
	}
}

// A watchedConn is an http1Conn, with or without TLS.
type watchedConn interface {
	setState(http.ConnState)
	reachedHandler()
}

// An http1Conn sees what net/http does before it calls a handler: it holds memory
// for a head as that arrives, and notices the answer to one that fails to parse.
type http1Conn struct {
	net.Conn
	admitted    *admission.Conn
	onMalformed func()

	active  atomic.Bool // the head has been read
	handled atomic.Bool // and has reached the handler

	// Only the goroutine that reads heads uses these.
	headBytes int
	headCost  admission.Cost
}

func (c *http1Conn) Read(p []byte) (int, error) {
	if c.active.Load() {
		return c.Conn.Read(p)
	}
	n, err := c.Conn.Read(p)
	if n == 0 {
		return 0, err
	}
	c.admitted.SetState(admission.Receiving)
	c.headBytes += n
	if c.headBytes <= readBufferBytes {
		return n, err
	}
	cost := admission.Cost{Bytes: int64(2*n + fieldBytes*bytes.Count(p[:n], []byte("\n")))}
	if !c.admitted.Hold(cost) {
		_, _ = io.WriteString(c.Conn, admission.Refusal)
		_ = c.Close()
		return 0, net.ErrClosed
	}
	c.headCost.Bytes += cost.Bytes
	return n, err
}

func (c *http1Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	// net/http answers by itself only a request that is malformed, or "OPTIONS *".
	if err == nil && !c.handled.Load() && !isStatusOK(p) {
		c.onMalformed()
	}
	return n, err
}

func isStatusOK(response []byte) bool {
	_, status, _ := bytes.Cut(response, []byte(" "))
	return bytes.HasPrefix(status, []byte("200"))
}

func (c *http1Conn) setState(state http.ConnState) {
	if c.headCost.Bytes > 0 {
		c.admitted.Release(c.headCost)
	}
	c.headBytes, c.headCost = 0, admission.Cost{}
	c.active.Store(state != http.StateNew && state != http.StateIdle)
	if state == http.StateIdle {
		c.handled.Store(false)
	}
}

func (c *http1Conn) reachedHandler() { c.handled.Store(true) }

// NetConn is for [admission.Of].
func (c *http1Conn) NetConn() net.Conn { return c.admitted }

func (c *http1Conn) CloseWrite() error {
	half, _ := c.Conn.(interface{ CloseWrite() error }) // TCP and TLS both have it
	return half.CloseWrite()
}

type http1TLSConn struct {
	*http1Conn
	state tls.ConnectionState
}

// ConnectionState is where net/http finds a request's TLS.
func (c *http1TLSConn) ConnectionState() tls.ConnectionState { return c.state }
