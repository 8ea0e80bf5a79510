package engine_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// A verdict is the comparable part of an [engine.Verdict].
type verdict struct {
	result     engine.Result
	reason     engine.Reason
	by         string
	delay      time.Duration
	retryAfter time.Duration
}

var passed = verdict{result: engine.Passed}

func verdictOf(ev *engine.Evaluation) verdict {
	v := &ev.Verdict
	got := verdict{result: v.Result, reason: v.Reason, delay: v.Delay, retryAfter: v.RetryAfter}
	if v.By != nil {
		got.by = v.By.Name
	}
	return got
}

func rejected(reason engine.Reason, by string, retryAfter time.Duration) verdict {
	return verdict{result: engine.Rejected, reason: reason, by: by, retryAfter: retryAfter}
}

func withHeader(h http.Header) request.Request {
	r := order
	r.Header = h
	return r
}

func TestVerdicts(t *testing.T) {
	preflight := withHeader(http.Header{"Origin": {"https://app.test"}, "Access-Control-Request-Method": {"POST"}})
	preflight.Method = http.MethodOptions

	// Each test sends its request once for each verdict, all at the same moment.
	for name, test := range map[string]struct {
		limits  string
		request request.Request
		want    []verdict
	}{
		"a rate refuses until its window has passed": {
			"{name: a, rate: 1/m}", order,
			[]verdict{passed, rejected(engine.OverLimit, "a", time.Minute)},
		},
		"the longest wait is to blame": {
			"{name: a, rate: 1/m}, {name: b, quota: 1/day}, {name: c, rate: 1/h}", order,
			[]verdict{passed, rejected(engine.OverLimit, "b", 24*time.Hour)},
		},
		"a cost that never fits": {
			"{name: a, rate: 1/m, cost: 2}", order,
			[]verdict{rejected(engine.OverLimit, "a", noren.Never)},
		},
		"a queue delays, then refuses": {
			"{name: a, rate: 1/s, queue: 1}", order,
			[]verdict{passed, {result: engine.Delayed, by: "a", delay: time.Second}, rejected(engine.OverLimit, "a", time.Second)},
		},
		"a held slot makes it busy": {
			"{name: a, concurrency: 1}", order,
			[]verdict{passed, rejected(engine.Busy, "a", time.Second)},
		},
		"a ban": {
			"{name: a, rate: 1/m, ban: 1h}", order,
			[]verdict{passed, rejected(engine.Banned, "a", time.Hour)},
		},
		"a dry run only says what it would do": {
			"{name: a, rate: 1/s, queue: 1, dry_run: true}", order,
			[]verdict{passed, {result: engine.DelayedDryRun, by: "a"}, {result: engine.RejectedDryRun, reason: engine.OverLimit, by: "a"}},
		},
		"a dry run's refusal keeps an enforced delay": {
			"{name: a, rate: 1/s, queue: 5}, {name: b, rate: 1/h, dry_run: true}", order,
			[]verdict{passed, {result: engine.RejectedDryRun, reason: engine.OverLimit, by: "b", delay: time.Second}},
		},
		"of rules that share a counter, the tighter is to blame": {
			"{name: a, counter: c, rate: 5/m, burst: 5}, {name: b, counter: c, rate: 5/m, burst: 1}", order,
			[]verdict{passed, rejected(engine.OverLimit, "b", 12*time.Second)},
		},
		"an exception": {
			"{name: a, rate: 0/m, except: {method: GET}}", order,
			[]verdict{passed},
		},
		"a missing key counts by address": {
			"{name: a, key: client, rate: 1/m}", withHeader(http.Header{}),
			[]verdict{passed, rejected(engine.OverLimit, "a", time.Minute)},
		},
		"a missing key is skipped": {
			"{name: a, key: client, rate: 0/m, on_missing_key: skip}", withHeader(http.Header{}),
			[]verdict{passed},
		},
		"a missing key is rejected, and still counts against its address": {
			"{name: a, key: client, rate: 9/m, on_missing_key: reject}, {name: b, rate: 1/m}", withHeader(http.Header{}),
			[]verdict{rejected(engine.MissingKey, "a", 0), rejected(engine.OverLimit, "b", time.Minute)},
		},
		"a key given twice": {
			`{name: a, key: "header:X-Tenant", rate: 9/m}`, withHeader(http.Header{"X-Tenant": {"1", "2"}}),
			[]verdict{rejected(engine.Malformed, "", 0)},
		},
		"a key given twice, under a dry run": {
			`{name: a, key: "header:X-Tenant", rate: 9/m, dry_run: true}`, withHeader(http.Header{"X-Tenant": {"1", "2"}}),
			[]verdict{{result: engine.RejectedDryRun, reason: engine.Malformed, by: "a"}},
		},
		"a preflight spends a rate, but no quota": {
			"{name: a, quota: 0/day}, {name: b, rate: 1/m}", preflight,
			[]verdict{passed, rejected(engine.OverLimit, "b", time.Minute)},
		},
		"a plan may be unlimited": {
			"{name: a, key: client, rate: 0/m, plans: {pro: unlimited}}", order,
			[]verdict{passed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := engine.New(rulesOf(t, proClient+"limits: ["+test.limits+"]"), newStore(), atMidnight)
			for i, want := range test.want {
				if got := verdictOf(decide(t, e, test.request)); got != want {
					t.Errorf("request %d got %+v, want %+v", i+1, got, want)
				}
			}
		})
	}
}

type brokenStore struct{}

func (brokenStore) Apply(context.Context, time.Time, []noren.Op, []noren.Decision) error {
	return noren.ErrFull
}

func TestAFailingStoreRejectsUnlessAllRulesAreDryRuns(t *testing.T) {
	for limits, want := range map[string]verdict{
		"{name: a, rate: 1/m}, {name: b, rate: 1/m, dry_run: true}":                                               rejected(engine.StoreUnavailable, "", 0),
		`{name: a, key: "header:X-Team", rate: 1/m, on_missing_key: reject}, {name: b, rate: 1/m, dry_run: true}`: rejected(engine.MissingKey, "a", 0),
		"{name: b, rate: 1/m, dry_run: true}":                                                                     passed,
	} {
		ev := decide(t, build(t, "limits: ["+limits+"]", brokenStore{}), order)
		if got := verdictOf(ev); got != want || ev.Verdict.StoreErr == nil {
			t.Errorf("%s: got %+v and the error %v, want %+v", limits, got, ev.Verdict.StoreErr, want)
		}
	}
}
