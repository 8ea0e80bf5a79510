package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

const byEmail = `{name: account, key: "body:email", rate: 1000/h}`

// loginOfSize returns JSON of exactly that many bytes.
func loginOfSize(size int) string {
	const start, end = `{ "padding": "`, "\",\r\n\"email\": \"\\u0041nn\" }\n"
	return start + strings.Repeat("0123456", size/7+1)[:size-len(start)-len(end)] + end
}

// mirrorBodies makes the upstream answer with the bytes that it has received.
func (r *rig) mirrorBodies() *rig {
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		received, err := io.ReadAll(req.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(received)
	}
	return r
}

func (r *rig) expectMirrored(postings ...posting) {
	r.Helper()
	for _, p := range postings {
		if got := r.expectPosted("200", p).Body; got != p.body {
			r.Errorf("%.40q %q: %d bytes were sent, and %d others arrived", p.body, p.headers, len(p.body), len(got))
		}
	}
}

// announce sends the head of a request, and waits to be asked for its body.
func (r *rig) announce(path string, length int) (net.Conn, *bufio.Reader) {
	return r.dial(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", path, length))
}

func bodiesOfEachFraming() []posting {
	postings := []posting{compressedAs("gzip", loginOfSize(1000), jsonType), multipartOf(`name="email"`, "\x00\xff")}
	for _, size := range []int{100, 64 << 10, 300_000} {
		postings = append(postings, postingOf(loginOfSize(size), jsonType), postingOf(loginOfSize(size), jsonType, inChunks))
	}
	return postings
}

func TestABodyThatWasReadArrivesByteForByte(t *testing.T) {
	r := newRig(t).mirrorBodies().start("max_body: 300000B\nlimits: [" + byEmail + "]")
	r.expectMirrored(bodiesOfEachFraming()...)

	conn, replies := r.announce("/", len(annsLogin))
	equal(r, "the first reply", r.readReply(replies).Status, http.StatusContinue)
	fmt.Fprint(conn, annsLogin)
	equal(r, "what arrived", r.readReply(replies).Body, annsLogin)
}

func TestABodyThatWasReadArrivesOverHTTP2(t *testing.T) {
	r := newRig(t).secure().mirrorBodies().start(withTLS + "max_body: 300000B\nlimits: [" + byEmail + "]")
	r.expectMirrored(bodiesOfEachFraming()...)
	r.expectPosted("413", postingOf(loginOfSize(300_001), jsonType, inChunks))
	r.expectPosted("400", postingOf("email=a&email=b", formType))
}

func TestABodyThatWasReadKeepsItsTrailers(t *testing.T) {
	r := start(t, "limits: ["+byEmail+"]")
	_, replies := r.dial("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n" +
		"3\r\nema\r\n4\r\nil=a\r\n0\r\nX-Sum: 7\r\n\r\n")
	got := decode[echo](r, r.readReply(replies).Body)
	equal(r, "the body and its trailer", []string{got.Body, got.Trailer.Get("X-Sum")}, []string{"email=a", "7"})
}

func TestABodyThatWasReadArrivesAfterItsTurnInAQueue(t *testing.T) {
	r := newRig(t).mirrorBodies().start(`limits: [{name: account, key: "body:email", rate: 100/s, queue: 9}]`)
	r.expectMirrored(bodiesOfEachFraming()...)
	equal(r, "the results", r.results(8), map[string]int{"PASSED": 2, "DELAYED": 6})
}

func TestABodyIsReadOnlyForALimitThatNeedsIt(t *testing.T) {
	r := newRig(t).mirrorBodies().start(`max_body: 100B
limits:
  - {name: account, key: "body:email", rate: 9/h, match: {path: /login}, except: {header: {X-Trusted: "yes"}}}
  - {name: search, rate: 9/h, match: {path: /graphql, body: {operationName: Search}}}
  - {name: decided, rate: 9/h, match: [{path: /either}, {path: /either, body: {a: b}}]}`)
	large := postingOf(loginOfSize(101), jsonType)
	r.expectPosted("413", large)
	r.expectPosted("413", large.to("/graphql"))
	r.expectMirrored(large.to("/upload"), large.to("/either"), postingOf(large.body, "X-Trusted: yes"))
	r.expectMirrored(postingOf("{", jsonType, "Content-Encoding: br").to("/upload"))
}

func TestABodyIsNotReadWhenItsAddressHasNoRoom(t *testing.T) {
	r := start(t, "limits: [{name: address, rate: 1/h}, "+byEmail+"]")
	r.expectPosted("200", postingOf(annsLogin, jsonType))
	_, replies := r.announce("/", 1_000_000)
	equal(r, "the first reply", r.readReply(replies).Status, http.StatusTooManyRequests)
}

type badBody struct {
	status string
	posting
}

// badBodies are those that cannot be read under a max_body of 10KB.
func badBodies() []badBody {
	gzipped := compressedAs("gzip", annsLogin, jsonType)
	return []badBody{
		{"413", postingOf(loginOfSize(10_001), jsonType)},
		{"413", postingOf(loginOfSize(70_000), jsonType)},
		{"413", postingOf(loginOfSize(30_000), jsonType, inChunks)},
		{"413", compressedAs("gzip", loginOfSize(200_000), jsonType)},
		{"415", postingOf(annsLogin, jsonType, "Content-Encoding: br")},
		{"400", postingOf(gzipped.body[:20], gzipped.headers...)},
		{"400", postingOf(gzipped.body+gzipped.body, gzipped.headers...)},
		{"400", postingOf(annsLogin[:30], jsonType)},
		{"400", postingOf(strings.Repeat("[", 9000))},
		{"400", postingOf(strings.Repeat(`{"a":`, 1900), jsonType)},
		{"400", postingOf("email=a&email=b", formType)},
	}
}

func TestABadBodyIsRefusedAndCountsAgainstItsAddress(t *testing.T) {
	r := start(t, proxied+"max_body: 10KB\nlimits: [{name: address, rate: 1/h}, {name: all, key: global, quota: 1/day}, "+byEmail+"]")
	for i, bad := range badBodies() {
		address := from(fmt.Sprint("203.0.113.", i))
		r.expectPosted(bad.status, bad.posting, address)
		r.expect("429", "/", address)
	}
	equal(r, "requests that reached the API", r.received.Load(), 0)
	r.expectPosted("200", postingOf(loginOfSize(10_000), jsonType))
}

func TestABodyThatIsCutOffOrOnlyAnnouncedCountsAgainstItsAddress(t *testing.T) {
	r := start(t, "limits: [{name: address, rate: 3/h}, "+byEmail+"]")
	_, replies := r.announce("/", 32<<20+1)
	equal(r, "too large", r.readReply(replies).Status, http.StatusRequestEntityTooLarge)

	_, replies = r.dial("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n7\r\nemail=a\r\nnonsense\r\n")
	equal(r, "a malformed chunk", r.readReply(replies).Status, http.StatusBadRequest)

	conn, replies := r.dial("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\nemail=a")
	r.must(conn.(*net.TCPConn).CloseWrite())
	equal(r, "cut off", r.readReply(replies).Status, http.StatusBadRequest)

	r.expect("429", "/")
	equal(r, "requests that reached the API", r.received.Load(), 0)
}

func TestADryRunForwardsEveryBodyWhole(t *testing.T) {
	for name, text := range map[string]string{
		"of a limit": `limits: [{name: account, key: "body:email", rate: 0/h, dry_run: true}]`,
		"of all":     "dry_run: true\n" + `limits: [{name: address, rate: 1/h}, {name: account, key: "body:email", rate: 0/h}]`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).mirrorBodies().start("max_body: 10KB\n" + text)
			r.expectMirrored(postingOf(annsLogin, jsonType))
			for _, bad := range badBodies() {
				r.expectMirrored(bad.posting)
			}
			n := 1 + len(badBodies())
			equal(r, "the results", r.results(n), map[string]int{"REJECTED_DRY_RUN": n})
		})
	}
}

func TestTheMemoryOfBodiesIsAllGivenBack(t *testing.T) {
	r := newRig(t).mirrorBodies().start(adminOnLoopback + "max_body: 10MB\nlimits: [" + byEmail + "]")
	used := func() float64 { return r.metricValue("noren_budget_used_bytes") }
	var callers []net.Conn
	for range 8 {
		conn, _ := r.dial("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 10000000\r\n\r\n" + strings.Repeat("x", 300_000))
		callers = append(callers, conn)
	}
	r.eventually("the bodies to be held", func() bool { return used() > 8*300_000 })
	equal(r, "far less is held than was announced", used() < 16_000_000, true)
	for _, conn := range callers {
		r.must(conn.Close())
	}

	r.expectMirrored(bodiesOfEachFraming()...)
	r.expectPosted("400", compressedAs("gzip", "email=a&email=b", formType))
	r.eventually("the memory to be given back", func() bool {
		r.client.CloseIdleConnections()
		return used() == 0
	})
}
