package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
)

const onePerSecond = twoClients + "limits: [{name: api, key: client, rate: 1/s, burst: 1}]"

func TestNoBurstPassesOneASecond(t *testing.T) {
	r := start(t, onePerSecond)
	r.expect("200 429 429", "/", asA)
	r.wait(time.Second)
	r.expect("200", "/", asA)
	equal(r, "requests at the upstream", r.received.Load(), 2)
}

func TestAQueueDelaysThreeAndRefusesTheFifth(t *testing.T) {
	r := start(t, twoClients+"limits: [{name: api, key: client, rate: 1/s, queue: 3}]")
	equal(r, "statuses", r.atOnce(5, "/", asA), map[int]int{200: 4, 429: 1})
	equal(r, "results", r.results(5), map[string]int{"PASSED": 1, "DELAYED": 3, "REJECTED": 1})
	delayed := slices.DeleteFunc(r.logged(5), func(line accesslog.Record) bool { return line.Limit != "DELAYED" })
	for i, line := range delayed {
		if line.DurationMS < float64(1000*(i+1)) || line.By != "api" {
			t.Errorf("turn %d left early, or names no limit: %+v", i+1, line)
		}
	}
}

func TestABurstPassesAtOnceAndRefillsAtTheRate(t *testing.T) {
	r := start(t, twoClients+"limits: [{name: api, key: client, rate: 1/s, burst: 4}]")
	equal(r, "statuses", r.atOnce(5, "/", asA), map[int]int{200: 4, 429: 1})
	r.wait(time.Second)
	r.expect("200 429", "/", asA)
	equal(r, "results", r.results(7), map[string]int{"PASSED": 5, "REJECTED": 2})
}

func TestACallerThatObeysRetryAfterAlwaysGetsIn(t *testing.T) {
	r := start(t, onePerSecond)
	r.expect("200", "/", asA)
	for range 2 {
		refusal := r.expect("429", "/", asA)
		equal(r, "Retry-After", refusal.retryAfter(), time.Second)
		r.wait(refusal.retryAfter())
		r.expect("200", "/", asA)
	}
}

func TestADryRunPassesAllAndLogsWhatItWouldRefuse(t *testing.T) {
	r := start(t, onePerSecond+"\ndry_run: true")
	r.expectHeaders(r.expect("200 200 200", "/", asA).Header, "X-RateLimit-Limit:", "RateLimit:")
	var results []string
	for _, line := range r.logged(3) {
		results = append(results, string(line.Limit))
	}
	equal(r, "results", results, []string{"PASSED", "REJECTED_DRY_RUN", "REJECTED_DRY_RUN"})
}

func TestOneClientsRefusalsNeverTouchAnother(t *testing.T) {
	r := start(t, onePerSecond)
	r.expect("200 429 429", "/", asA)
	r.expect("200 429", "/", asB)
}

func TestAMissingOrUnknownKeyIsStillCounted(t *testing.T) {
	r := start(t, onePerSecond)
	r.expect("200 429 429 429 429", "/")
	r.wait(time.Second)
	for i, want := range []string{"200", "429", "429", "429", "429"} {
		r.expect(want, "/", fmt.Sprint("X-API-Key: guess-", i))
	}
}

func TestOnlyAFixedWindowPassesDoubleAtItsEdge(t *testing.T) {
	r := start(t, `limits:
  - {name: fixed, rate: 5/1m, algorithm: fixed_window, match: {path: /fixed}}
  - {name: sliding, rate: 5/1m, match: {path: /sliding}}`)
	r.wait(59 * time.Second)
	r.expect(times(5, "200"), "/fixed")
	r.expect(times(5, "200"), "/sliding")
	r.wait(time.Second)
	r.expect(times(5, "200"), "/fixed")
	r.expect(times(5, "429"), "/sliding")
}

func TestATokenBucketStartsFullThenPassesAtTheRate(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 6/60s, algorithm: token_bucket}]")
	equal(r, "statuses", r.atOnce(7, "/"), map[int]int{200: 6, 429: 1})
	for second := 1; second <= 30; second++ {
		r.wait(time.Second)
		equal(r, fmt.Sprint("passed at second ", second), r.send("/").Status == 200, second%10 == 0)
	}
}

func TestExactlyTheLimitPassesOfAThousandCallers(t *testing.T) {
	r := newRig(t)
	r.realTime = true
	r.start("limits: [{name: api, rate: 50/h}]")
	for range 10 {
		r.atOnce(100, "/many")
	}
	equal(r, "requests at the upstream", r.received.Load(), 50)
}
