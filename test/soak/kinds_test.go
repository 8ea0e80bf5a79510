//go:build unix

package soak

import (
	"io"
	"net/http"
	"strings"
	"time"
)

// A kind is one sort of request in the mixed traffic.
type kind struct {
	name    string
	arrives bool // at the upstream, if all goes as meant
	request request
}

var (
	passes     = []int{http.StatusOK}
	limited    = []int{http.StatusTooManyRequests}
	unknown    = []int{http.StatusUnauthorized}
	malformed  = []int{http.StatusBadRequest}
	badGateway = []int{http.StatusBadGateway}
	cutOff     = []int{noAnswer}
)

// smuggled would reach the upstream if a refused body were read as a request.
const smuggled = "GET /smuggled HTTP/1.1\r\nHost: soak.test\r\n\r\n"

var kinds = []kind{
	{"a plain GET", true, request{}},
	{"a plain POST", true, request{body: "some body"}},
	{"a chunked upload", true, request{body: strings.Repeat("c", 20_000), chunked: true}},
	{"a large upload", true, request{body: strings.Repeat("l", 300_000)}},
	{"a response with a cost", true, request{target: "costly", upstream: trickles}},
	{"a route that sets a key", true, request{target: "provider"}},
	{"a request in a queue", true, request{target: "queue"}},
	{"a usage report", false, request{target: "usage"}},

	{"a listed API key", true, request{target: "clients", header: []string{"X-API-Key: " + listedKey}}},
	{"an API key to look up", true, request{target: "clients", header: []string{"X-API-Key: " + lookedUpKey}}},
	{"an unknown API key", false, request{target: "clients", header: []string{"X-API-Key: " + planted("unknown")}, due: unknown}},
	{"two API keys", false, request{header: []string{"X-API-Key: " + listedKey, "X-API-Key: " + lookedUpKey}, due: malformed}},
	{"a valid token", true, request{target: "users", header: []string{"Authorization: Bearer " + validToken}}},
	{"an expired token", false, request{target: "users", header: []string{"Authorization: Bearer " + expiredToken}, due: unknown}},
	{"a forged token", false, request{target: "users", header: []string{"Authorization: Bearer " + forgedToken}, due: unknown}},
	{"a refused cookie", false, request{target: "closed?token=" + planted("query"), header: []string{"Cookie: session=" + planted("cookie")}, due: limited}},
	{"a refused body", false, request{target: "closed", body: smuggled, due: limited}},
	{"a refused chunked body", false, request{target: "closed", body: smuggled, chunked: true, due: limited}},

	{"large headers", true, request{header: []string{cookieOf(40_000)}}},
	{"oversized headers", false, request{header: []string{cookieOf(100_000)}, due: []int{http.StatusRequestHeaderFieldsTooLarge}}},
	{"a malformed header", false, request{header: []string{"Cookie " + planted("malformed")}, due: malformed}},

	{"a slow head", true, request{deliver: slowHead}},
	{"a slow body", true, request{body: "some body", deliver: slowBody}},
	{"a slow reader", true, request{upstream: gushes, receive: readLate}},
	{"a hang-up in the head", false, request{deliver: leaveInHead, due: cutOff}},
	{"a hang-up in the body", true, request{body: strings.Repeat("b", 100_000), chunked: true, deliver: leaveInBody, due: cutOff}},
	{"a hang-up in a queue", false, request{target: "queue", deliver: leaveSoon, due: cutOff}},
	{"a reset before the response", true, request{target: "impatient", upstream: stalls, deliver: resetOnArrival, due: cutOff}},
	{"a hang-up in the response", true, request{upstream: holds, receive: readNothing, due: cutOff}},
	{"a hang-up before the cost", true, request{target: "costly", upstream: trickles, receive: readNothing, due: cutOff}},

	{"a slow upstream", true, request{upstream: dawdles}},
	{"an upstream that times out", true, request{target: "impatient", upstream: stalls, due: []int{http.StatusGatewayTimeout}}},
	{"an upstream that vanishes", true, request{upstream: vanishes, body: "not to be sent again", due: badGateway}},
	{"an upstream that breaks off", true, request{upstream: breaksOff, due: cutOff}},
	{"a garbled response", true, request{upstream: garbles, body: "not to be sent again", due: badGateway}},
	{"oversized response headers", true, request{upstream: overreaches, due: badGateway}},

	{"a large upload over HTTP/2", true, request{protocol: overHTTP2, body: strings.Repeat("l", 300_000)}},
	{"a slow reader over HTTP/2", true, request{protocol: overHTTP2, upstream: gushes, receive: readLate}},
	{"a refused body over HTTP/2", false, request{protocol: overHTTP2, target: "closed", body: smuggled, due: limited}},
	{"a hang-up over HTTP/2", true, request{protocol: overHTTP2, upstream: holds, receive: readNothing, due: cutOff}},
	{"a break over HTTP/2", true, request{protocol: overHTTP2, upstream: breaksOff, due: cutOff}},
	{"a gRPC stream", true, request{protocol: overGRPC}},
	{"a cancelled gRPC stream", true, request{protocol: overGRPC, upstream: holds, due: cutOff}},
}

func cookieOf(bytes int) string {
	part := planted("large")
	return "Cookie: session=" + strings.Repeat(part, bytes/len(part))
}

// inTwo writes text with a pause in it. A failure shows when the response is read.
func inTwo(conn *connection, text string, at int, pause time.Duration) error {
	_ = conn.write(text[:at])
	time.Sleep(pause)
	_ = conn.write(text[at:])
	return nil
}

func slowHead(conn *connection, _ *call, head, body string) error {
	return inTwo(conn, head+body, len(head)/2, 200*time.Millisecond)
}

// slowBody takes longer than the fast lane waits for one.
func slowBody(conn *connection, _ *call, head, body string) error {
	return inTwo(conn, head+body, len(head)+len(body)/2, 600*time.Millisecond)
}

func leaveInHead(conn *connection, _ *call, head, _ string) error {
	_ = conn.write(head[:len(head)-4])
	return errHungUp
}

func leaveInBody(conn *connection, c *call, head, body string) error {
	_ = conn.write(head + body[:len(body)/2])
	within(time.Second, c.arrived)
	return errHungUp
}

func leaveSoon(conn *connection, _ *call, head, body string) error {
	_ = conn.write(head + body)
	time.Sleep(30 * time.Millisecond)
	return errHungUp
}

func resetOnArrival(conn *connection, c *call, head, body string) error {
	_ = conn.write(head + body)
	within(time.Second, c.arrived)
	_ = conn.tcp.SetLinger(0)
	_ = conn.tcp.Close() // before TLS can say goodbye
	return errHungUp
}

func readLate(body io.Reader) ([]byte, error) {
	time.Sleep(200 * time.Millisecond)
	return io.ReadAll(body)
}

func readNothing(io.Reader) ([]byte, error) { return nil, errHungUp }
