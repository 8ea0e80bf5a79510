package test

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/rule/key"
)

type problem struct {
	Type, Title, Detail string
	Status              int
	Violated            []string `json:"violated-policies"`
}

const twoLayers = `limits:
  - {name: minute, rate: 100/1m}
  - {name: 10 s, rate: 2/10s, burst: 3}
  - {name: everyone, key: global, rate: 1000/s}
`

func TestEachDialectIsSpeltAsSpecified(t *testing.T) {
	for dialects, want := range map[string][]string{
		"": {
			"X-RateLimit-Limit: 3", "X-RateLimit-Remaining: 2", fmt.Sprint("X-RateLimit-Reset: ", midnight.Unix()+6),
			`RateLimit: minute;a=99;w=60, "10 s";a=2;w=5`, `RateLimit-Policy: minute;q=100;w=60, "10 s";q=2;w=10`, "Retry-After:",
		},
		"headers: [draft-8]": {
			`RateLimit: "minute";r=99;t=60, "10 s";r=2;t=5`, `RateLimit-Policy: "minute";q=100;w=60, "10 s";q=2;w=10`, "X-RateLimit-Limit:",
		},
		"headers: [draft-6]": {
			"RateLimit-Limit: 3", "RateLimit-Remaining: 2", "RateLimit-Reset: 5", "RateLimit-Policy: 100;w=60, 2;w=10", "RateLimit:",
		},
		"headers: []": {"X-RateLimit-Limit:", "RateLimit:", "RateLimit-Policy:"},
	} {
		t.Run(dialects, func(t *testing.T) {
			r := start(t, twoLayers+dialects)
			r.wait(300 * time.Millisecond)
			r.expectHeaders(r.send("/").Header, want...)
			r.expectHeaders(r.expect("200 200 429", "/").Header, "Retry-After: 5")
		})
	}
}

func TestARefusalNamesItsLimitsAndGivesTheLongestWait(t *testing.T) {
	r := start(t, `limits:
  - {name: short, rate: 1/1500ms}
  - {name: long, rate: 1/1m}
  - {name: roomy, rate: 9/h}`)
	r.expect("200", "/")
	r.wait(700 * time.Millisecond)
	refusal := r.expect("429", "/")
	r.expectHeaders(refusal.Header, "Retry-After: 60", "Cache-Control: no-store", "Content-Type: application/problem+json",
		"X-RateLimit-Limit: 1", "X-RateLimit-Remaining: 0", fmt.Sprint("X-RateLimit-Reset: ", midnight.Unix()+60))
	equal(r, "the body", decode[problem](r, refusal.Body), problem{
		Type: "https://iana.org/assignments/http-problem-types#quota-exceeded", Title: "Too Many Requests", Status: 429,
		Detail: "The limit is used up. Try again in 60 s.", Violated: []string{"long", "short"},
	})
	equal(r, "the limit logged", r.logged(2)[1].By, "long")
}

func TestRetryAfterIsTrueToTheSecond(t *testing.T) {
	for _, algorithm := range []string{"sliding_window", "fixed_window", "token_bucket", "leaky_bucket"} {
		t.Run(algorithm, func(t *testing.T) {
			r := start(t, "limits: [{name: api, rate: 1/7s, algorithm: "+algorithm+"}]")
			r.expect("200", "/")
			for _, pause := range []time.Duration{0, time.Microsecond, 999 * time.Millisecond, 2500 * time.Millisecond} {
				r.wait(pause)
				r.wait(r.expect("429", "/").retryAfter() - time.Second)
				r.expectHeaders(r.expect("429", "/").Header, "Retry-After: 1")
				r.wait(time.Second)
				r.expect("200", "/")
			}
		})
	}
}

func TestThereIsNoRetryAfterWhenWaitingCannotHelp(t *testing.T) {
	r := start(t, "limits: [{name: api, rate: 3/1m, cost: 4}]")
	r.expectHeaders(r.expect("429", "/").Header, "Retry-After:", "X-RateLimit-Remaining: 3")
}

func TestALimitMayChooseItsStatusAndBody(t *testing.T) {
	r := start(t, `limits:
  - {name: json, rate: 0/s, match: {path: /json}, status: 403, body: '{"error": "quota"}'}
  - {name: text, rate: 0/s, match: {path: /text}, body: <b>slow down</b>}
  - {name: everyone, key: global, rate: 1/h, match: {path: /busy}, status: 503}`)
	custom := r.expect("403", "/json")
	r.expectHeaders(custom.Header, "Content-Type: application/json")
	equal(r, "the body", custom.Body, `{"error": "quota"}`)
	r.expectHeaders(r.expect("429", "/text").Header, "Content-Type: text/plain; charset=utf-8")
	r.expectHeaders(r.expect("200", "/busy").Header, "RateLimit:", "X-RateLimit-Limit:")
	r.expectHeaders(r.expect("503", "/busy").Header, "RateLimit: everyone;a=0;w=3600", "Retry-After: 3600")
}

