package test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func (r *rig) expectLanes(fast, standard int) {
	r.Helper()
	r.expectMetrics(fmt.Sprint(`noren_lane_requests_total{lane="fast"} `, fast), fmt.Sprint(`noren_lane_requests_total{lane="standard"} `, standard))
}

func (r *rig) expectStatuses(from *bufio.Reader, want ...int) {
	r.Helper()
	for _, status := range want {
		equal(r, "the status", r.readReply(from).Status, status)
	}
}

// expectLast reads a 200 that says that it is the last, and then the end.
func (r *rig) expectLast(from *bufio.Reader) {
	r.Helper()
	response, err := http.ReadResponse(from, nil)
	r.must(err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	r.must(err)
	equal(r, "the status", response.StatusCode, 200)
	equal(r, "the response announces a close", response.Close, true)
	r.expectEnd(from)
}

func (r *rig) expectEnd(from io.Reader) {
	r.Helper()
	rest, err := io.ReadAll(from)
	r.must(err)
	equal(r, "what comes before the close", string(rest), "")
}

// dialTLS is dial for a gateway that [rig.secure] has prepared. It offers only HTTP/1.1.
func (r *rig) dialTLS(text string) (net.Conn, *bufio.Reader) {
	r.Helper()
	return r.dialTLSAs("http/1.1", text)
}

func (r *rig) dialTLSAs(protocol, text string) (net.Conn, *bufio.Reader) {
	r.Helper()
	config := &tls.Config{RootCAs: r.client.Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1", NextProtos: []string{protocol}}
	conn := tls.Client(connect(r, strings.TrimPrefix(r.door.URL(), "https://")), config)
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(conn, text)
	r.must(err)
	return conn, bufio.NewReader(conn)
}

func TestTheLaneHandsOffAtABareLineFeed(t *testing.T) {
	r := start(t, adminOnLoopback+roomy)
	conn, replies := r.dial(plainGet + plainPost)
	r.expectStatuses(replies, 200, 200)
	r.expectLanes(2, 0)
	fmt.Fprint(conn, "GET / HTTP/1.1\nHost: a\n\n") // a lane that waited for CRLF would run out of time
	r.expectStatuses(replies, 200)
	r.expectLanes(2, 1)
	equal(r, "what is left", r.send("/").Header.Get("X-RateLimit-Remaining"), "996")
}

func TestAConnectionThatLeftTheLaneStaysOpen(t *testing.T) {
	r := start(t, adminOnLoopback+roomy)
	upload := func(size int) string {
		return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", postHead, size, strings.Repeat("x", size))
	}
	conn, replies := r.dial("")
	for _, size := range []int{64 << 10, 64<<10 + 1, 64<<10 + 1} {
		fmt.Fprint(conn, upload(size))
		equal(r, "the body's size", len(decode[echo](r, r.readReply(replies).Body).Body), size)
	}
	fmt.Fprint(conn, postHead+"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n"+plainGet+plainGet)
	r.expectStatuses(replies, 200, 200, 200)
	r.expectLanes(1, 5)
}

func TestASlowBodyLeavesTheLaneAndArrivesWhole(t *testing.T) {
	r := start(t, adminOnLoopback+roomy)
	conn, replies := r.dial(strings.TrimSuffix(plainPost, "lo"))
	r.expectLanes(0, 1)
	fmt.Fprint(conn, "lo")
	equal(r, "the body", decode[echo](r, r.readReply(replies).Body).Body, "hello")
}

func TestTheLaneCanBeTurnedOff(t *testing.T) {
	r := start(t, adminOnLoopback+roomy+"fast_lane: false")
	_, replies := r.dial(plainGet + plainGet)
	r.expectStatuses(replies, 200, 200)
	r.expectLanes(0, 2)
}

func TestTheLaneSpeaksTLSOnBothSides(t *testing.T) {
	r := newRig(t).secure().start(withTLS + roomy)
	body := strings.Repeat("x", 50_000) // several records
	_, replies := r.dialTLS(plainGet + postHead + "Content-Length: 50000\r\n\r\n" + body + getHead + "\n")
	for _, want := range []echo{{Proto: "HTTP/1.1"}, {Proto: "HTTP/1.1", Body: body}, {Proto: "HTTP/1.1"}} {
		got := decode[echo](r, r.readReply(replies).Body)
		equal(r, "the upstream's view", echo{Proto: got.Proto, Body: got.Body}, want)
		r.expectHeaders(got.Header, "X-Forwarded-Proto: https")
	}
}

func TestTLSIsOpenToACallerThatOffersOnlyHTTP10(t *testing.T) {
	r := newRig(t).secure().start(withTLS + roomy)
	_, replies := r.dialTLSAs("http/1.0", "GET / HTTP/1.0\r\n\r\n")
	r.expectStatuses(replies, 200)
}

func TestPlainHTTPToTheLanesTLSPortIsToldSo(t *testing.T) {
	r := newRig(t).secure().start(withTLS + roomy)
	conn := connect(t, strings.TrimPrefix(r.door.URL(), "https://"))
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	fmt.Fprint(conn, plainGet)
	equal(r, "the body", r.readReply(bufio.NewReader(conn)).Body, "Client sent an HTTP request to an HTTPS server.\n")
}

func TestTheLaneNeverReadsARefusedBodyAsARequest(t *testing.T) {
	r := start(t, adminOnLoopback+"limits: [{name: shut, rate: 0/s, match: {path: /shut}}]")
	hidden := strings.Repeat("GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n", 1000)
	_, replies := r.dial(fmt.Sprintf("POST /shut HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%sGET /next HTTP/1.1\r\nHost: a\r\n\r\n", len(hidden), hidden))
	r.expectStatuses(replies, 429)
	equal(r, "the target", decode[echo](r, r.readReply(replies).Body).Target, "/next")
	r.expectLanes(2, 0)
}

func TestAHangUpInTheLaneCancelsTheUpstreamAndFreesTheSlot(t *testing.T) {
	const held = "GET /held HTTP/1.1\r\nHost: a\r\n\r\n"
	for name, test := range map[string]struct {
		before, behind string
		midway, secure bool
	}{
		"on a new connection":     {},
		"on a pooled connection":  {before: plainGet},
		"behind the next request": {before: plainGet, behind: "GET /he"},
		"within the response":     {before: plainGet, midway: true},
		"over TLS":                {before: plainGet, secure: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var arrived, cancelled sync.WaitGroup
			arrived.Add(1)
			cancelled.Add(1)
			r.handler = func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path != "/held" {
					return
				}
				if test.midway {
					_ = http.NewResponseController(w).Flush()
				}
				arrived.Done()
				<-req.Context().Done()
				cancelled.Done()
			}
			text, dial, requests := "limits: [{name: slots, concurrency: 1}]\n", r.dial, 2
			if test.secure {
				text, dial = text+withTLS, r.secure().dialTLS
			}
			r.start(text)
			conn, replies := dial(test.before + held + test.behind)
			if test.before != "" {
				r.expectStatuses(replies, 200)
				requests++
			}
			await(t, "the request", &arrived)
			r.expect("429", "/")
			r.must(conn.Close())
			await(t, "the upstream's request to end", &cancelled)
			r.logged(requests)
			r.expect("200", "/")
		})
	}
}

