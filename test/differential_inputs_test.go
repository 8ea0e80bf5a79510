package test

import (
	"cmp"
	"fmt"
	"strings"
)

// A scenario is one connection, and all that decides what becomes of it.
type scenario struct {
	proxied   bool     // the caller is a trusted proxy
	pipelined bool     // it does not wait for answers
	requests  string   // what it sends
	responses []string // what the upstream answers, in turn
	cuts      []int    // the lengths of the pieces that each message is written in
}

// A recipe is a run of choices. Once it is used up, each is the first.
type recipe []byte

func (r *recipe) choose(among int) int {
	if len(*r) == 0 {
		return 0
	}
	choice := int((*r)[0]) % among
	*r = (*r)[1:]
	return choice
}

func (r *recipe) pick(from []string) string { return from[r.choose(len(from))] }

// scenario makes up requests that are mostly plain, since random bytes would
// seldom stay in the lane. The fuzzer's own request follows them, and its own
// response is the first.
func (r *recipe) scenario(request, response string) scenario {
	s := scenario{proxied: r.choose(2) == 1, pipelined: r.choose(2) == 1, responses: []string{cmp.Or(response, r.pick(upstreamResponses))}}
	for range r.choose(5) {
		s.cuts = append(s.cuts, 1+r.choose(64))
	}
	for range r.choose(6) {
		s.requests += r.request()
		s.responses = append(s.responses, r.pick(upstreamResponses))
	}
	s.requests = inflate(s.requests + request)
	for i, text := range s.responses {
		s.responses[i] = inflate(text)
	}
	return s
}

func (r *recipe) request() string {
	if r.choose(12) == 11 {
		return r.pick(oddRequests)
	}
	head := r.pick(plainMethods) + " " + r.pick(plainTargets) + " HTTP/1.1\r\nHost: " + r.pick(plainHosts) + "\r\n"
	for range r.choose(5) {
		head += r.pick(plainFields) + "\r\n"
	}
	if body := inflate(r.pick(plainBodies)); body != "" {
		return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
	}
	return head + "\r\n"
}

// inflate lets a short input reach the bounds of buffers.
func inflate(text string) string {
	return strings.Replace(text, "<10000>", strings.Repeat("0123456789", 1000), 8)
}

const (
	getHead  = "GET / HTTP/1.1\r\nHost: a\r\n"
	postHead = "POST / HTTP/1.1\r\nHost: a\r\n"
	plainGet = getHead + "\r\n"

	plainPost   = postHead + "Content-Length: 5\r\n\r\nhello"
	okHead      = "HTTP/1.1 200 OK\r\n"
	plainOK     = okHead + "Content-Length: 2\r\n\r\nok"
	chunkedHead = okHead + "Transfer-Encoding: chunked\r\n"
)