func TestTheUpstreamsOwnHeadersStayOnlyIfStricter(t *testing.T) {
	const theirDate = "Mon, 01 Jan 2001 00:00:00 GMT"
	r := newRig(t)
	r.realTime = true
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Date", theirDate)
		w.Header().Set("X-RateLimit-Limit", "5000")
		w.Header().Set("X-RateLimit-Remaining", req.URL.RawQuery)
		w.Header().Set("X-RateLimit-Reset", "978307260")
		w.Header().Set("RateLimit", "db;a=7;w=1, API;a=1;w=1")
		w.Header().Set("RateLimit-Policy", "not a list!")
	}
	r.start("limits: [{name: api, rate: 10/day, algorithm: fixed_window}]")
	r.expectHeaders(r.send("/?3").Header, "X-RateLimit-Limit: 5000", "X-RateLimit-Remaining: 3", "X-RateLimit-Reset: 978307260", "Date: "+theirDate)

	ours := r.send("/?4000").Header
	r.expectHeaders(ours, "X-RateLimit-Limit: 10", "RateLimit-Policy: api;q=10;w=86400")
	_, others, _ := strings.Cut(ours.Get("RateLimit"), ", ")
	equal(r, "the upstream's policies", others, "db;a=7;w=1")
	reset, _ := strconv.ParseInt(ours.Get("X-RateLimit-Reset"), 10, 64)
	equal(r, "the reset's seconds past midnight", reset%86400, 0)
	equal(r, "the date is on the reset's clock", ours.Get("Date") != theirDate, true)
}

func TestABrowserCanReadItsRefusalAndPreflightsCostTheKeyNothing(t *testing.T) {
	const origin = "Origin: https://app.example.com"
	const exposed = "Access-Control-Expose-Headers: Retry-After, X-Request-Id, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy"
	r := start(t, twoClients+`cors_origins: ["https://App.example.com:443/"]
limits: [{name: api, key: client, rate: 2/h, on_missing_key: reject}]`)
	r.expect("200 200 429", "OPTIONS /", origin, "Access-Control-Request-Method: PUT")
	r.expect("401", "OPTIONS /", origin)
	r.expectHeaders(r.expect("200 200", "PUT /", origin, asA).Header, exposed, "Access-Control-Allow-Origin:")
	r.expectHeaders(r.expect("429", "PUT /", origin, asA).Header, exposed,
		"Access-Control-Allow-Origin: https://app.example.com", "Access-Control-Allow-Credentials: true", "Vary: Origin")
	r.expectHeaders(r.expect("429", "PUT /", "Origin: https://evil.example", asA).Header,
		"Access-Control-Allow-Origin:", "Access-Control-Expose-Headers:")
}

func TestTheAccessLogDescribesEachRequest(t *testing.T) {
	r := start(t, "clients: {a: {keys: [key-a], plan: pro}}\nlimits: [{name: api, key: client, rate: 1/h}]")
	r.wait(1500 * time.Microsecond)
	refusal := r.expect("200 429", `POST /a"b%0A?q=1`, asA, "Host: api.test")
	got := r.logged(2)[1]
	got.DurationMS = 0
	want := accesslog.Record{
		Time: r.now(), IP: netip.MustParseAddr("127.0.0.1"), Client: "a", Plan: "pro", Method: "POST", Host: "api.test",
		Path: `/a"b%0A`, Status: 429, Bytes: int64(len(refusal.Body)), Limit: "REJECTED", By: "api", Key: "a",
		RequestID: refusal.Header.Get("X-Request-Id"), Keys: map[string]string{"header:X-Api-Key": string(key.AppendDigest(nil, "key-a"))},
	}
	equal(r, "the size of the request's body", got.RequestBytes, new(int64(0)))
	got.RequestBytes = nil
	equal(r, "the record", fmt.Sprint(got), fmt.Sprint(want))
}

func TestWhatACallerWritesStaysTextInTheAccessLog(t *testing.T) {
	r := start(t, `
routes: [{name: items, match: {path: "/items/{id}"}}]
limits: [{name: 'say "no"', key: "param:id", rate: 0/s}]`)
	r.expect("429", "/items/%22%7D%0A%7B%5C%3C%E2%80%A8%FF")
	got := r.logged(1)
	equal(r, "the lines", len(got), 1)
	equal(r, "the limit", got[0].By, `say "no"`)
	equal(r, "the key", got[0].Key, "\"}\n{\\<\u2028\ufffd")
}

func TestAStalledLogNeverStallsTraffic(t *testing.T) {
	r := newRig(t)
	reader, writer := io.Pipe()
	r.stdout = writer
	r.handler = func(http.ResponseWriter, *http.Request) {}
	r.start("limits: []")
	r.expect(times(40, "200"), "/"+strings.Repeat("<", 60_000))
	go func() { _, _ = io.Copy(io.Discard, reader) }()
	r.says(1, "The access log lost")
	r.must(writer.Close())
}
