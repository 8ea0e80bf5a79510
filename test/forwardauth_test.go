package test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

const decisionsOnly = "forward_auth: {listen: \"127.0.0.1:0\"}\n"

// startDeciding runs a config as it is, without the upstream that start adds.
func (r *rig) startDeciding(configText string) *rig {
	r.write("noren.yaml", configText)
	return r.run()
}

func (r *rig) requestAt(base, line string, headers ...string) *http.Request {
	req := r.request(line, nil, headers...)
	at, err := url.Parse(base)
	r.must(err)
	req.URL.Scheme, req.URL.Host = at.Scheme, at.Host
	return req
}

// expectAt is expect for a listener other than the gateway's.
func (r *rig) expectAt(base, want, line string, headers ...string) (last reply) {
	r.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		last = r.do(r.requestAt(base, line, headers...))
		got = append(got, strconv.Itoa(last.Status))
	}
	equal(r, line+" "+strings.Join(headers, "; "), got, strings.Fields(want))
	return last
}

// question returns the headers in which a proxy describes "METHOD /path".
func question(line, addresses string, headers ...string) []string {
	method, target, _ := strings.Cut(line, " ")
	return append(headers, "X-Forwarded-Method: "+method, "X-Forwarded-Uri: "+target, "X-Forwarded-Host: api.example.com", from(addresses))
}

func (r *rig) expectDecisions(want, line, addresses string, headers ...string) reply {
	r.Helper()
	return r.expectAt(r.server.ForwardAuthURL(), want, "/", question(line, addresses, headers...)...)
}

func TestForwardAuthDecidesAboutTheOriginalRequest(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "admin: {listen: 0}\n" +
		"limits: [{name: login, quota: 1/day, match: {method: POST, path: /login, host: api.example.com}}]")
	equal(r, "the gateway's URL", r.server.URL(), "")
	r.expectDecisions("200 200", "GET /login", "192.0.2.1")
	refusal := r.expectDecisions("200 429", "POST /login?next=1", "192.0.2.1")
	r.expectHeaders(refusal.Header, "Retry-After: 86400", "Content-Type: application/problem+json")
	r.expectDecisions("200", "POST /login", "192.0.2.2")

	disguised := r.expectAt(r.server.ForwardAuthURL(), "403", "/nginx", question("POST /x/../login", "192.0.2.1")...)
	r.expectHeaders(disguised.Header, "X-Noren-Status: 429", "Retry-After: 86400", "X-Noren-Body: "+refusal.Body)

	equal(r, "results", r.results(6), map[string]int{"PASSED": 4, "REJECTED": 2})
	last := r.logged(6)[5]
	equal(r, "the log", []string{last.IP.String(), last.Method, last.Host, strconv.Itoa(last.Status), last.By},
		[]string{"192.0.2.1", "POST", "api.example.com", "429", "login"})
	metrics := r.expectAt(r.server.AdminURL(), "200", "/metrics").Body
	for _, line := range []string{`noren_decisions_total{limit="login",result="rejected"} 2`, `noren_responses_total{code="429"} 2`} {
		equal(r, line, strings.Contains(metrics, line), true)
	}
}

func TestForwardAuthBelievesOnlyWhatProxiesWrote(t *testing.T) {
	for name, c := range map[string]struct{ settings, chain, want string }{
		"the last hop":          {"", "192.0.2.9, 192.0.2.1", "192.0.2.1"},
		"behind a balancer":     {"trusted_proxies: 10.0.0.0/8", "192.0.2.9, 192.0.2.1, 10.0.0.1", "192.0.2.1"},
		"a balancer's header":   {"trusted_proxies: 10.0.0.0/8\nclient_ip_header: X-Real-IP", "10.0.0.1", "192.0.2.7"},
		"a caller's header":     {"trusted_proxies: 10.0.0.0/8\nclient_ip_header: X-Real-IP", "192.0.2.1", "192.0.2.1"},
		"any proxy may ask":     {"trusted_proxies: 0.0.0.0/0", "192.0.2.9, 192.0.2.1", "192.0.2.1"},
		"a hop without address": {proxied, "192.0.2.9, unix:", "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).startDeciding(decisionsOnly + "limits: []\n" + c.settings)
			r.expectDecisions("200", "GET /", c.chain, "X-Real-IP: 192.0.2.7")
			equal(r, "the caller", r.logged(1)[0].IP.String(), c.want)
		})
	}
}

