package fastlane

import (
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/noren/noren/internal/network/admission"
)

// handOff gives net/http the connection, with every byte that is still unread.
func (c *conn) handOff() {
	c.lane.busy.Add(1)
	admitted, grown := c.admitted, c.grown
	c.grown = admission.Cost{} // the buffer goes with the connection
	h := &handed{
		Conn:          c.stream,
		socket:        c.socket,
		unread:        c.in,
		headDeadline:  c.headDeadline,
		releaseBuffer: sync.OnceFunc(func() { admitted.Release(grown) }),
		done:          sync.OnceFunc(c.lane.busy.Done),
	}
	if secure, ok := c.stream.(*tls.Conn); ok {
		c.leave(handedTLS{h, secure})
	} else {
		c.leave(h)
	}
}

func (c *conn) leave(as net.Conn) {
	_ = c.socket.SetDeadline(time.Time{})
	c.socket.handedOff = true
	c.lane.offer(as)
}

type handed struct {
	net.Conn
	socket        *socket
	unread        []byte
	headDeadline  time.Time
	releaseBuffer func()
	done          func()
}

func (h *handed) Read(p []byte) (int, error) {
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

// NetConn is for [admission.Of].
func (h *handed) NetConn() net.Conn { return h.socket }

// SetReadDeadline keeps net/http from giving the head its time anew.
func (h *handed) SetReadDeadline(deadline time.Time) error {
	if !h.headDeadline.IsZero() {
		deadline, h.headDeadline = h.headDeadline, time.Time{}
	}
	return h.Conn.SetReadDeadline(deadline)
}

func (h *handed) CloseWrite() error {
	half, _ := h.Conn.(interface{ CloseWrite() error }) // TCP and TLS both have it
	return half.CloseWrite()
}

func (h *handed) Close() error {
	defer h.done()
	defer h.releaseBuffer()
	h.socket.skipUnread()
	return h.Conn.Close()
}

// skipUnread prepares a close after a response. Pipelined requests that lay unread
// would make it a reset, and that destroys what has yet to be sent.
func (s *socket) skipUnread() {
	_ = s.SetReadDeadline(time.Unix(1, 0)) // nobody may read on behind the gap
	buffer := CopyBuffers.Get()
	defer CopyBuffers.Put(buffer)
	_ = s.raw.Control(func(fd uintptr) {
		for range 8 {
			if n, _ := readNow(fd, buffer); n < len(buffer) {
				return
			}
		}
	})
}

type handedTLS struct {
	*handed
	secure *tls.Conn
}

// ConnectionState is where net/http finds a request's TLS.
func (h handedTLS) ConnectionState() tls.ConnectionState { return h.secure.ConnectionState() }