var (
	plainMethods = []string{"GET", "GET", "GET", "POST", "POST", "HEAD", "OPTIONS", "PUT", "DELETE", "PATCH", "TRACE", "get", "M-SEARCH"}
	plainHosts   = []string{"a", "API.test:8080", "api.test.", "[::1]:80", "a_b"}
	plainBodies  = []string{"", "", "", "", "hello", "\r\n", plainGet, "<10000>"}
	plainTargets = []string{
		"/", "/", "/a?b=c", "/a?", "/a?b=%zz;c&&d=+", "/a%2Fb/%7e/./c/", "//a//b", "//a|b", "/a|b/{c}\"", "/..", "/%00", "/*", "/?a://b",
		"/usage", "/tight", "/tight", "/login", "/points", "/tokens", "/keyed?k=1", "/keyed?k=1&k=2", "/api/x?y", "/api", "/api/%2e%2e/x",
	}
	plainFields = []string{
		asA, asB, "x-api-key:key-a", "X-API-KEY: \t unknown \t", "X_API_Key: key-b", "Authorization: Bearer x", "Cookie: id=1; b=2", "cookie: id=2",
		from("192.0.2.1"), from("2001:db8::1, 10.0.0.1"), from("junk"), from(""), "X_Forwarded_For: 192.0.2.9", "Forwarded: for=192.0.2.2",
		"X-Forwarded-Proto: https", "X-Forwarded-Host: front.test", "X-Real-IP: 192.0.2.3", "X-Noren-Client: admin", "x_noren_plan: gold",
		"Origin: https://a.test", "Origin: https://a.test\r\nAccess-Control-Request-Method: PUT",
		"Connection: keep-alive", "connection: Keep-Alive", "Connection: CLOSE", "Keep-Alive: timeout=5", "Proxy-Connection: close", "Proxy-Authorization: x",
		"User-Agent: curl", "User-Agent:", "Accept-Encoding: br, gzip", "Accept-Encoding:", "Pragma: no-cache", "Range: bytes=0-1", "Idempotency-Key: 1",
		"X-Empty:", "X-Twice: 2\r\nx-twice: 1", "X-Bytes: \xff\x80\ta", "X_Under: 1", "!#$%&'*+-.^_`|~: 1", "Content_Length: 3", "Transfer_Encoding: chunked",
		"X-Long: <10000>", "Content-Type: text/plain",
	}

	oddRequests = []string{
		"GET / HTTP/1.1\nHost: a\n\n",
		getHead + "\n",
		getHead + "X-A: 1\nX-API-Key: key-a\r\n\r\n",
		getHead + "X-A: 1\rX-API-Key: key-a\r\n\r\n",
		getHead + "X-A: 1\r\n X-API-Key: key-a\r\n\r\n",
		getHead + "X-A: 1\r\n\t\r\n\r\n",
		getHead + "x-a : 1\r\n\r\n",
		getHead + ": 1\r\n\r\n",
		getHead + "no colon\r\n\r\n",
		getHead + "X-A: \x00\r\n\r\n",
		getHead + "X-A: \x7f\r\n\r\n",
		getHead + "Host: b\r\n\r\n",
		getHead + "User-Agent: a\r\nUser-Agent: b\r\n\r\n",
		getHead + "x-request-id: a-1\r\nX_Request_Id: b\r\n" + inSomeTrace + "\r\n\r\n",
		getHead + "X-Request-Id: a\r\nX-Request-Id: b\r\n\r\n",
		getHead + "Connection: X-API-Key\r\n" + asA + "\r\n\r\n",
		getHead + "Connection: keep-alive, close\r\n\r\n",
		getHead + "Connection: keep-alive\r\nConnection: close\r\n\r\n",
		getHead + "Connection: clo\u017fe\r\n\r\n",
		getHead + "Connection:\r\n\r\n",
		getHead + "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
		getHead + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		getHead + "TE: trailers\r\n\r\n",
		getHead + "Trailer: X-A\r\n\r\n",
		getHead + "Expect: more\r\n\r\n",
		getHead + "Content-Length: 0\r\n\r\n",
		getHead + "X-Long: <10000><10000>\r\n\r\n",
		getHead + "X-Long: " + strings.Repeat("<10000>", 6) + strings.Repeat("x", 6000) + "\r\n\r\n",
		getHead + "X-Long: " + strings.Repeat("<10000>", 8) + "\r\n\r\n",
		getHead,
		"\r\n" + plainGet,
		plainGet + "\r\n",
		plainPost + "\r\n",
		plainPost + "\n\r\n\r",
		plainPost + "\r\n\r\n\r\n",
		postHead + "\r\n",
		postHead + "Content-Length: 005\r\n\r\nhello",
		postHead + "Content-Length: +5\r\n\r\nhello",
		postHead + "Content-Length: -0\r\n\r\n",
		postHead + "Content-Length: 0x5\r\n\r\nhello",
		postHead + "Content-Length: 5, 5\r\n\r\nhello",
		postHead + "Content-Length:\r\n\r\n",
		postHead + "Content-Length: 18446744073709551621\r\n\r\nhello",
		postHead + "Content-Length: 5\r\ncontent-length: 5\r\n\r\nhello",
		postHead + "Content-Length: 5\r\nContent-Length: 0\r\n\r\nhello",
		postHead + "Content-Length : 5\r\n\r\nhello",
		postHead + "Content-Length: 5\r\nExpect: 100-continue\r\n\r\nhello",
		postHead + "Content-Length: 60000\r\n\r\n" + strings.Repeat("<10000>", 6),
		postHead + "Content-Length: 70000\r\n\r\n" + strings.Repeat("<10000>", 7),
		postHead + "transfer-encoding: chunked\r\n\r\n5;a=b\r\nhello\r\n0\r\n\r\n",
		postHead + "Transfer-Encoding: chunked\r\nTrailer: X-A\r\n\r\n0\r\nX-A: 1\r\n\r\n",
		postHead + "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
		postHead + "Transfer-Encoding: chunked\r\n\r\nnot hex\r\n",
		postHead + "Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\nhello",
		"GET / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\r\nHost:\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: [fe80::1%25x]\r\n\r\n",
		"GET / HTTP/1.1\r\n Host: a\r\n\r\n",
		"GET / HTTP/1.0\r\n\r\n",
		"GET / HTTP/1.0\r\nHost: a\r\nConnection: keep-alive\r\n\r\n",
		"GET / HTTP/1.2\r\nHost: a\r\n\r\n",
		"GET / http/1.1\r\nHost: a\r\n\r\n",
		"GET  / HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET / / HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET /%zz HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET /%a HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET /é HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET http://b/tight HTTP/1.1\r\nHost: a\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n",
		"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n",
		"CONNECT / HTTP/1.1\r\nHost: a\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	}

	upstreamResponses = []string{
		plainOK, plainOK, plainOK,
		okHead + "Content-Length: 0\r\n\r\n",
		okHead + "content-length: 002\r\ncontent-type: text/html\r\nset-cookie: b\r\nSet-Cookie: a\r\nX-Empty:\r\n\r\nok",
		okHead + "Content-Length: 40000\r\n\r\n<10000><10000><10000><10000>",
		okHead + "X-Long: <10000>\r\nContent-Length: 2\r\n\r\nok",
		okHead + "Date: Fri, 01 Jan 1999 00:00:00 GMT\r\nVary: Accept\r\nAccess-Control-Allow-Origin: *\r\nContent-Length: 0\r\n\r\n",
		okHead + "X-RateLimit-Limit: 5\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 9\r\nDate: Fri, 01 Jan 1999 00:00:00 GMT\r\nContent-Length: 0\r\n\r\n",
		okHead + "x-ratelimit-remaining: 9999\r\nRateLimit: up;a=1\r\nratelimit-policy: up;q=2\r\nContent-Length: 0\r\n\r\n",
		okHead + "X-Cost: 7\r\nX-Cost: 9\r\nContent-Length: 13\r\n\r\n{\"tokens\":42}",
		okHead + "Connection: close\r\nContent-Length: 2\r\n\r\nok",
		okHead + "Connection: keep-alive\r\nKeep-Alive: timeout=5\r\nProxy-Authenticate: x\r\nContent-Length: 2\r\n\r\nok",
		okHead + "x-request-id: theirs\r\nX-Upstream-Request-Id: older\r\nContent-Length: 2\r\n\r\nok",
		okHead + "Connection: X-A, X-Cost\r\nX-A: 1\r\nX-Cost: 3\r\nUpgrade: h2\r\nContent-Length: 2\r\n\r\nok",
		okHead + "Pragma: no-cache\r\nContent-Length: 2\r\n\r\nok",
		okHead + "X-A: 1\r\n folded\r\nX B: 1\r\nContent-Length: 2\r\n\r\nok",
		okHead + "Content-Length: 2\r\nContent-Length: 2\r\n\r\nok",
		okHead + "X-A: 1\r\n\t\r\nContent-Length: 2\r\n\t\r\n\r\nok",
		okHead + "Trailer: X-A\r\nContent-Length: 2\r\n\r\nok",
		"HTTP/1.1 200 OK\nContent-Length: 4\n\n\r\n\r\n",
		"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno",
		"HTTP/1.1 429\r\nRetry-After: 3\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 799 Whatever\r\nContent-Length: 2\r\n\r\nok",
		"HTTP/1.1 204 No Content\r\n\r\n",
		"HTTP/1.1 204 No Content\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\n",
		"HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 304 Not Modified\r\nContent-Type: text/plain\r\nContent-Length: 2\r\nETag: \"1\"\r\n\r\n",
		"HTTP/1.1 100 Continue\r\n\r\n" + plainOK,
		"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 102 Processing\nContent-Length: 2\n\n" + plainOK,
		"HTTP/1.1 103 Early Hints\r\nConnection: X-A\r\nX-A: 1\r\nKeep-Alive: timeout=5\r\n\r\n" + plainOK,
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		chunkedHead + "\r\n0\r\n\r\n",
		chunkedHead + "Content-Length: 1\r\n\r\n1;a\r\no\r\n1\r\nk\r\n0\r\n\r\n",
		chunkedHead + "\r\n4e20\r\n<10000><10000>\r\n0\r\n\r\n",
		chunkedHead + "Content-Type: text/event-stream\r\n\r\n14\r\ndata: {\"tokens\":5}\n\n\r\n0\r\n\r\n",
		chunkedHead + "Trailer: X-Cost, X-A\r\n\r\n2\r\nok\r\n0\r\nX-Cost: 11\r\n\r\n",
		chunkedHead + "\r\n2\r\nok\r\n0\r\nX-Unannounced: 1\r\n\r\n",
		chunkedHead + "Trailer: X?, Keep-Alive, Content-Type\r\n\r\n2\r\nok\r\n0\r\nContent-Length: 9\r\nConnection: close\r\n\r\n",
		okHead + "\r\nto the end",
		okHead + "\r\n",
		"HTTP/1.0 200 OK\r\n\r\nto the end",
		"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok",

		// With bytes left over.
		plainOK + "\r\n",
		plainOK + okHead + "Content-Length: 6\r\n\r\nstolen",
		chunkedHead + "\r\n0\r\n\r\n" + plainOK,
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\nok",

		// Malformed, or cut short.
		"junk\r\n\r\n",
		"\r\n" + plainOK,
		"HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 2000 Long\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 103 Early Hints\r\n\r\n",
		okHead + "Content-Le",
		okHead + "X-A: \x00\r\nContent-Length: 0\r\n\r\n",
		okHead + "Content-Length: 2\r\nContent-Length: 3\r\n\r\nok",
		okHead + "Content-Length: -2\r\n\r\nok",
		okHead + "Transfer-Encoding: gzip\r\n\r\nok",
		okHead + "Content-Length: 9\r\n\r\nhalf",
		chunkedHead + "\r\n4\r\nhalf\r\n",
		chunkedHead + "\r\n4\r\nhalf\r\nnot hex\r\n",
	}
)
