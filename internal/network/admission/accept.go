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

const refusalBody = NoRoomMessage + "\n"

// Refusal is the whole HTTP/1.1 response that carries [NoRoomMessage]. It states its length,
// so a caller knows that it is complete even if the close that follows is a TCP reset.
var Refusal = "HTTP/1.1 503 Service Unavailable\r\n" +
	"Retry-After: 1\r\n" +
	"Connection: close\r\n" +
	"Content-Type: text/plain; charset=utf-8\r\n" +
	"Content-Length: " + strconv.Itoa(len(refusalBody)) + "\r\n" +
	"\r\n" +
	refusalBody

// Accept returns the next connection to port that there is room for, and refuses
// the others. The connection's context descends from ctx.
func (t *Table) Accept(ctx context.Context, port *net.TCPListener, withTLS bool) (*Conn, error) {
	cost := Cost{Descriptors: 1, Bytes: connectionBytes}
	if withTLS {
		cost.Bytes += extraTLSBytes
	}
	for {
		tcp, err := port.AcceptTCP()
		if err != nil {
			return nil, err
		}
		remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
		peer := request.CanonicalAddr(remote.AddrPort().Addr())
		c := t.add(ctx, tcp, peer)
		if c.HoldUntilClosed(cost) {
			limitUnsent(tcp)
			return c, nil
		}
		if !withTLS {
			_, _ = io.WriteString(tcp, Refusal) // a new socket has room for it, so this never blocks
		}
		_ = c.Close()
	}
}