func TestForwardAuthAdmitsNothingThatItCannotRead(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "limits: []")
	endpoint := r.server.ForwardAuthURL()
	r.expectAt(endpoint, "400", "/")
	r.says(1, "the proxy must set X-Forwarded-For")
	r.expectAt(endpoint, "404", "/other", question("GET /", "192.0.2.1")...)
	r.expectDecisions("400", "GET /", "192.0.2.1", "X-Forwarded-Uri: /other")
	r.expectDecisions("400", "GET /a#b", "192.0.2.1")
}

func TestForwardAuthRefusesAHeaderThatAnAPICouldMistake(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + twoClients + "limits: [{name: team, key: ['header:X-Team', 'header:X_Zone'], rate: 9/1m}]")
	for _, lookalike := range []string{"X_Noren_Client: a", "x-noren_plan: pro", "X_API_KEY: k", "X_Team: red", "X_Forwarded_For: 10.0.0.1"} {
		r.expectDecisions("400", "GET /", "192.0.2.1", lookalike)
	}
	r.expectDecisions("200", "GET /", "192.0.2.1", "X_Zone: east", "X_Other: 1")
}

func TestForwardAuthCountsAPreflightThatHasCredentials(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + twoClients + "limits: [{name: daily, key: client, quota: 1/day}]")
	const origin, method = "Origin: https://app.example.com", "Access-Control-Request-Method: GET"
	r.expectDecisions("200 200", "OPTIONS /", "192.0.2.1", origin, method)
	r.expectDecisions("200 429", "OPTIONS /", "192.0.2.1", origin, method, asA)
}

func TestForwardAuthSharesCountsWithTheGateway(t *testing.T) {
	r := start(t, decisionsOnly+"limits: [{name: all, key: global, rate: 2/1m}]")
	r.expect("200", "/")
	r.expectDecisions("200 429", "GET /", "192.0.2.1")
	r.expect("429", "/")

	r.write("noren.yaml", decisionsOnly+"limits: []")
	r.server.Reload()
	r.says(1, "the gateway is open and would have nowhere to send requests")
	r.expect("429", "/")
}

func TestForwardAuthReloadsAllButItsPort(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "limits: [{name: api, rate: 1/1m}]")
	r.expectDecisions("200 429", "GET /", "192.0.2.1")
	r.write("noren.yaml", "forward_auth: {}\nlimits: [{name: api, rate: 2/1m}]")
	r.server.Reload()
	r.says(1, "The change to forward_auth.listen takes effect at the next restart.")
	r.expectDecisions("200 429", "GET /", "192.0.2.1")

	r.upstream.Start()
	r.reload("limits: [{name: slots, concurrency: 1}]")
	r.says(1, "forward_auth is open and cannot serve")
	r.expectDecisions("429", "GET /", "192.0.2.1")
}

// queueOne leaves a question waiting in a queue, and returns its status: 0 if
// there was no answer.
func (r *rig) queueOne(ctx context.Context) <-chan int {
	r.expectDecisions("200", "GET /", "192.0.2.1")
	statuses := make(chan int, 2)
	for range 2 {
		req := r.requestAt(r.server.ForwardAuthURL(), "/", question("GET /", "192.0.2.1")...).WithContext(ctx)
		req.Close = true
		go func() {
			response, err := r.client.Do(req)
			if err != nil {
				statuses <- 0
				return
			}
			_ = response.Body.Close()
			statuses <- response.StatusCode
		}()
	}
	equal(r, "the one that finds the queue full", <-statuses, http.StatusTooManyRequests)
	return statuses
}

