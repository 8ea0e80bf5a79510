// Package peertest lets a test play the other end of an HTTP/1.1 connection, byte for byte.
package peertest

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"time"
)

// Patience bounds every wait for something that must happen.
const Patience = 30 * time.Second

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// OpenPort listens on loopback until the test ends.
func OpenPort(t *testing.T) *net.TCPListener {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	t.Cleanup(func() { _ = port.Close() })
	Must(t, port.SetDeadline(time.Now().Add(Patience)))
	return port
}

// A Peer is the test's end of a connection.
type Peer struct {
	net.Conn
	t  *testing.T
	In *bufio.Reader
}

// New returns a peer on conn, which is closed when the test ends.
func New(t *testing.T, conn net.Conn) *Peer {
	t.Cleanup(func() { _ = conn.Close() })
	Must(t, conn.SetDeadline(time.Now().Add(Patience)))
	return &Peer{Conn: conn, t: t, In: bufio.NewReader(conn)}
}

// Accept waits for the next connection to port.
func Accept(t *testing.T, port net.Listener) *Peer {
	conn, err := port.Accept()
	Must(t, err)
	return New(t, conn)
}

// Dial connects to port.
func Dial(t *testing.T, port net.Listener) *Peer {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", port.Addr().String())
	Must(t, err)
	return New(t, conn)
}

// Send writes text as it is.
func (p *Peer) Send(text string) *Peer {
	p.t.Helper()
	_, err := io.WriteString(p, text)
	Must(p.t, err)
	return p
}

// Answer reads the head of a request, and then sends response.
func (p *Peer) Answer(response string) *Peer {
	p.t.Helper()
	_, err := http.ReadRequest(p.In)
	Must(p.t, err)
	return p.Send(response)
}

// ExpectBody reads a response, and checks its body.
func (p *Peer) ExpectBody(want string) *Peer {
	p.t.Helper()
	response, err := http.ReadResponse(p.In, nil)
	Must(p.t, err)
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); string(got) != want || err != nil {
		p.t.Errorf("got %q and %v, want %q", got, err, want)
	}
	return p
}

// AwaitEnd returns what arrives until the other side closes.
func (p *Peer) AwaitEnd() string {
	p.t.Helper()
	rest, err := io.ReadAll(p.In)
	Must(p.t, err)
	return string(rest)
}
