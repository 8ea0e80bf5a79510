package fastlane

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// handOff gives net/http the connection, with every byte that is still unread.
func (c *callerConn) handOff() {
	// The buffer goes with the connection, and so does the duty to release its cost.
	admitted := c.admitted
	bufferCost := c.bufferCost
	c.bufferCost = admission.Cost{}

	conn := &handoffConn{
		Conn:          c.stream,
		socket:        c.socket,
		unread:        c.unread,
		headDeadline:  c.headDeadline,
		hasServed:     c.hasServed,
		releaseBuffer: sync.OnceFunc(func() { admitted.Release(bufferCost) }),
		onClose:       c.joinDrain(),
	}
	if tlsConn, ok := c.stream.(*tls.Conn); ok {
		c.leaveLane(tlsHandoffConn{handoffConn: conn, tlsConn: tlsConn})
	} else {
		c.leaveLane(conn)
	}
}

// joinDrain has a drain wait for the connection until done is called. It does not wait for
// HTTP/2, whose connections stay open until net/http's own drain, which comes afterwards.
func (c *callerConn) joinDrain() (done func()) {
	if bytes.HasPrefix(c.unread, []byte("PRI * HTTP/2.0\r\n")) {
		return func() {}
	}
	c.lane.running.Add(1)
	return sync.OnceFunc(c.lane.running.Done)
}

// leaveLane makes the socket an ordinary one, and gives conn, which wraps it, to net/http.
func (c *callerConn) leaveLane(conn net.Conn) {
	_ = c.socket.SetDeadline(time.Time{})
	c.socket.handedOff = true
	c.lane.sendToAccept(conn)
}

// A handoffConn is a caller's connection as net/http sees it. Reading it first
// returns the bytes that the lane had read but not served.
type handoffConn struct {
	net.Conn
	socket        *socket
	unread        []byte
	headDeadline  time.Time
	hasServed     bool
	releaseBuffer func()
	onClose       func()
}

func (h *handoffConn) Read(p []byte) (int, error) {
	if len(h.unread) == 0 {
		return h.Conn.Read(p)
	}
	n := copy(p, h.unread)
	h.unread = h.unread[n:]
	if len(h.unread) == 0 {
		h.unread = nil
		h.releaseBuffer()
	}
	return n, nil
}

// HasServedHTTP1 reports whether requests came before the bytes that net/http will read.
func (h *handoffConn) HasServedHTTP1() bool { return h.hasServed }

// NetConn lets [admission.Of] find the underlying connection.
func (h *handoffConn) NetConn() net.Conn { return h.socket }

// SetReadDeadline replaces net/http's first deadline with the one that the lane had
// set for the head. Otherwise a handoff would start the header timeout again.
func (h *handoffConn) SetReadDeadline(deadline time.Time) error {
	if !h.headDeadline.IsZero() {
		deadline = h.headDeadline
		h.headDeadline = time.Time{}
	}
	return h.Conn.SetReadDeadline(deadline)
}

func (h *handoffConn) CloseWrite() error {
	halfCloser, _ := h.Conn.(interface{ CloseWrite() error }) // TCP and TLS both have it
	return halfCloser.CloseWrite()
}

func (h *handoffConn) Close() error {
	defer h.onClose()
	defer h.releaseBuffer()
	h.socket.discardUnread()
	return h.Conn.Close()
}

// A tlsHandoffConn is a handoffConn that uses TLS.
type tlsHandoffConn struct {
	*handoffConn
	tlsConn *tls.Conn
}

// ConnectionState is what net/http calls to fill in a request's TLS field.
func (h tlsHandoffConn) ConnectionState() tls.ConnectionState { return h.tlsConn.ConnectionState() }
