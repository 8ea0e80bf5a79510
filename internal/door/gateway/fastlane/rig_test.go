//go:build unix

package fastlane

import (
	"bufio"
	"cmp"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
)

const (
	patience = 30 * time.Second // bounds every wait for something that must happen
	soon     = 200 * time.Millisecond
	never    = time.Hour

	get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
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

// startLane starts a lane that answers "fast" unless told otherwise, with
// net/http behind it. No timeout passes unless it is set.
func startLane(t *testing.T, options Options, standard http.HandlerFunc) *Listener {
	if options.Handle == nil {
		options.Handle = answerFast
	}
	if options.OnPanic == nil {
		options.OnPanic = func(fault any) { t.Error(fault) }
	}
	if options.OnAcceptError == nil {
		options.OnAcceptError = func(err error) { t.Error(err) }
	}
	for _, timeout := range []*time.Duration{&options.HeaderTimeout, &options.IdleTimeout} {
		*timeout = cmp.Or(*timeout, never)
	}
	if options.Callers == nil {
		options.Callers = newTable(never)
	}
	options.Context = t.Context()
	port := openPort(t)
	must(t, port.SetDeadline(time.Time{}))
	lane := Listen(port, options)
	server := &http.Server{Handler: standard, ReadHeaderTimeout: never, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(lane) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
		lane.Drain()
	})
	return lane
}

func newTable(stallTimeout time.Duration) *admission.Table {
	return admission.NewTable(1000, budget.New(budget.DefaultBytes), stallTimeout)
}

func answerFast(x *Exchange) { x.Answer(http.StatusOK, []byte("fast"), time.Now()) }

// A peer is the test's end of a connection.
type peer struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func newPeer(t *testing.T, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &peer{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

func dial(t *testing.T, to net.Listener) *peer {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", to.Addr().String())
	must(t, err)
	return newPeer(t, conn)
}

func (p *peer) send(text string) *peer {
	p.t.Helper()
	_, err := io.WriteString(p, text)
	must(p.t, err)
	return p
}

func (p *peer) expectBody(want string) *peer {
	p.t.Helper()
	response, err := http.ReadResponse(p.in, nil)
	must(p.t, err)
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); string(got) != want || err != nil {
		p.t.Errorf("got %q and %v, want %q", got, err, want)
	}
	return p
}

// awaitEnd returns what arrives until the other side closes.
func (p *peer) awaitEnd() string {
	p.t.Helper()
	rest, err := io.ReadAll(p.in)
	must(p.t, err)
	return string(rest)
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func expectNoSooner(t *testing.T, began time.Time, timeout time.Duration) {
	t.Helper()
	if took := time.Since(began); took < timeout {
		t.Errorf("it ended after %v, before its %v were up", took, timeout)
	}
}
