//go:build unix

package upstream

import (
	"testing"
	"time"
)

func TestAPooledConnectionExpires(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	group := groupOf(newPools(t, Options{MaxIdle: 1}), port.Addr().String())
	for range 2 { // the second finds the pool without its timer
		began := time.Now()
		expect := postLater(t, group)
		accept(t, port).answer("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").awaitEnd()
		if took := time.Since(began); took < defaultIdleTimeout {
			t.Errorf("it ended after %v", took)
		}
		expect("ok")
	}
}

func TestAPooledConnectionThatTheUpstreamEndsIsClosed(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	expect := postLater(t, groupOf(newPools(t, Options{MaxIdle: 1}), port.Addr().String()))
	replica := accept(t, port).answer(ok)
	expect("ok")
	must(t, replica.CloseWrite())
	replica.awaitEnd()
}

func TestAPoolKeepsNothingBeyondItsSizeOrItsUpstreamsRemoval(t *testing.T) {
	t.Parallel()
	port := openPort(t)
	pools := newPools(t, Options{MaxIdle: 1})
	group := groupOf(pools, port.Addr().String())
	var expect [3]func(string)
	var conns [3]*peer
	for i := range conns {
		expect[i] = postLater(t, group)
		conns[i] = accept(t, port).answer("")
	}
	conns[0].send(ok)
	expect[0]("ok")
	conns[1].send(ok).awaitEnd()
	expect[1]("ok")
	groupOf(pools, "127.0.0.1:1")
	conns[0].awaitEnd()
	conns[2].send(ok).awaitEnd()
	expect[2]("ok")
	if used := pools.idle.used.Load(); used != 0 {
		t.Errorf("%d connections count as idle", used)
	}
}

func TestAPostThatMayHaveBeenReadGoesToNoOtherReplica(t *testing.T) {
	t.Parallel()
	for name, linger := range map[string]int{"closed": -1, "reset": 0} {
		t.Run(name, func(t *testing.T) {
			port := openPort(t)
			pools := newPools(t, Options{MaxIdle: 1})
			expect := postLater(t, groupOf(pools, port.Addr().String()))
			replica := accept(t, port).answer(ok)
			expect("ok")

			spare := openPort(t) // would leave the request waiting
			group := groupOf(pools, spare.Addr().String(), port.Addr().String())
			answer := make(chan string)
			go func() { answer <- post(group, time.Now()) }()
			must(t, replica.answer("").SetLinger(linger))
			must(t, replica.Close())
			if got := <-answer; got != "EOF" && got != "connection reset by peer" {
				t.Errorf("got %q", got)
			}
		})
	}
}
