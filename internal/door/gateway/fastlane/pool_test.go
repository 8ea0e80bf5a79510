//go:build unix

package fastlane

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"
)

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func newPool(t *testing.T, upstream net.Listener, idleTimeout time.Duration) *Pool {
	pool := NewPool(PoolOptions{Address: upstream.Addr().String(), DialTimeout: patience, IdleTimeout: idleTimeout, MaxIdle: 1})
	t.Cleanup(pool.Close)
	return pool
}

func relay(x *Exchange, pool *Pool) error {
	x.Outbound.Path = x.Target
	x.Outbound.Host = x.Host
	response, err := x.Forward(pool, time.Now(), never)
	if err == nil {
		_, err = x.Relay(response, time.Now())
	}
	return err
}

func startProxy(t *testing.T, pool *Pool) *Listener {
	return startLane(t, Options{Handle: func(x *Exchange) {
		if err := relay(x, pool); err != nil {
			t.Error(err)
		}
	}}, nil)
}

// answer reads a request first.
func (p *peer) answer(response string) *peer {
	p.t.Helper()
	_, err := http.ReadRequest(p.in)
	must(p.t, err)
	return p.send(response)
}

func TestAPooledConnectionExpires(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	caller := dial(t, startProxy(t, newPool(t, port, soon)))
	for range 2 { // the second finds the pool without its timer
		began := time.Now()
		caller.send(get)
		accept(t, port).answer(ok).awaitEnd()
		expectNoSooner(t, began, soon)
		caller.expectBody("ok")
	}
}

func TestAPooledConnectionThatTheUpstreamEndsIsClosed(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	caller := dial(t, startProxy(t, newPool(t, port, never))).send(get)
	upstream := accept(t, port).answer(ok)
	caller.expectBody("ok")
	must(t, upstream.Conn.(*net.TCPConn).CloseWrite())
	upstream.awaitEnd()
}

func TestAnAnswerIsHeardWhileTheUpstreamTakesNoMoreOfItsRequest(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	s := newSocket(dial(t, port).Conn.(*net.TCPConn), never)
	must(t, s.queueRequest(s, make([]byte, 32<<20))) // more than any socket buffers
	accept(t, port).send("no")
	if got, err := io.ReadAll(io.LimitReader(s, 2)); string(got) != "no" || len(s.unsent) == 0 {
		t.Errorf("got %q and %v with %d bytes unsent, want the answer ahead of the request's end", got, err, len(s.unsent))
	}
}

func TestARequestThatMustWaitForRoomArrivesWhole(t *testing.T) {
	t.Parallel()
	const size = 32 << 20
	port := openPort(t)
	s := newSocket(dial(t, port).Conn.(*net.TCPConn), never)
	must(t, s.queueRequest(s, make([]byte, size)))
	upstream := accept(t, port)
	go func() {
		if _, err := io.CopyN(io.Discard, upstream, size); err == nil {
			_, _ = io.WriteString(upstream, "ok")
		}
	}()
	if got, err := io.ReadAll(io.LimitReader(s, 2)); string(got) != "ok" {
		t.Errorf("got %q and %v, want ok", got, err)
	}
}

func TestAPoolKeepsNothingBeyondItsSizeOrItsClose(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	pool := newPool(t, port, never)
	lane := startProxy(t, pool)
	var callers, upstreams [3]*peer
	for i := range callers {
		callers[i] = dial(t, lane).send(get)
		upstreams[i] = accept(t, port).answer("")
	}
	upstreams[0].send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	callers[0].expectBody("")
	upstreams[1].send(ok).awaitEnd()
	callers[1].expectBody("ok")
	pool.Close()
	upstreams[0].awaitEnd()
	upstreams[2].send(ok).awaitEnd()
	callers[2].expectBody("ok")
}

// An upstream under load may answer as soon as it accepts. The poller tells of
// those bytes only once.
func TestANewConnectionFindsAnAnswerThatCameBeforeItsRequest(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	s := newSocket(dial(t, port).Conn.(*net.TCPConn), never)
	upstream := accept(t, port)
	must(t, s.queueRequest(s, []byte(get)))
	go func() { _, _ = upstream.in.Peek(1); _, _ = io.WriteString(upstream, "ab") }()
	for _, want := range []byte("ab") {
		var got [1]byte
		if _, err := s.Read(got[:]); err != nil || got[0] != want {
			t.Fatalf("got %q and %v, want %q", got[0], err, want)
		}
		must(t, s.queueRequest(s, []byte(get)))
	}
}