func TestAHangUpInTheLanesQueueFreesTheSlot(t *testing.T) {
	r := start(t, adminOnLoopback+"limits: [{name: slots, concurrency: 1}, {name: queue, rate: 1/h, queue: 1, match: {method: POST}}]")
	conn, replies := r.dial(plainPost + plainPost)
	r.expectStatuses(replies, 200)
	r.expectLanes(2, 0)
	r.expect("429", "/")
	r.must(conn.Close())
	equal(r, "the logged status", r.logged(3)[2].Status, 499)
	equal(r, "requests at the upstream", r.received.Load(), 1)
	r.expect("200", "/")
}

func TestAHangUpDuringAKeyLookupIsNeitherChargedNorForwarded(t *testing.T) {
	r := newRig(t)
	owners, held := r.newService(), make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	owners.answer.Store(new(func(string) string { <-held; return `{"client": "a"}` }))
	r.start("client_lookup: {url: " + owners.url + "}\nlimits: [{name: api, key: client, quota: 1/day}]")
	conn, _ := r.dial(postHead + asA + "\r\n\r\n")
	r.eventually("the lookup", func() bool { return owners.asked.Load() == 1 })
	r.must(conn.Close())
	r.logged(1)
	release()
	r.expect("200", "/", asA)
	equal(r, "requests at the upstream", r.received.Load(), 1)
	equal(r, "lookups, if the first was not waited out", owners.asked.Load(), 1)
}

