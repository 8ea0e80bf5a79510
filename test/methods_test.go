package test

import (
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

const (
	oneDelete = "limits: [{name: deletes, rate: 1/h, match: {method: DELETE}}]"
	asDelete  = "X-HTTP-Method-Override: DELETE"
)

// disguisedDeletes are request lines, each with a header.
var disguisedDeletes = [][2]string{
	{"POST /", asDelete},
	{"GET /", "X-HTTP-Method: delete"},
	{"POST /", "X-Method-Override: PUT, DELETE"},
	{"POST /?_method=DELETE", "X-Other: 1"},
	{"POST /?a=1&%5fMethod=%64elete", "X-Other: 1"},
	{"POST /?_method=PUT&_method=DELETE", "X-Other: 1"},
	{"POST /?a=1;.method=DELETE", "X-Other: 1"},
	{"POST /?_method[]=DELETE", "X-Other: 1"},
	{"DELETE /", "X-HTTP-Method-Override: GET"},
}

func TestNoMethodOverrideEscapesItsLimit(t *testing.T) {
	r := start(t, oneDelete)
	r.expectHeaders(r.seen("POST /", asDelete).Header, asDelete)
	for _, disguised := range disguisedDeletes {
		r.expect("429", disguised[0], disguised[1])
	}
	r.expect("200 200", "POST /?payment_method=DELETE", "X-HTTP-Method-Override: PUT")
	r.expect("400", "POST /?_method=A,B,C,D,E,F,G,H,DELETE")
}

func TestForwardAuthCountsMethodOverrides(t *testing.T) {
	r := newRig(t).startDeciding(decisionsOnly + oneDelete)
	r.expectDecisions("200", "DELETE /", "192.0.2.1")
	for _, disguised := range disguisedDeletes {
		r.expectDecisions("429", disguised[0], "192.0.2.1", disguised[1])
	}
	r.expectDecisions("400", "POST /", "192.0.2.1", "X_HTTP_Method_Override: DELETE")
}

func TestAnOverrideWithUnderscoresIsNotForwarded(t *testing.T) {
	r := start(t, oneDelete)
	r.expectHeaders(r.seen("POST /", "X_HTTP_Method_Override: DELETE").Header, "X_HTTP_Method_Override:")
}

func TestAMethodOverrideEarnsNoException(t *testing.T) {
	r := start(t, "limits: [{name: writes, rate: 0/h, except: {method: [GET, HEAD]}}]")
	r.expect("200", "GET /")
	r.expect("200", "HEAD /?_method=GET")
	r.expect("429", "POST /?_method=GET")
	r.expect("429", "GET /", asDelete)
}

func TestAMethodOverrideCountsOnTheRouteThatItLeadsTo(t *testing.T) {
	r := start(t, `routes: [{name: posts, match: {method: POST}}, {name: deletes, match: {method: DELETE}}]
limits:
  - {name: matched, rate: 0/h, match: {route: deletes, path: /matched}}
  - {name: excepted, rate: 0/h, match: {path: /excepted}, except: {route: posts}}
  - {name: keyed, key: route, rate: 1/h, match: {path: /keyed}}`)
	for _, path := range []string{"/matched", "/excepted"} {
		r.expect("200", "POST "+path)
		r.expect("429", "POST "+path, asDelete)
	}
	r.expect("200", "DELETE /keyed")
	r.expect("429", "POST /keyed", asDelete)
	r.expect("200", "POST /keyed")
}

func TestAMethodOverrideSpendsFromBothMethodsKeys(t *testing.T) {
	for _, amount := range []string{"rate: 1/h", "quota: 1/day"} {
		t.Run(amount, func(t *testing.T) {
			r := start(t, "limits: [{name: each, key: [ip, method], "+amount+"}]")
			r.expect("200", "POST /", asDelete)
			r.expect("429", "DELETE /")
			r.expect("429", "PUT /", asDelete)
			r.expect("429", "POST /?_method=INVENTED")
			r.expect("400", "GET /?_method=PUT", asDelete)
			r.expect("200", "PUT /")
		})
	}
}

func TestAMethodOverrideGivesBackBothItsSlots(t *testing.T) {
	r := start(t, "limits: [{name: each, key: method, concurrency: 1}]")
	for i, line := range []string{"POST /?_method=DELETE", "DELETE /", "POST /"} {
		r.expect("200", line)
		r.logged(i + 1)
	}
}

func TestARequestWithAnOverrideHeaderIsNoPreflight(t *testing.T) {
	r := start(t, "limits: [{name: daily, quota: 0/day}]")
	const origin, method = "Origin: https://app.example.com", "Access-Control-Request-Method: POST"
	r.expect("200", "OPTIONS /?_method=DELETE", origin, method)
	r.expect("429", "OPTIONS /", origin, method, asDelete)
}

func TestAReplayOfTheGatewaysLogCountsMethodOverrides(t *testing.T) {
	r := start(t, oneDelete)
	r.expect("200", "POST /", asDelete)
	r.wait(time.Second)
	r.expect("429", "POST /?_method=PUT,DELETE")
	r.logged(2)

	c, err := config.Load(r.path("noren.yaml"))
	r.must(err)
	log := logread.Input{Name: "own", Reader: strings.NewReader(r.access.String())}
	report, err := replay.Run(t.Context(), c, replay.Options{Inputs: []logread.Input{log}})
	r.must(err)
	equal(r, "the replay", report.Counts, replay.Counts{Passed: 1, Rejected: 1})
}

func TestTraceNeverReachesTheUpstream(t *testing.T) {
	r := start(t, "routes: [{set_headers: {Authorization: ours}}]\nlimits: [{name: daily, quota: 1/day}]")
	for i, line := range []string{"TRACE /", "trace /", "TRACK /", "POST /?_method=TRACE"} {
		refusal := r.expect("405", line)
		r.expectHeaders(refusal.Header, "Allow: GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS")
		r.logged(i + 1)
	}
	equal(r, "requests that reached the upstream", r.received.Load(), 0)
	r.expect("200 429", "/")
}
