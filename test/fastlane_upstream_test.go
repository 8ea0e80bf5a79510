package test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// A wire is the upstream's end of a connection, for a test to work by hand.
type wire struct {
	net.Conn
	tcp      *corked
	requests *bufio.Reader
}

// A corked connection holds what is written until it reads, closes or is flushed,
// so that several TLS records arrive at once.
type corked struct {
	net.Conn
	held []byte
}

func (c *corked) Write(p []byte) (int, error) {
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *corked) flush() {
	_, _ = c.Conn.Write(c.held)
	c.held = nil
}

func (c *corked) Read(p []byte) (int, error) {
	c.flush()
	return c.Conn.Read(p)
}

func (c *corked) Close() error {
	c.flush()
	return c.Conn.Close()
}

// SetWriteDeadline ignores the one that TLS sets behind its last record.
func (c *corked) SetWriteDeadline(time.Time) error { return nil }

// A bareRig is a gateway, one caller of it, and an upstream without a server.
type bareRig struct {
	*rig
	port    *net.TCPListener
	tls     *tls.Config // of the upstream; nil for TCP
	caller  net.Conn
	replies *bufio.Reader
}

// overEachTransport runs a test once for each way to reach an upstream.
func overEachTransport(t *testing.T, test func(*bareRig)) {
	for name, version := range map[string]uint16{"TCP": 0, "TLS 1.2": tls.VersionTLS12, "TLS 1.3": tls.VersionTLS13} {
		t.Run(name, func(t *testing.T) {
			r := &bareRig{rig: newRig(t), port: openPort(t)}
			r.must(r.port.SetDeadline(time.Now().Add(patience)))
			text, scheme := adminOnLoopback+roomy, "http://"
			if version != 0 {
				r.secure()
				text, scheme = text+"upstream_ca: cert.pem", "https://"
				r.tls = &tls.Config{Certificates: r.upstream.TLS.Certificates, MaxVersion: version}
			}
			r.upstream.URL = scheme + r.port.Addr().String()
			r.caller, r.replies = r.start(text).dial("")
			test(r)
			r.expectMetrics(`noren_lane_requests_total{lane="standard"} 0`)
		})
	}
}

func (r *bareRig) ask(request string) { fmt.Fprint(r.caller, request) }

func (r *bareRig) accept() *wire {
	r.Helper()
	conn, err := r.port.Accept()
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	w := &wire{tcp: &corked{Conn: conn}}
	w.Conn = w.tcp
	if r.tls != nil {
		w.Conn = tls.Server(w.tcp, r.tls)
	}
	w.requests = bufio.NewReader(w)
	return w
}

// receive expects a request, such as "POST hello" or "GET".
func (r *bareRig) receive(w *wire, want string) *wire {
	r.Helper()
	req, err := http.ReadRequest(w.requests)
	r.must(err)
	body, err := io.ReadAll(req.Body)
	r.must(err)
	equal(r.rig, "the request", strings.TrimSpace(req.Method+" "+string(body)), want)
	return w
}

// answer sends the pieces at once, and expects the caller to get the first.
func (r *bareRig) answer(w *wire, pieces ...string) *wire {
	r.Helper()
	for _, piece := range pieces {
		fmt.Fprint(w, piece)
	}
	w.tcp.flush()
	_, body, _ := strings.Cut(pieces[0], "\r\n\r\n")
	equal(r.rig, "the body", r.readReply(r.replies).Body, body)
	return w
}

// pooled returns a connection that has carried a request.
func (r *bareRig) pooled() *wire {
	r.Helper()
	r.ask(plainGet)
	return r.answer(r.receive(r.accept(), "GET"), plainOK)
}

// expectPostOnANewConnection also shows that no earlier request was sent again.
func (r *bareRig) expectPostOnANewConnection() {
	r.Helper()
	r.ask(postHead + "Content-Length: 4\r\n\r\nnext")
	r.answer(r.receive(r.accept(), "POST next"), plainOK)
}

