package test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

var madeID = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

const (
	someTrace   = "5ce0e9a56015fec5aadfa328ae398115"
	inSomeTrace = "traceparent: 00-" + someTrace + "-ab54a98ceb1f0ad2-01"
)

// expectMadeID returns the one id of a message, which must be of noren's making.
func (r *rig) expectMadeID(header http.Header) string {
	r.Helper()
	id := strings.Join(header.Values("X-Request-Id"), " | ")
	if !madeID.MatchString(id) {
		r.Errorf("the id %q is not a random UUID", id)
	}
	return id
}

func TestOneIDJoinsTheCallerTheUpstreamAndTheLog(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 2/1m}]")
	made := r.expect("200", "/")
	id := r.expectMadeID(made.Header)
	r.expectHeaders(decode[echo](r, made.Body).Header, "X-Request-Id: "+id)
	first := r.logged(1)[0]
	equal(r, "the ids in the log", []string{first.RequestID, first.TraceID}, []string{id, ""})

	kept := r.expect("200", "/", "x-request-id: Order_7/a+b=", inSomeTrace)
	r.expectHeaders(kept.Header, "X-Request-Id: Order_7/a+b=")
	r.expectHeaders(decode[echo](r, kept.Body).Header, "X-Request-Id: Order_7/a+b=", inSomeTrace)
	equal(r, "the id in the log", r.logged(2)[1].RequestID, "Order_7/a+b=")

	refusedID := r.expectMadeID(r.expect("429", "/", inSomeTrace).Header)
	refused := r.logged(3)[2]
	equal(r, "the ids of the refusal", []string{refused.RequestID, refused.TraceID}, []string{refusedID, someTrace})
	equal(r, "an id is used twice", refusedID == id, false)

	r.expectHeaders(r.expect("400", "/%00", "X-Request-Id: malformed-1").Header, "X-Request-Id: malformed-1")
	equal(r, "the id of a malformed request", r.logged(4)[3].RequestID, "malformed-1")
}

func TestAnIllFormedIDIsReplaced(t *testing.T) {
	r := start(t, roomy)
	for _, headers := range [][]string{
		{"X-Request-Id: "},
		{`X-Request-Id: a","status":200`},
		{"X-Request-Id: " + strings.Repeat("a", 129)},
		{"X-Request-Id: a", "X-Request-Id: b"},
	} {
		got := r.expect("200", "/", headers...)
		id := r.expectMadeID(got.Header)
		r.expectHeaders(decode[echo](r, got.Body).Header, "X-Request-Id: "+id)
	}
}

func TestAnIDOfTheUpstreamsOwnReachesTheCallerBesideOurs(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Request-Id", strings.TrimPrefix(req.URL.Path, "/"))
	}
	r.start(roomy)
	r.expectHeaders(r.expect("200", "/ours", "X-Request-Id: ours").Header, "X-Request-Id: ours", "X-Upstream-Request-Id:")
	r.expectHeaders(r.expect("200", "/req_1", "X-Request-Id: ours").Header, "X-Request-Id: ours", "X-Upstream-Request-Id: req_1")
}

func TestTheUpstreamGetsNoSecondIDAndARouteMayWithholdIt(t *testing.T) {
	r := start(t, roomy+"\nupstream: $UPSTREAM\nroutes: [{match: {path: /partner}, upstream: $UPSTREAM, set_headers: {X-Request-Id: ''}}]")
	r.expectHeaders(r.seen("/", "X-Request-Id: a", "X_Request_Id: b").Header, "X-Request-Id: a", "X_Request_Id:")
	r.expectHeaders(r.seen("/", "X-Request-Id: a", "Connection: X-Request-Id").Header, "X-Request-Id: a")

	withheld := r.expect("200", "/partner", "X-Request-Id: a")
	r.expectHeaders(withheld.Header, "X-Request-Id: a")
	r.expectHeaders(decode[echo](r, withheld.Body).Header, "X-Request-Id:")
}

func TestRealProxiesCarryTheIDWithTheShippedExamples(t *testing.T) {
	for program := range realProxies {
		t.Run(program, func(t *testing.T) {
			r := newRig(t).startDeciding(decisionsOnly + "limits: [{name: once, rate: 1/h, match: {path: /once}}]")
			proxy := r.startProxy(program)
			passed := r.expectAt(proxy, "200", "/once", "X-Request-Id: not well-formed")
			id := r.expectMadeID(decode[echo](r, passed.Body).Header)
			if program == "nginx" {
				r.expectHeaders(passed.Header, "X-Request-Id: "+id)
			}
			r.expectHeaders(r.expectAt(proxy, "429", "/once", "X-Request-Id: mine", inSomeTrace).Header, "X-Request-Id: mine")

			log := r.logged(3) // the first line is of startProxy's request
			equal(r, "the ids in the log", []string{log[1].RequestID, log[2].RequestID, log[2].TraceID}, []string{id, "mine", someTrace})
		})
	}
}
