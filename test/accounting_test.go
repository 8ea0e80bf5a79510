package test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestARefusalByOneLimitSpendsNothingFromAnother(t *testing.T) {
	r := start(t, `
clients: {a: {keys: [key-a], group: acme}, b: {keys: [key-b], group: acme}, c: {keys: [key-c], group: acme}}
limits:
  - {name: org, key: group, rate: 10/1m}
  - {name: user, key: client, rate: 5/1m}`)
	r.expect(times(5, "200")+times(3, "429"), "/", asA)
	r.expect(times(5, "200"), "/", asB)
	r.expectHeaders(r.expect("429", "/", "X-API-Key: key-c").Header, "RateLimit: org;a=0;w=60, user;a=5;w=0")
}

func TestARefusedHeavyRequestLeavesTheRemainder(t *testing.T) {
	r := start(t, `limits:
  - {name: light, counter: units, rate: 10/1m, match: {path: /light}}
  - {name: heavy, counter: units, rate: 10/1m, cost: 5, match: {path: /heavy}}`)
	r.expect(times(8, "200"), "/light")
	r.expectHeaders(r.expect("429", "/heavy").Header, "X-RateLimit-Remaining: 2", "RateLimit: heavy;a=2;w=60;c=5")
	r.expect("200 200 429", "/light")
}

func TestASharedCounterIsChargedOnceAndJudgedByTheTightest(t *testing.T) {
	r := start(t, `limits:
  - {name: all, counter: zone, rate: 1/1m, burst: 4}
  - {name: strict, counter: zone, rate: 1/1m, burst: 2, status: 503, match: {path: /strict}}`)
	refusal := r.expect("200 200 503", "/strict")
	equal(r, "violated policies", decode[problem](r, refusal.Body).Violated, []string{"strict"})
	r.expect("200 200 429", "/")
}

func TestCountRefusedKeepsAHammeringCallerOut(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 2/10s, count_refused: true}]")
	r.expect("200 200", "/")
	var refusal reply
	for range 30 {
		r.wait(time.Second)
		refusal = r.expect("429", "/")
	}
	r.wait(refusal.retryAfter())
	r.expect("200", "/")
}

func TestRetryAfterCoversALimitThatTheRefusalFilled(t *testing.T) {
	r := start(t, `limits:
  - {name: fast, rate: 1/s}
  - {name: slow, rate: 2/1m, count_refused: true}`)
	refusal := r.expect("200 429", "/")
	equal(r, "Retry-After", refusal.retryAfter(), time.Minute)
}

func TestATrialLimitRunsBesideTheLiveOne(t *testing.T) {
	r := start(t, `limits:
  - {name: live, rate: 100/1m}
  - {name: shadow, rate: 10/1m, dry_run: true}`)
	r.expectHeaders(r.expect(times(50, "200"), "/").Header, "RateLimit: live;a=50;w=60")
	equal(r, "results", r.results(50), map[string]int{"PASSED": 10, "REJECTED_DRY_RUN": 40})
	equal(r, "the limit named", r.logged(50)[49].By, "shadow")
}

func TestADryRunNeverSpendsAnEnforcedCounterOrDelays(t *testing.T) {
	r := start(t, twoClients+`limits:
  - {name: live, counter: c, rate: 1/h, burst: 2, match: {path: /live}}
  - {name: trial, counter: c, rate: 1/h, queue: 1, dry_run: true, match: {path: /trial}}
  - {name: keyed, key: client, rate: 1/h, on_missing_key: reject, dry_run: true, match: {path: /keyed}}`)
	r.expect("200 200 200", "/trial")
	r.expect("200", "/keyed")
	equal(r, "results", r.results(4), map[string]int{"PASSED": 1, "DELAYED_DRY_RUN": 1, "REJECTED_DRY_RUN": 2})
	r.expect("200 200 429", "/live")
}

func TestPlansAndOverridesChooseTheNumbers(t *testing.T) {
	r := start(t, `
clients:
  a: {keys: [key-a], plan: Pro}
  b: {keys: [key-b], plan: pro, limits: {api: {rate: 4/1m}}}
  c: {keys: [key-c], plan: internal}
  d: {keys: [key-d], plan: free}
limits:
  - {name: api, key: client, rate: 2/1m, burst: 2, plans: {anonymous: 1/1m, pro: {rate: 3/1m}, internal: unlimited}}`)
	for limit, header := range map[int]string{1: "X-API-Key: unknown", 2: "X-API-Key: key-d", 3: asA, 4: asB} {
		r.expectHeaders(r.expect(times(limit, "200")+"429", "/", header).Header, fmt.Sprint("X-RateLimit-Limit: ", limit))
	}
	r.expectHeaders(r.expect(times(9, "200"), "/", "X-API-Key: key-c").Header, "X-RateLimit-Limit:")
}

func TestACallerThatHangsUpInTheQueueGetsBackAllButItsTurn(t *testing.T) {
	for name, request := range map[string]string{
		"without a body": "GET /queued HTTP/1.1\r\nHost: a\r\n\r\n",
		"with a body":    "POST /queued HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n" + strings.Repeat("x", 100_000),
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, `limits:
  - {name: queue, rate: 1/h, queue: 1, match: {path: /queued}}
  - {name: other, rate: 10/h}`)
			r.expect("200", "/queued")
			conn, _ := r.dial(request)
			r.must(conn.Close())
			equal(r, "the logged status", r.logged(2)[1].Status, 499)
			equal(r, "requests at the upstream", r.received.Load(), 1)
			r.expectHeaders(r.expect("429", "/queued").Header, "RateLimit: queue;a=0;w=3600, other;a=9;w=3600")
		})
	}
}

func TestADelayedBodyArrivesWhole(t *testing.T) {
	r := start(t, "limits: [{name: queue, rate: 20/s, queue: 1}]")
	r.expect("200", "/")
	body := strings.Repeat("0123456789", 300_000)
	got := decode[echo](r, r.do(r.request("POST /", strings.NewReader(body))).Body)
	equal(r, "the body is unchanged", got.Body == body, true)
	equal(r, "the result", r.logged(2)[1].Limit, "DELAYED")
}

func TestAFloodOfNewKeysDoesNotFreeARefusedOne(t *testing.T) {
	var limits strings.Builder // each request brings a hundred new counters
	for i := range 100 {
		fmt.Fprintf(&limits, "  - {name: l%d, key: \"header:X-Id\", rate: 2/h}\n", i)
	}
	r := start(t, "store: {max_memory: 256KB}\nheaders: []\nlimits:\n"+limits.String())
	r.expect("200 200 429", "/", "X-Id: victim")
	for i := range 300 {
		r.expect("200", "/", fmt.Sprint("X-Id: ", i))
	}
	r.expect("429", "/", "X-Id: victim")
}

func TestAFasterPlanDoesNotWipeASlowerOnesCount(t *testing.T) {
	r := start(t, "clients: {a: {keys: [key-a], plan: pro}}\nlimits: [{name: api, key: ip, rate: 2/h, plans: {pro: 100/s}}]")
	r.expect("200 200 429", "/")
	r.wait(2 * time.Second)
	r.expect("200", "/", asA)
	r.expect("429", "/")
}

func TestAnIdleQueuePassesOneRequestWhateverItCosts(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 10/h, queue: 5, cost: 5}]")
	r.expect("200", "/")
	equal(r, "the result", r.logged(1)[0].Limit, "PASSED")
}
