package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/redistest"
)

const adminOnLoopback = "admin: {listen: \"127.0.0.1:0\"}\n"

func (r *rig) askAdmin(line, body string, headers ...string) reply {
	req := r.request(line, strings.NewReader(body), headers...)
	address := strings.TrimPrefix(r.server.AdminURL(), "http://")
	if req.Header.Get("Host") == "" {
		req.Host = address
	}
	req.URL.Host = address
	return r.do(req)
}

func (r *rig) actOnKey(action, limit, key string) engine.KeyUsage {
	r.Helper()
	return postToAdmin[engine.KeyUsage](r, action, map[string]string{"limit": limit, "key": key})
}

func (r *rig) status() admin.Status {
	r.Helper()
	return decode[admin.Status](r, r.askAdmin("/api/status", "").Body)
}

func (r *rig) expectMetrics(want ...string) {
	r.Helper()
	for _, line := range want {
		r.eventually(line, func() bool { return strings.Contains(r.askAdmin("/metrics", "").Body, "\n"+line+"\n") })
	}
}

func TestMetricsCountByLimitAndNeverByKey(t *testing.T) {
	text := adminOnLoopback + proxied + `limits: [{name: live, rate: 3/1m}, {name: trial, rate: 1/1m, dry_run: true}]`
	r := start(t, text)
	r.expect("200 200 200 429", "/", from("203.0.113.7"))
	r.reload(text)
	r.reload("limits: broken")
	r.expectMetrics(
		`noren_decisions_total{limit="live",result="passed"} 3`,
		`noren_decisions_total{limit="live",result="rejected"} 1`,
		`noren_decisions_total{limit="trial",result="passed"} 1`,
		`noren_responses_total{code="429"} 1`,
		`noren_upstream_latency_seconds_count{replica="`+r.upstream.Listener.Addr().String()+`",route=""} 3`,
		`noren_store_keys 2`,
		`noren_store_fallback 0`,
	)
	metrics := r.askAdmin("/metrics", "").Body
	if strings.Contains(metrics, "203.0.113") || strings.Contains(metrics, `{result="failure"} 0`) || strings.Contains(metrics, `{result="success"} 0`) {
		t.Errorf("a key shows, or a reload does not:\n%s", metrics)
	}
}

func TestTheTopKeysKeepAHeavyCallerAmongManyLightOnes(t *testing.T) {
	r := start(t, adminOnLoopback+proxied+`limits: [{name: l, rate: 5/1m}]`)
	for i := range 600 {
		r.send("/", from(fmt.Sprintf("198.18.%d.%d", i/256, i%256)))
		if i%10 == 0 {
			r.send("/", from("203.0.113.7"))
		}
	}
	top := r.status().Limits[0].Top
	if len(top) == 0 || len(top) > 10 || top[0].Key != "203.0.113.7" || top[0].Refused != 55 {
		t.Errorf("got %+v", top)
	}
}

func TestTheAdminListenerRefusesOtherSitesAndReboundNames(t *testing.T) {
	r := start(t, adminOnLoopback+`limits: [{name: l, rate: 1/1m}]`)
	r.expect("200", "/")
	for _, header := range []string{"Host: rebound.example", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://other.example", "Origin: null"} {
		for _, line := range []string{"POST /api/reset", "/api/status", "/metrics"} {
			equal(r, line+" with "+header, r.askAdmin(line, `{"limit": "l", "key": "127.0.0.1"}`, header).Status, 403)
		}
	}
	r.expect("429", "/")
	equal(r, "a probe by any name", r.askAdmin("/healthz", "", "Host: pod.example").Status, 200)
}

func TestTheTokenGuardsAllButTheProbes(t *testing.T) {
	r := start(t, `admin: {listen: "127.0.0.1:0", token: a-long-admin-token}`+"\nlimits: [{name: l, rate: 1/1m}]")
	for _, line := range []string{"/metrics", "/api/status", "POST /api/usage", "POST /api/reset"} {
		const body = `{"limit": "l", "key": "127.0.0.1"}`
		equal(r, line+" without", r.askAdmin(line, body).Status, 401)
		equal(r, line+" with another", r.askAdmin(line, body, "Authorization: Bearer guess").Status, 401)
		equal(r, line+" with it", r.askAdmin(line, body, "Authorization: Bearer a-long-admin-token").Status, 200)
	}
	for _, probe := range []string{"/healthz", "/readyz"} {
		equal(r, probe, r.askAdmin(probe, "").Status, 200)
	}
}