func TestTheLaneReusesAnUpstreamsConnection(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		w := r.pooled()
		for _, response := range []string{"HTTP/1.1 204 No Content\r\n\r\n", "HTTP/1.1 200 OK\nContent-Length: 0\n\n", plainOK} {
			r.ask(plainPost)
			r.answer(r.receive(w, "POST hello"), response)
		}
	})
}

func TestTheLaneDeliversAPostPastAConnectionThatClosedWhileIdle(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		r.must(r.pooled().Close())
		r.expectPostOnANewConnection()
	})
}

func TestTheLaneDeliversAPostPastAConnectionThatClosedWithItsResponse(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		r.ask(plainGet)
		w := r.receive(r.accept(), "GET")
		fmt.Fprint(w, plainOK)
		r.must(w.Close())
		r.expectStatuses(r.replies, 200)
		r.expectPostOnANewConnection()
	})
}

func TestTheLaneResendsAGetOnce(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		w := r.pooled()
		r.ask(plainGet)
		r.must(r.receive(w, "GET").Close())
		w = r.answer(r.receive(r.accept(), "GET"), plainOK)

		r.ask(plainGet)
		r.must(r.receive(w, "GET").Close())
		r.must(r.receive(r.accept(), "GET").Close())
		r.expectStatuses(r.replies, 502)
		r.expectPostOnANewConnection()
	})
}

func TestTheLaneResendsNothingThatMayHaveHadAnEffect(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		for _, test := range []struct{ request, received, response string }{
			{plainPost, "POST hello", ""},
			{postHead + "\r\n", "POST", ""},
			{getHead + "Content-Length: 5\r\n\r\nhello", "GET hello", ""},
			{plainGet, "GET", "HTTP/1.1 2"},
		} {
			w := r.pooled()
			r.ask(test.request)
			fmt.Fprint(r.receive(w, test.received), test.response)
			r.must(w.Close())
			r.expectStatuses(r.replies, 502)
		}
		r.expectPostOnANewConnection()
	})
}

const unasked = okHead + "Content-Length: 6\r\n\r\nstolen"

func TestTheLaneDiscardsAConnectionWithBytesLeftOver(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		long := okHead + "Content-Length: 30000\r\n\r\n" + strings.Repeat("x", 30_000) // is read past the buffer
		for _, pieces := range [][]string{{plainOK, unasked}, {plainOK, "\n"}, {long, unasked}} {
			r.ask(plainPost)
			r.answer(r.receive(r.accept(), "POST hello"), pieces...)
		}
		r.expectPostOnANewConnection()
	})
}

func TestTheLaneDiscardsAConnectionThatSpokeWhileIdle(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		w := r.pooled()
		fmt.Fprint(w, unasked)
		w.tcp.flush()
		r.expectPostOnANewConnection()
	})
}

func TestTheLanePassesOnAnEarlyAnswerToAnUpload(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		r.ask(postHead + "Content-Length: 65536\r\n\r\n" + strings.Repeat("x", 64<<10))
		w := r.accept()
		_, err := http.ReadRequest(w.requests)
		r.must(err)
		fmt.Fprint(w, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
		r.must(w.Close()) // with the body unread, this is a reset
		r.expectStatuses(r.replies, 413)
		r.expectPostOnANewConnection()
	})
}

func TestTheLaneDoesNotPassALateResponseToTheNextRequest(t *testing.T) {
	overEachTransport(t, func(r *bareRig) {
		w, text := r.pooled(), adminOnLoopback+roomy
		if r.tls != nil {
			text += "upstream_ca: cert.pem\n"
		}
		r.reload(text + "upstream_timeout: 50ms")
		r.ask(plainGet)
		r.expectStatuses(r.replies, 504)
		r.receive(w, "GET")
		r.expectEnd(w.requests)
		r.reload(text)
		r.expectPostOnANewConnection()
	})
}
