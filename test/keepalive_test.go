package test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// closingUpstream answers each request with head and a body. It returns its URL, and
// a channel that tells how long each connection had been idle when the gateway closed it.
func (r *rig) closingUpstream(head string) (url string, idleTimes <-chan time.Duration) {
	closed := make(chan time.Duration, 8)
	address := serveBare(r, func(conn net.Conn) {
		requests := bufio.NewReader(conn)
		for {
			idleSince := time.Now()
			req, err := http.ReadRequest(requests)
			if err != nil {
				closed <- time.Since(idleSince)
				return
			}
			_, _ = io.Copy(io.Discard, req.Body)
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n"+head)
		}
	})
	return "http://" + address, closed
}

func TestAnIdleConnectionIsClosedBeforeTheUpstreamWouldCloseIt(t *testing.T) {
	t.Parallel()
	const sized, chunked = "Content-Length: 0\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
	for name, c := range map[string]struct {
		head   string
		within time.Duration
	}{
		"unannounced, as by Gunicorn": {sized, 2 * time.Second},
		"announced":                   {"Keep-Alive: max=9, timeout=1\r\n" + sized, time.Second},
		"announced in chunks":         {"Keep-Alive: timeout=1\r\n" + chunked, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			url, idleTimes := r.closingUpstream(c.head)
			r.write("noren.yaml", "listen: 127.0.0.1:0\nupstream: "+url+"\n"+roomy)
			r.run()
			for range 2 {
				equal(r, "the status", r.do(r.request("POST /", strings.NewReader("a"))).Status, http.StatusOK)
			}
			select {
			case idle := <-idleTimes:
				if idle >= c.within {
					t.Errorf("the connection was idle for %v, want less than %v", idle, c.within)
				}
			case <-time.After(patience):
				t.Error("the connection stays open")
			}
		})
	}
}
