package admission

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/noren/noren/internal/network/proxyheader"
	"github.com/noren/noren/internal/request"
)

const noHeaderMessage = "A connection from this address must begin with a valid PROXY protocol header."

var noHeaderResponse = closingResponse("400 Bad Request", noHeaderMessage, "")

// AwaitsProxyHeader reports whether [Conn.ReadProxyHeader] has anything to read.
func (c *Conn) AwaitsProxyHeader() bool { return c.awaitsProxyHeader }

// ReadProxyHeader reads the PROXY header that the connection owes, if any. From then on,
// it is the connection of the caller that the header names. This waits for the peer, so
// it does not belong in an accept loop.
//
// If it reports false, it has closed the connection. It first calls onBadHeader if the
// peer is at fault.
func (c *Conn) ReadProxyHeader(timeout time.Duration, onBadHeader func(peer netip.Addr, cause error)) bool {
	if !c.awaitsProxyHeader {
		return true
	}
	c.awaitsProxyHeader = false
	_ = c.SetReadDeadline(time.Now().Add(timeout))
	source, err := proxyheader.Read(c.Socket)
	_ = c.SetReadDeadline(time.Time{})

	switch {
	case errors.Is(err, proxyheader.ErrSilent), errors.Is(err, net.ErrClosed):
		_ = c.Close() // a health check that only connects, or an eviction or a stop
		return false
	case err != nil:
		onBadHeader(c.peer, err)
		c.refuse(noHeaderResponse)
		return false
	case !c.table.reassign(c, source) || !c.holdOwnCost():
		c.refuse(Refusal)
		return false
	default:
		return true
	}
}

// reassign releases what c has borrowed, and enters it under source if that is valid.
// It reports false if c has been closed or evicted.
func (t *Table) reassign(c *Conn, source netip.AddrPort) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.removed {
		return false
	}
	c.releaseLocked(c.heldUntilClosed)
	c.heldUntilClosed = Cost{}
	c.lastProgress = t.clock()
	if source.IsValid() {
		t.leaveCallerLocked(c)
		c.peer = request.CanonicalAddr(source.Addr())
		c.source = netip.AddrPortFrom(c.peer, source.Port())
		t.joinCallerLocked(c)
	}
	return true
}

// IsRelayed reports whether a PROXY header has named the connection's peer.
func (c *Conn) IsRelayed() bool { return c.source.IsValid() }

// RemoteAddr is [Conn.Peer] with its port.
func (c *Conn) RemoteAddr() net.Addr {
	if c.IsRelayed() {
		return net.TCPAddrFromAddrPort(c.source)
	}
	return c.Socket.RemoteAddr()
}