func TestTheLaneKeepsWhatArrivesWhileARequestWaits(t *testing.T) {
	r := newRig(t)
	release := r.holdUpstream(echoHandler)
	conn, replies := r.start(roomy).dial("GET /first HTTP/1.1\r\nHost: a\r\n\r\n")
	r.eventually("the request", func() bool { return r.received.Load() == 1 })
	body := strings.Repeat("x", 30_000) // more than the buffer holds
	fmt.Fprint(conn, postHead+"Content-Length: 30000\r\n\r\n"+body)
	release()
	equal(r, "the first target", decode[echo](r, r.readReply(replies).Body).Target, "/first")
	equal(r, "the second body", decode[echo](r, r.readReply(replies).Body).Body, body)
	equal(r, "the first logged path", r.logged(2)[0].Path, "/first")
}

func TestNothingThatIsKeptPointsIntoTheLanesBuffer(t *testing.T) {
	r := start(t, adminOnLoopback+"limits: [{name: api, key: [host, path], rate: 1/h}]")
	conn, replies := r.dial("")
	for _, want := range []int{200, 429} {
		for _, name := range []string{"aaa", "bbb"} { // each overwrites the other
			fmt.Fprintf(conn, "GET /%s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", name)
			r.expectStatuses(replies, want)
		}
	}
	if state := r.askAdmin("/api/status", "").Body; !strings.Contains(state, `"aaa /aaa"`) || !strings.Contains(state, `"bbb /bbb"`) {
		t.Errorf("a key is missing from the busiest:\n%s", state)
	}
}

func TestStoppingClosesTheLanesIdleConnectionsAndLetsBusyOnesFinish(t *testing.T) {
	r := newRig(t)
	release := r.holdUpstream(echoHandler)
	defer release()
	r.start("usage_path: /usage\n" + roomy)
	_, silent := r.dial("")
	odd, oddReplies := r.dial("GET /usage HTTP/1.1\r\nHost: a\r\n\r\n" + getHead)
	_, idle := r.dial("GET /usage HTTP/1.1\r\nHost: a\r\n\r\n")
	r.expectStatuses(oddReplies, 200)
	r.expectStatuses(idle, 200)
	_, busy := r.dial(plainGet)
	_, handed := r.dial(getHead + "\n")
	r.eventually("the requests", func() bool { return r.received.Load() == 2 })

	var stopping sync.WaitGroup
	stopping.Go(r.stop)
	r.expectEnd(silent)
	r.expectEnd(idle)
	release()
	r.expectLast(busy)
	r.expectLast(handed)
	fmt.Fprint(odd, "\n") // net/http must still be there to take it
	r.expectLast(oddReplies)
	await(t, "the stop", &stopping)
	equal(r, "lines logged before the exit", strings.Count(r.access.String(), "\n"), 5)
}

func TestStoppingCutsOffTheLaneAfterTheTimeout(t *testing.T) {
	r := newRig(t)
	r.holdUpstream(echoHandler)
	r.start(adminOnLoopback + "shutdown_timeout: 50ms\nlimits: [{name: queue, rate: 1/h, queue: 1}]")
	_, forwarded := r.dial(plainGet)
	r.eventually("the request", func() bool { return r.received.Load() == 1 })
	_, queued := r.dial(plainGet)
	r.expectLanes(2, 0)
	r.stop()
	r.expectEnd(forwarded)
	r.expectEnd(queued)
	equal(r, "hang-ups logged before the exit", strings.Count(r.access.String(), `"status":499`), 2)
}

func TestHTTP2IsSentAwayWhileTheLaneDrains(t *testing.T) {
	r := newRig(t).secure()
	release := r.holdUpstream(echoHandler)
	defer release()
	r.start(withTLS + "usage_path: /usage\nshutdown_timeout: 1h\nlimits: [{name: api, quota: 9/day}]")
	_, busy := r.dialTLS(plainGet)
	var running sync.WaitGroup
	running.Go(func() { r.expect("200", "/") }) // keeps the connection of HTTP/2 from falling idle
	r.eventually("the requests", func() bool { return r.received.Load() == 2 })
	running.Go(r.stop)
	r.eventually("the caller to find the port closed", func() bool {
		response, err := r.client.Do(r.request("/usage", nil))
		return err != nil || response.Body.Close() != nil
	})
	release()
	r.expectLast(busy)
	await(t, "the stop", &running)
}