func TestForwardAuthWaitsOutAQueueEvenWhileStopping(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "limits: [{name: api, rate: 1/s, queue: 1}]")
	began := time.Now()
	queued := r.queueOne(t.Context())
	r.stop()
	equal(r, "the queued question", <-queued, http.StatusOK)
	equal(r, "it waited its second", time.Since(began) >= time.Second, true)
	equal(r, "results", r.results(3), map[string]int{"PASSED": 1, "REJECTED": 1, "DELAYED": 1})
}

func TestForwardAuthNeverAdmitsAQuestionThatIsCutOff(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "shutdown_timeout: 10ms\nlimits: [{name: api, rate: 1/h, queue: 1}]")
	queued := r.queueOne(t.Context())
	r.stop()
	equal(r, "the queued question", <-queued, 0)
}

func TestForwardAuthRefundsTheQuotaOfACallerThatLeavesTheQueue(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + "limits: [{name: api, rate: 1/h, queue: 1, match: {path_regex: ^/$}}, {name: daily, quota: 2/day}]")
	ctx, hangUp := context.WithCancel(t.Context())
	queued := r.queueOne(ctx)
	hangUp()
	<-queued
	equal(r, "the logged status", r.logged(3)[2].Status, 499)
	r.expectDecisions("200 429", "GET /other", "192.0.2.1")
}

// A realProxy is a program, with the shipped examples that configure it.
type realProxy struct {
	examples, args []string
	optional       bool
}

var realProxies = map[string]realProxy{
	"nginx":   {examples: []string{"nginx-auth-request.conf"}, args: []string{"-p", ".", "-e", "stderr", "-c", "nginx.conf"}},
	"caddy":   {examples: []string{"Caddyfile"}, args: []string{"run", "--config", "Caddyfile"}, optional: true},
	"traefik": {examples: []string{"traefik.yml", "traefik-dynamic.yml"}, args: []string{"--configFile", "traefik.yml"}, optional: true},
}

