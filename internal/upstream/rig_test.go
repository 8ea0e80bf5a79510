package upstream

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/http1"
)

const (
	patience = 30 * time.Second // bounds every wait for something that must happen

	ok = "HTTP/1.1 200 OK\r\nKeep-Alive: timeout=60\r\nContent-Length: 2\r\n\r\nok"
)

func must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func openPort(t *testing.T) *net.TCPListener {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = port.Close() })
	must(t, port.SetDeadline(time.Now().Add(patience)))
	return port
}

// A peer is the test's end of a connection.
type peer struct {
	*net.TCPConn
	t  *testing.T
	in *bufio.Reader
}

func accept(t *testing.T, port *net.TCPListener) *peer {
	conn, err := port.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &peer{TCPConn: conn, t: t, in: bufio.NewReader(conn)}
}

func (p *peer) send(text string) *peer {
	p.t.Helper()
	_, err := io.WriteString(p, text)
	must(p.t, err)
	return p
}

// answer reads a request first.
func (p *peer) answer(response string) *peer {
	p.t.Helper()
	_, err := http.ReadRequest(p.in)
	must(p.t, err)
	return p.send(response)
}

func (p *peer) awaitEnd() {
	p.t.Helper()
	_, err := io.ReadAll(p.in)
	must(p.t, err)
}

func newPools(t *testing.T, options Options) *Pools {
	options.OnChange = func(*Replica, error) {}
	pools := NewPools(options)
	t.Cleanup(pools.Close)
	return pools
}

func groupOf(pools *Pools, hosts ...string) *Group {
	var urls []*url.URL
	for _, host := range hosts {
		urls = append(urls, &url.URL{Scheme: "http", Host: host})
	}
	return pools.Replace([][]*url.URL{urls})[0]
}

type patientCaller struct{}

func (patientCaller) Context() context.Context { return context.Background() }

func (patientCaller) CallerLeft() bool { return false }

func (patientCaller) Flush() {}

func (patientCaller) Inform(int, *http1.Header) {}

// post returns the response's body, or the error's text.
func post(g *Group, now time.Time) string {
	x := &Exchange{Request: Request{Method: http.MethodPost, Path: "/", Timeout: patience}}
	if err := g.Forward(x, patientCaller{}, now); err != nil {
		return err.Error()
	}
	defer x.Response.Close()
	body, _ := io.ReadAll(&x.Response)
	return string(body)
}

// postLater returns a function that waits for the response, and checks its body.
func postLater(t *testing.T, g *Group) (expect func(want string)) {
	answer := make(chan string, 1)
	go func() { answer <- post(g, time.Now()) }()
	return func(want string) {
		t.Helper()
		if got := <-answer; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
