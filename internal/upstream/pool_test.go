//go:build unix

package upstream

import (
	"net"
	"testing"
	"time"

	"github.com/noren/noren/internal/upstream/peertest"
)

func TestAPooledConnectionExpires(t *testing.T) {
	t.Parallel()
	port := peertest.OpenPort(t)
	group := groupOf(newPools(t, Options{MaxIdle: 1}), port.Addr().String())
	for range 2 { // the second finds the pool without its timer
		began := time.Now()
		expect := postLater(t, group)
		peertest.Accept(t, port).Answer("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").AwaitEnd()
		if took := time.Since(began); took < defaultIdleTimeout {
			t.Errorf("it ended after %v", took)
		}
		expect("ok")
	}
}

func TestAPooledConnectionThatTheUpstreamEndsIsClosed(t *testing.T) {
	t.Parallel()
	port := peertest.OpenPort(t)
	expect := postLater(t, groupOf(newPools(t, Options{MaxIdle: 1}), port.Addr().String()))
	replica := peertest.Accept(t, port).Answer(ok)
	expect("ok")
	peertest.Must(t, replica.Conn.(*net.TCPConn).CloseWrite())
	replica.AwaitEnd()
}

func TestAPoolKeepsNothingBeyondItsSizeOrItsUpstreamsRemoval(t *testing.T) {
	t.Parallel()
	port := peertest.OpenPort(t)
	pools := newPools(t, Options{MaxIdle: 1})
	group := groupOf(pools, port.Addr().String())
	var expect [3]func(string)
	var conns [3]*peertest.Peer
	for i := range conns {
		expect[i] = postLater(t, group)
		conns[i] = peertest.Accept(t, port).Answer("")
	}
	conns[0].Send(ok)
	expect[0]("ok")
	conns[1].Send(ok).AwaitEnd()
	expect[1]("ok")
	groupOf(pools, "127.0.0.1:1")
	conns[0].AwaitEnd()
	conns[2].Send(ok).AwaitEnd()
	expect[2]("ok")
	if used := pools.idle.used.Load(); used != 0 {
		t.Errorf("%d connections count as idle", used)
	}
}

func TestAPostThatMayHaveBeenReadGoesToNoOtherReplica(t *testing.T) {
	t.Parallel()
	for name, linger := range map[string]int{"closed": -1, "reset": 0} {
		t.Run(name, func(t *testing.T) {
			port := peertest.OpenPort(t)
			pools := newPools(t, Options{MaxIdle: 1})
			expect := postLater(t, groupOf(pools, port.Addr().String()))
			replica := peertest.Accept(t, port).Answer(ok)
			expect("ok")

			spare := peertest.OpenPort(t) // would leave the request waiting
			group := groupOf(pools, spare.Addr().String(), port.Addr().String())
			answer := make(chan string)
			go func() { answer <- post(group, time.Now()) }()
			peertest.Must(t, replica.Answer("").Conn.(*net.TCPConn).SetLinger(linger))
			peertest.Must(t, replica.Close())
			if got := <-answer; got != "EOF" && got != "connection reset by peer" {
				t.Errorf("got %q", got)
			}
		})
	}
}
