package test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A replica is an upstream beside the rig's own.
type replica struct {
	*httptest.Server
	received, open atomic.Int64
}

func (r *rig) startReplica(handler http.HandlerFunc) *replica {
	started := new(replica)
	started.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		started.received.Add(1)
		w.Header().Set("Keep-Alive", "timeout=600")
		handler(w, req)
	}))
	started.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		change := map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}
		started.open.Add(change[state])
	}
	started.Start()
	r.Cleanup(started.Close)
	return started
}

func besideTheUpstream(other *replica) string { return "upstream: [$UPSTREAM, " + other.URL + "]\n" }

func TestARequestGoesToTheReplicaWithTheFewestInFlight(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	slow := r.startReplica(func(http.ResponseWriter, *http.Request) { <-release })
	r.start(besideTheUpstream(slow) + roomy)
	defer close(release)

	for sent := int64(1); slow.received.Load() == 0; sent++ {
		_, replies := r.dial(plainGet)
		r.eventually("the request", func() bool { return slow.received.Load()+r.received.Load() == sent })
		if slow.received.Load() == 0 {
			r.readReply(replies)
			r.logged(int(sent))
		}
	}
	for range 10 {
		done := len(r.logged(0))
		r.expect("200", "/")
		r.logged(done + 1)
	}
	equal(r, "requests at the busy replica", slow.received.Load(), 1)
}

func TestAReplicaThatKeepsFailingRests(t *testing.T) {
	r := newRig(t)
	broken := r.startReplica(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	r.start(besideTheUpstream(broken) + roomy)
	for broken.received.Load() < 5 {
		r.send("POST /")
	}
	r.says(1, "it keeps answering with status 500")
	r.expect("200", "POST /")
}

func TestAReloadClosesTheConnectionsToARemovedReplica(t *testing.T) {
	r := newRig(t)
	removed := r.startReplica(echoHandler)
	r.start(besideTheUpstream(removed) + roomy)
	for removed.open.Load() == 0 {
		r.expect("200", "/")
	}
	r.reload(roomy)
	r.eventually("the close", func() bool { return removed.open.Load() == 0 })
	r.expect("200", "/")
}

func TestARouteHasItsOwnTimeout(t *testing.T) {
	r := newRig(t)
	r.realTime = true
	r.handler = func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }
	r.start("upstream_timeout: 1h\nroutes: [{name: quick, match: {path: /quick}, upstream_timeout: 20ms}]\n" + roomy)
	r.expect("504", "/quick")
	r.says(1, "did not answer within 20ms")
}

func TestChunkedAndLargeBodiesKeepTheCallersConnection(t *testing.T) {
	r := start(t, roomy)
	conn, replies := r.dial("")
	large := strings.Repeat("x", 1<<20)
	for _, request := range []string{
		postHead + "Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
		fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", postHead, len(large), large),
		plainGet,
	} {
		_, err := io.WriteString(conn, request)
		r.must(err)
		equal(r, "the status", r.readReply(replies).Status, http.StatusOK)
	}
}

func TestAMethodThatOnlyHTTP2CanCarryIsNotForwarded(t *testing.T) {
	r := newRig(t).secure().start(withTLS + roomy)
	config := r.client.Transport.(*http.Transport).TLSClientConfig.Clone()
	config.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{Config: config}).DialContext(r.Context(), "tcp", strings.TrimPrefix(r.door.URL(), "https://"))
	r.must(err)
	defer conn.Close()
	_, err = io.WriteString(conn, http2.ClientPreface)
	r.must(err)

	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":method": "GET /other", ":scheme": "https", ":authority": "a", ":path": "/"} {
		r.must(encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	framer := http2.NewFramer(conn, conn)
	r.must(framer.WriteSettings())
	r.must(framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))

	equal(r, "the status", r.logged(1)[0].Status, http.StatusBadRequest)
	equal(r, "requests that reached the upstream", r.received.Load(), 0)
}