func TestProbesPassWhileRedisIsDown(t *testing.T) {
	redis := redistest.Start(t)
	r := start(t, adminOnLoopback+"store: {redis: \"redis://"+redis.Addr+"\"}\nlimits: [{name: l, rate: 9/1m}]")
	redis.Kill()
	r.expect("200", "/")
	r.expectMetrics("noren_store_fallback 1")
	for _, probe := range []string{"/healthz", "/readyz"} {
		equal(r, probe, r.askAdmin(probe, "").Status, 200)
	}
	equal(r, "a reset that other nodes would not see", r.askAdmin("POST /api/reset", `{"limit": "l", "key": "127.0.0.1"}`).Status, 503)
}

func TestInspectingCostsNothingAndAResetReachesEveryNode(t *testing.T) {
	for name, numbers := range map[string]string{
		"sliding window": "rate: 3/1h",
		"fixed window":   "rate: 3/1h, algorithm: fixed_window",
		"token bucket":   "rate: 3/1h, algorithm: token_bucket",
		"quota":          "quota: 3/month",
		"ban":            "rate: 3/1h, ban: 2h",
	} {
		t.Run(name, func(t *testing.T) {
			text := fmt.Sprintf("%s%sstore: {redis: \"redis://%s\", timeout: 5s}\nlimits: [{name: l, key: client, %s}]",
				adminOnLoopback, twoClients, redistest.Start(t).Addr, numbers)
			first := start(t, text)
			second := (&rig{T: t, dir: t.TempDir(), upstream: first.upstream, client: first.client, stdout: &first.access}).start(text)

			first.expect("200", "/", asA)
			for range 5 {
				equal(first, "remaining", second.actOnKey("usage", "l", "a").Remaining, 2)
			}
			for _, node := range []*rig{first, second} {
				node.expect("200", "/", asA)
				node.expect("200", "/", asB)
			}
			first.expect("200", "/", asB)
			for _, node := range []*rig{first, second} {
				refused := node.send("/", asA).Status
				equal(first, "refused", refused != 200 && refused == node.send("/", asB).Status, true)
			}

			equal(first, "used after the reset", first.actOnKey("reset", "l", "a").Used, 0)
			second.expect("200 200", "/", asA)
			first.expect("200", "/", asA)
			equal(first, "the other key", second.actOnKey("usage", "l", "b").Remaining, 0)
		})
	}
}

func TestASecretKeyIsLookedUpByItsValueAndNeverShown(t *testing.T) {
	r := start(t, adminOnLoopback+`limits: [{name: l, key: "header:X-Token", rate: 2/1m}]`)
	r.expect("200 200 429", "/", "X-Token: hush-hush")
	equal(r, "used", r.actOnKey("usage", "l", "hush-hush").Used, 2)
	r.actOnKey("reset", "l", "hush-hush")
	r.expect("200", "/", "X-Token: hush-hush")
	if shown := r.askAdmin("/api/status", "").Body + r.stderr.String() + r.access.String(); strings.Contains(shown, "hush") {
		t.Errorf("the key shows in:\n%s", shown)
	}
}

func TestAnAPIKeyStandsForItsClientAndATypoIsRefused(t *testing.T) {
	r := start(t, adminOnLoopback+twoClients+`limits: [{name: l, key: client, rate: 1/1m}, {name: p, key: path, rate: 9/1m}]`)
	r.expect("200 429", "/", asA)
	equal(r, "the key", r.actOnKey("reset", "l", "key-a").Key, "a")
	r.expect("200", "/", asA)
	equal(r, "a typo", r.askAdmin("POST /api/reset", `{"limit": "l", "key": "aa"}`).Status, 400)
	r.actOnKey("reset", "p", "key-a")
	r.says(1, "A key was reset")
	r.says(1, "There was nothing to reset")
	if strings.Contains(r.stderr.String(), "key-a") {
		t.Errorf("the API key shows in:\n%s", r.stderr.String())
	}
}
