package test

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestRealProxiesPassOnNoForgedHeaderWithTheShippedExamples(t *testing.T) {
	names := slices.Concat(urlHeaders, []string{"X-Real-IP", "X-Client-IP", "True-Client-IP", "CF-Connecting-IP", "Forwarded", "X-Forwarded-Host"})
	for program := range realProxies {
		t.Run(program, func(t *testing.T) {
			r := newRig(t).startDeciding(decisionsOnly + roomy)
			seen := r.expectAt(r.startProxy(program), "200", "/", eachWith("192.0.2.66", names...)...)
			if strings.Contains(seen.Body, "192.0.2.66") {
				t.Errorf("the API saw %s", seen.Body)
			}
		})
	}
}

func TestTheNginxExampleOutlastsCommonEdits(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "limits: [{name: uploads, rate: 1/h, match: {method: POST}}]")
	proxy := r.startProxy("nginx", "location / {", "location / { client_max_body_size 100m; error_page 502 /502.html;")
	upload := func() reply {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, proxy, bytes.NewReader(bytes.Repeat([]byte("a"), 2<<20)))
		r.must(err)
		return r.do(req)
	}
	equal(r, "the bytes that arrived", len(decode[echo](r, upload().Body).Body), 2<<20)
	refusal := upload()
	equal(r, "the second upload", refusal.Status, http.StatusTooManyRequests)
	r.expectHeaders(refusal.Header, "Retry-After: 3600")
}

func TestTheNginxExampleAsksOnceForARequestThatItRedirects(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + twoClients + "limits: [{name: daily, key: client, quota: 4/day}]")
	proxy := r.startProxy("nginx", "location / {", `
		location /tried { try_files /absent /again; }
		location /again { try_files /absent /api; }
		location /failed { root absent; error_page 404 = /api; }
		location /indexed/ { index /api; }
		location /own-page { error_page 403 = /api; }
		location / {`)

	for i, path := range []string{"/tried", "/failed", "/indexed/", "/api"} {
		answer := r.expectAt(proxy, "200", path, asA, "X-Request-Id: mine")
		r.expectHeaders(answer.Header, "X-RateLimit-Remaining: "+strconv.Itoa(3-i), "X-Request-Id: mine")
		r.expectHeaders(decode[echo](r, answer.Body).Header, "X-Noren-Client: a", "X-Request-Id: mine")
	}
	reached := r.received.Load()
	r.expectAt(proxy, "429", "/tried", asA)
	r.expectHeaders(r.expectAt(proxy, "403", "/own-page", asA).Header, "Retry-After: 86400")
	equal(r, "results, with that of the test for readiness", r.results(7), map[string]int{"PASSED": 5, "REJECTED": 2})
	equal(r, "requests that reached the upstream", r.received.Load(), reached)
}

func TestTheNginxExampleFailsClosedBesideAFallbackPage(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + roomy)
	proxy := r.startProxy("nginx", "location / {", "error_page 502 = /sorry; location = /sorry { return 200; } location / {")
	reached := r.received.Load()
	r.stop()
	r.expectAt(proxy, "500", "/")
	equal(r, "requests that reached the upstream", r.received.Load(), reached)
}

func TestTheNginxExampleReplacesAForgedIdentityInAnAddedLocation(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + twoClients + roomy)
	proxy := r.startProxy("nginx", "location / {", "location /added { proxy_pass http://127.0.0.1:9001; } location / {")
	seen := decode[echo](r, r.expectAt(proxy, "200", "/added", asA, "X-Noren-Client: b", "X-Noren-User: root").Body)
	r.expectHeaders(seen.Header, "X-Noren-Client: a", "X-Noren-User:")
}

func TestTheLoginExampleBoundsTheGuessesAtOneAccount(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
	r.start(proxied + strings.Replace(r.example("login-protection.yaml"), "http://127.0.0.1:9001", "$UPSTREAM", 1))
	for i := range 30 {
		form := strings.NewReader("email=ann%40example.com&password=" + strconv.Itoa(i))
		r.do(r.request("POST /login", form, "Content-Type: application/x-www-form-urlencoded", from("192.0.2."+strconv.Itoa(i))))
	}
	equal(r, "guesses that reached the API", r.received.Load(), 20)
}

func TestTheSaaSExampleRefusesARevokedKey(t *testing.T) {
	r := newRig(t)
	plans := strings.Replace(r.example("saas-plans.yaml"), "http://127.0.0.1:9001", "$UPSTREAM", 1)
	r.start(plans)
	r.expect("200", "/", "X-API-Key: demo-key-2")
	r.reload(strings.Replace(plans, "demo-key-2", "its-successor", 1))
	r.expect("401", "/", "X-API-Key: demo-key-2")
	r.expect("401", "/")
}
