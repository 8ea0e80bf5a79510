package test

import "testing"

func TestNoSpellingOfAPathEscapesItsLimit(t *testing.T) {
	spellings := []string{
		"/a//login", "/a/./login", "/a/%6cogin", "//a/login", "/A/LOGIN", "/a/login/", "/a/login;x=1", "/a;x/login",
		"/a%2Flogin", `/a\login`, "/a%5Clogin", "/x/../a/login", "/x/%2e%2E/a/login", "/x/..;/a/login", "/x/..%2Fa/login",
		"/../a/login", "/a/login/.", "/a/login?x", "HEAD /a/login", "get /a/login", "/a/login;x%2Fy",
	}
	for _, limit := range []string{
		"match: {path: /a/login, method: GET}",
		"match: {path: /a/}",
		"match: {path_regex: ^/a/login$}",
		"key: path",
		`key: "param:page", match: {path: "/a/{page}"}`,
	} {
		t.Run(limit, func(t *testing.T) {
			r := start(t, "limits: [{name: login, rate: 1/h, "+limit+"}]")
			r.expect("200", "/a/login")
			for _, spelling := range spellings {
				r.expect("429", spelling)
			}
			r.expect("200", "/ab/login")
		})
	}
}

func TestAPathThatUpstreamsReadDifferentlyIsRefused(t *testing.T) {
	r := start(t, oneEach)
	for _, target := range []string{"/x%2Fy/../login", "/a//../login", `/x\y/../login`, "/login%00", "/login#x", "/?id=1#x", "CONNECT a.test:443"} {
		r.expect("400", target)
	}
	equal(r, "requests at the upstream", r.received.Load(), 0)
}

func TestAnExceptionTakesOnlyThePathAsWritten(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 0/s, except: [{path: /healthz, method: GET}, {path: /public/}, {header: {X-Pass: sesame}}]}]")
	for _, exempt := range []string{"/healthz", "/%68ealthz", "/public/", "/public/a/b", "/public/a/../b"} {
		r.expect("200", exempt)
	}
	for _, counted := range []string{
		"/HEALTHZ", "/healthz/", "/healthz;x", "//healthz", "/x/../healthz", "HEAD /healthz", "/public",
		"/public/../admin", "/public/..%2Fadmin", "/public/..;/admin", `/public/..\admin`, "/public%2Fa",
	} {
		r.expect("429", counted)
	}
	r.expect("200", "/", "X-Pass: sesame")
	r.expect("429", "/", "X-Pass: SESAME")
	r.expect("429", "/", "X-Pass: sesame", "X-Pass: other")
}

func TestTheFirstMatchingRouteTakesTheRequest(t *testing.T) {
	r := start(t, `
routes:
  - {name: special, match: {path: /api/special}, upstream: $UPSTREAM/special}
  - {name: api, match: {path: /api/}, upstream: $UPSTREAM/v1/, strip_prefix: /api, set_headers: {Authorization: Bearer ours, Cookie: ""}}
  - {name: site, match: {host: "*.example.com"}, upstream: $UPSTREAM}
limits: [{name: api, rate: 4/h, match: {route: api}}]`)
	equal(r, "the target", r.seen("/api/special").Target, "/special/api/special")
	equal(r, "the target", r.seen("/%61pi/a%2Fb?q=%zz;x").Target, "/v1/a%2Fb?q=%zz;x")
	r.expectHeaders(r.seen("/api/", "Authorization: theirs", "Cookie: a=b").Header, "Authorization: Bearer ours", "Cookie:")
	equal(r, "the target", r.seen("/x", "Host: WWW.example.com.:80").Target, "/x")
	r.expect("404", "/x", "Host: example.com")

	for _, escape := range []string{"/api/../x", "/x/../api/y", "/api/../api/x", "/api/..;/x"} {
		r.expect("400", escape)
	}
	r.expect("429", "/API/x", "Host: www.example.com")
	r.expect("200", "/api/special")
}

func TestAURLInsideATargetIsNotTakenForTheTarget(t *testing.T) {
	r := start(t, "limits: [{name: login, rate: 1/h, match: {path: /login}}]")
	_, answer := r.dial("POST http:/login?x=://h/other HTTP/1.1\r\nHost: a\r\n\r\n")
	equal(r, "the status", r.readReply(answer).Status, 400)
}