const nginxAroundTheExample = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	include nginx-auth-request.conf;
}`

func (r *rig) example(name string) string {
	content, err := os.ReadFile(filepath.Join(norentest.Checkout(r), "examples", name))
	r.must(err)
	return string(content)
}

// startProxy runs a program between callers and the upstream, and returns its URL.
// edits are pairs of old and new text for its examples.
func (r *rig) startProxy(program string, edits ...string) string {
	if testing.Short() {
		r.Skip("-short: it needs " + program)
	}
	proxy, port := realProxies[program], redistest.FreePort()
	if _, err := exec.LookPath(program); errors.Is(err, exec.ErrNotFound) && proxy.optional {
		r.Skip(program + " is not installed") // "make test" announces it
	}
	r.upstream.Start()
	ports := strings.NewReplacer(":8080", ":"+port,
		"127.0.0.1:8082", strings.TrimPrefix(r.server.ForwardAuthURL(), "http://"), "127.0.0.1:9001", r.upstream.Listener.Addr().String())
	for _, name := range proxy.examples {
		edited := strings.NewReplacer(edits...).Replace(r.example(name))
		r.write(name, ports.Replace(edited))
	}
	r.write("nginx.conf", nginxAroundTheExample)

	cmd := exec.CommandContext(r.Context(), program, proxy.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &r.stderr, &r.stderr
	cmd.Env = []string{"HOME=" + r.dir}
	r.must(cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })

	base := "http://127.0.0.1:" + port
	r.eventually(program, func() bool {
		response, err := r.client.Do(r.requestAt(base, "/ready"))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return base
}

func TestRealProxiesRefuseWithTheShippedExamples(t *testing.T) {
	for program := range realProxies {
		t.Run(program, func(t *testing.T) {
			r := newRig(t)
			r.handler = func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/forbidden" {
					http.Error(w, "the API's own", http.StatusForbidden)
					return
				}
				echoHandler(w, req)
			}
			r.startDeciding(strings.ReplaceAll(r.example("forward-auth.yaml"), ":8082", ":0"))
			proxy := r.startProxy(program)

			own := r.expectAt(proxy, "403", "/forbidden")
			equal(r, "the upstream's 403", own.Body, "the API's own\n")
			r.expectHeaders(own.Header, "Retry-After:", "Content-Type: text/plain; charset=utf-8")
			if program == "nginx" {
				r.expectHeaders(own.Header, "X-RateLimit-Remaining: 98")
			}

			upload, err := http.NewRequestWithContext(t.Context(), http.MethodPost, proxy+"/login?next=1", strings.NewReader("name=a"))
			r.must(err)
			seen := decode[echo](r, r.do(upload).Body)
			equal(r, "what the upstream saw", seen.Target+" "+seen.Body, "/login?next=1 name=a")

			refusal := r.expectAt(proxy, "200 200 200 200 429", "POST /login")
			equal(r, "it says when to retry", refusal.retryAfter() >= 15*time.Minute, true)
			r.expectHeaders(refusal.Header, "X-RateLimit-Limit: 5", "X-RateLimit-Remaining: 0",
				"Content-Type: application/problem+json", "Cache-Control: no-store", "X-Noren-Status:")
			equal(r, "the limits named", decode[struct {
				Policies []string `json:"violated-policies"`
			}](r, refusal.Body).Policies, []string{"login"})

			reached := r.received.Load()
			for _, forged := range []string{
				from("192.0.2.1"), "X-Real-IP: 192.0.2.1", "Forwarded: for=192.0.2.1", "X-Forwarded-Method: GET",
				"X-Forwarded-Uri: /other", "X-Original-URI: /other", "Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Method",
			} {
				r.expectAt(proxy, "429", "POST /login", forged)
			}
			r.expectAt(proxy, "429", "POST /x/../%6cogin")
			equal(r, "requests that reached the upstream", r.received.Load(), reached)
			equal(r, "each request is decided once", r.results(16), map[string]int{"PASSED": 7, "REJECTED": 9})

			neighbor := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
			client := http.Client{Transport: &http.Transport{DialContext: neighbor.DialContext, DisableKeepAlives: true}, Timeout: patience}
			if response, err := client.Do(r.requestAt(proxy, "POST /login")); !errors.Is(err, syscall.EADDRNOTAVAIL) { // macOS has one loopback address
				r.must(err)
				r.must(response.Body.Close())
				equal(r, "another address", response.StatusCode, http.StatusOK)
			}
		})
	}
}

func TestRealProxiesCarryIdentitiesAndOtherRefusals(t *testing.T) {
	for program := range realProxies {
		t.Run(program, func(t *testing.T) {
			r := newRig(t).startDeciding(decisionsOnly + proxied + twoClients + `cors_origins: https://app.example.com
limits:
  - {name: keyed, key: client, quota: 1/day, status: 403, body: "Pay up.", on_missing_key: reject, match: {path: /keyed}}
  - {name: hosted, rate: 1/1m, match: {host: api.example.com}}`)
			proxy := r.startProxy(program)

			for key, want := range map[string]string{asA: "a", "X-API-Key: unknown": ""} {
				seen := decode[echo](r, r.expectAt(proxy, "200", "/", key, "X-Noren-Client: b", "X-Noren-User: root").Body)
				r.expectHeaders(seen.Header, "X-Noren-Client: "+want, "X-Noren-User:")
			}
			r.expectHeaders(r.expectAt(proxy, "401", "/keyed").Header, "WWW-Authenticate: ApiKey")
			r.expectAt(proxy, "400", "/keyed", asB, asA)
			spent := r.expectAt(proxy, "200 403", "/keyed", asA, "Origin: https://app.example.com")
			equal(r, "the limit's own body", spent.Body, "Pay up.")
			r.expectHeaders(spent.Header, "Retry-After: 86400", "Content-Type: text/plain; charset=utf-8", "Access-Control-Allow-Origin: https://app.example.com")

			r.expectAt(proxy, "200", "/", "Host: api.example.com")
			r.expectAt(proxy, "429", "/", "Host: api.example.com", "X-Forwarded-Host: other.example.com", from("192.0.2.1"))

			reached := r.received.Load()
			r.stop()
			equal(r, "without noren it fails", r.do(r.requestAt(proxy, "/")).Status >= http.StatusInternalServerError, true)
			equal(r, "requests that reached the upstream", r.received.Load(), reached)
		})
	}
}
