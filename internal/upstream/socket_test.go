//go:build unix

package upstream

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/noren/noren/internal/upstream/peertest"
)

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func connect(t *testing.T) (*socket, *peertest.Peer) {
	port := peertest.OpenPort(t)
	address, _ := port.Addr().(*net.TCPAddr)
	conn, err := net.DialTCP("tcp", nil, address)
	peertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	peertest.Must(t, conn.SetDeadline(time.Now().Add(peertest.Patience)))
	return newSocket(conn), peertest.Accept(t, port)
}

func TestAnAnswerIsHeardWhileTheUpstreamTakesNoMoreOfItsRequest(t *testing.T) {
	t.Parallel()
	s, upstream := connect(t)
	peertest.Must(t, s.queueRequest(s, make([]byte, 32<<20))) // more than any socket buffers
	upstream.Send("no")
	if got, err := io.ReadAll(io.LimitReader(s, 2)); string(got) != "no" || len(s.unsent) == 0 {
		t.Errorf("got %q and %v with %d bytes unsent, want the answer ahead of the request's end", got, err, len(s.unsent))
	}
}

func TestARequestThatMustWaitForRoomArrivesWhole(t *testing.T) {
	t.Parallel()
	const size = 32 << 20
	s, upstream := connect(t)
	peertest.Must(t, s.queueRequest(s, make([]byte, size)))
	go func() {
		if _, err := io.CopyN(io.Discard, upstream, size); err == nil {
			_, _ = io.WriteString(upstream, "ok")
		}
	}()
	if got, err := io.ReadAll(io.LimitReader(s, 2)); string(got) != "ok" {
		t.Errorf("got %q and %v, want ok", got, err)
	}
}

// An upstream under load may answer as soon as it accepts. The poller tells of
// those bytes only once.
func TestANewConnectionFindsAnAnswerThatCameBeforeItsRequest(t *testing.T) {
	t.Parallel()
	s, upstream := connect(t)
	peertest.Must(t, s.queueRequest(s, []byte(get)))
	go func() { _, _ = upstream.In.Peek(1); _, _ = io.WriteString(upstream, "ab") }()
	for _, want := range []byte("ab") {
		var got [1]byte
		if _, err := s.Read(got[:]); err != nil || got[0] != want {
			t.Fatalf("got %q and %v, want %q", got[0], err, want)
		}
		peertest.Must(t, s.queueRequest(s, []byte(get)))
	}
}
