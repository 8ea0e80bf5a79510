package upstream

import (
	"io"
	"net"
)

// A Tunnel is the upstream's side of a WebSocket.
type Tunnel struct {
	io.Reader
	stream net.Conn
}

// Tunnel returns the connection of a response that is an upgrade. Closing the response closes it.
func (r *Response) Tunnel() Tunnel {
	c := r.conn
	if !c.isWatchingContext() {
		c.watchContext()
	}
	buffered := io.LimitReader(c.reader, int64(c.reader.Buffered()))
	return Tunnel{Reader: io.MultiReader(buffered, c.stream), stream: c.stream}
}

func (t Tunnel) Write(p []byte) (int, error) { return t.stream.Write(p) }

// CloseWrite lets one half of the tunnel end before the other.
func (t Tunnel) CloseWrite() error {
	half, _ := t.stream.(interface{ CloseWrite() error }) // sockets and TLS both have it
	return half.CloseWrite()
}
