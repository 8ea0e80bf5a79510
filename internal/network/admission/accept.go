package admission

import (
	"context"
	"io"
	"net"
	"strconv"

	"github.com/noren/noren/internal/request"
)

// The memory that a connection holds just by being open: a goroutine's stack, and buffers.
const (
	connectionBytes = 24 << 10
	extraTLSBytes   = 40 << 10
)

// NoRoomMessage is the text of the 503 for a caller that there is no room for.
const NoRoomMessage = "The server has no room for this request now."

// Refusal is the whole HTTP/1.1 response that carries [NoRoomMessage].
var Refusal = closingResponse("503 Service Unavailable", NoRoomMessage, "Retry-After: 1\r\n")

// closingResponse returns the last response of a connection. It states its length, so a
// caller knows that it is complete even if the close that follows is a TCP reset.
func closingResponse(status, message, extraHeaders string) string {
	body := message + "\n"
	return "HTTP/1.1 " + status + "\r\n" +
		extraHeaders +
		"Connection: close\r\n" +
		"Content-Type: text/plain; charset=utf-8\r\n" +
		"Content-Length: " + strconv.Itoa(len(body)) + "\r\n" +
		"\r\n" +
		body
}

// A Port is a listener, with what its connections begin with.
type Port struct {
	*net.TCPListener
	WithTLS bool

	// TakesProxyHeaders means that proxy_protocol applies here. Whoever accepts from such
	// a port must call [Conn.ReadProxyHeader] on each connection.
	TakesProxyHeaders bool
}

// Accept returns the next connection to port that there is room for, and refuses
// the others. The connection's context descends from ctx.
func (t *Table) Accept(ctx context.Context, port Port) (*Conn, error) {
	for {
		tcp, err := port.AcceptTCP()
		if err != nil {
			return nil, err
		}
		remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
		peer := request.CanonicalAddr(remote.AddrPort().Addr())
		c := t.add(ctx, tcp, peer)
		c.withTLS = port.WithTLS
		c.awaitsProxyHeader = port.TakesProxyHeaders && t.settings.Load().proxies.SendsHeader(peer)
		if c.holdOwnCost() {
			limitUnsent(tcp)
			return c, nil
		}
		c.refuse(Refusal)
	}
}

// holdOwnCost reserves what the connection costs just by being open.
func (c *Conn) holdOwnCost() bool {
	cost := Cost{Descriptors: 1, Bytes: connectionBytes}
	if c.withTLS {
		cost.Bytes += extraTLSBytes
	}
	margin := c.table.marginForNewWork()
	if c.awaitsProxyHeader {
		// It borrows from the margin. Otherwise, in a full table, it would evict others by
		// its balancer's right before its caller's share is known.
		margin = Cost{Descriptors: margin.Descriptors / 2, Bytes: margin.Bytes / 2}
	}
	return c.holdUntilClosed(cost, margin)
}

// refuse closes a new connection, after a response if it has no TLS.
func (c *Conn) refuse(response string) {
	if !c.withTLS {
		_, _ = io.WriteString(c.Socket, response) // a new socket has room for it, so this never blocks
	}
	_ = c.Close()
}
