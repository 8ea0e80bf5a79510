package test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// holdUpstream makes the upstream wait, until release is called, before it runs
// then.
func (r *rig) holdUpstream(then http.HandlerFunc) (release func()) {
	held := make(chan struct{})
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-held:
			then(w, req)
		case <-req.Context().Done():
		}
	}
	release = sync.OnceFunc(func() { close(held) })
	r.Cleanup(release)
	return release
}

// overlapping sends n requests, and releases the upstream only when each of them
// has either reached it or been answered.
func (r *rig) overlapping(n int, line string, release func()) map[int]int {
	before := int(r.received.Load()) + strings.Count(r.access.String(), "\n")
	counts := make(chan map[int]int)
	go func() { counts <- r.atOnce(n, line) }()
	r.eventually("all to arrive", func() bool { return int(r.received.Load())+strings.Count(r.access.String(), "\n") == before+n })
	release()
	return <-counts
}

func answerWithStatus(w http.ResponseWriter, req *http.Request) {
	status, _ := strconv.Atoi(strings.TrimPrefix(req.URL.Path, "/"))
	w.WriteHeader(status)
}

const budget = "usage_path: /usage\nlimits: [{name: tokens, quota: 100000/day, cost: {json: usage.total_tokens, estimate: 400}}]\n"

func TestParallelCallsReserveTheirEstimates(t *testing.T) {
	r := newRig(t)
	release := r.holdUpstream(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"usage":{"total_tokens":100}}`) })
	r.start(strings.Replace(budget, "100000", "1000", 1))
	equal(r, "statuses", r.overlapping(10, "/", func() {
		r.expectHeaders(r.expect("429", "/").Header, "Retry-After: 1")
		release()
	}), map[int]int{200: 2, 429: 8})
	equal(r, "tokens used", r.used("tokens"), 200)
}

func TestACostIsReadFromEveryKindOfResponse(t *testing.T) {
	const document = `{"usage":{"total_tokens":7}}`
	for name, test := range map[string]struct {
		status int
		body   string
		want   int64
	}{
		"JSON":                 {200, document, 7},
		"JSON lines":           {200, `{"usage":{"total_tokens":1}}` + "\n" + document, 7},
		"an error with a cost": {500, document, 7},
		"an error without":     {500, "oops", 0},
		"a success without":    {200, "{}", 400},
		"more than is left":    {200, `{"usage":{"total_tokens":250000}}`, 250_000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.handler = func(w http.ResponseWriter, req *http.Request) {
				equal(r, "Accept-Encoding", req.Header.Get("Accept-Encoding"), "gzip")
				w.Header().Set("Content-Encoding", "gzip")
				w.WriteHeader(test.status)
				zipper := gzip.NewWriter(w)
				fmt.Fprint(zipper, test.body)
				_ = zipper.Close()
			}
			unzipper, err := gzip.NewReader(strings.NewReader(r.start(budget).send("/", "Accept-Encoding: br, gzip, zstd").Body))
			r.must(err)
			body, _ := io.ReadAll(unzipper)
			equal(r, "the body", string(body), test.body)
			equal(r, "tokens used", r.used("tokens"), test.want)
			if test.want == 400 {
				r.says(1, "the limit tokens charged its estimate")
			}
		})
	}
}

func TestACostInAHeaderShowsInTheSameResponse(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set(req.URL.RawQuery+"X-Cost", "29.5")
		_ = http.NewResponseController(w).Flush()
	}
	r.start("limits: [{name: points, rate: 100/h, cost: {header: X-Cost, estimate: 10}}]")
	r.expectHeaders(r.send("/").Header, "X-RateLimit-Remaining: 70")
	r.expectHeaders(r.send("/?"+http.TrailerPrefix).Header, "X-RateLimit-Remaining: 60")
	r.expectHeaders(r.send("/").Header, "X-RateLimit-Remaining: 10")
}

func TestAStreamedAnswerCostsWhatItSaysEvenIfTheCallerHangsUp(t *testing.T) {
	const events = 200
	for name, eventsRead := range map[string]int{"to the end": events, "hanging up midway": 3, "hanging up at once": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			next := make(chan struct{}) // each event is sent only once the last has arrived
			r.handler = func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for range events {
					<-next
					fmt.Fprintf(w, "data: {\"text\":%q,\"usage\":null}\n\n", strings.Repeat("word ", 250))
					_ = http.NewResponseController(w).Flush()
				}
				fmt.Fprint(w, "data: {\"usage\":{\"total_tokens\":50000}}\n\ndata: [DONE]\n\n")
			}
			conn, stream := r.start(budget).dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
			r.eventually("the request", func() bool { return r.received.Load() == 1 })
			for range eventsRead {
				next <- struct{}{}
				r.readUntil(stream, "data: ")
			}
			if eventsRead == events {
				r.readUntil(stream, "data: [DONE]")
			}
			r.must(conn.Close())
			close(next)
			r.logged(1)
			equal(r, "tokens used", r.used("tokens"), 50_000)
		})
	}
}

func (r *rig) readUntil(from *bufio.Reader, prefix string) {
	for line := ""; !strings.HasPrefix(line, prefix); {
		var err error
		line, err = from.ReadString('\n')
		r.must(err)
	}
}

func TestHangingUpDoesNotAvoidACostInATrailer(t *testing.T) {
	r := newRig(t)
	hungUp := make(chan struct{})
	r.handler = func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-hungUp
		fmt.Fprint(w, strings.Repeat("x", 10<<20))
		w.Header().Set(http.TrailerPrefix+"X-Cost", "50000")
	}
	conn, stream := r.start("usage_path: /usage\nlimits: [{name: points, quota: 9/day, cost: {header: X-Cost}}]").dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	r.readUntil(stream, "begun")
	r.must(conn.Close())
	close(hungUp)
	r.logged(1)
	equal(r, "points used", r.used("points"), 50_000)
}

func TestACallThatTimesOutCostsItsEstimate(t *testing.T) {
	r := newRig(t)
	r.holdUpstream(echoHandler)
	r.start(budget+"upstream_timeout: 500ms").expect("504", "/")
	equal(r, "tokens used", r.used("tokens"), 400)
}

func TestAnAbandonedStreamIsNotReadForEver(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintln(w, `{"usage":{"total_tokens":5}}`)
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	}
	conn, stream := r.start(budget + "upstream_timeout: 1s").dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	r.readUntil(stream, "{")
	r.must(conn.Close())
	r.logged(1)
	equal(r, "tokens used", r.used("tokens"), 400)
}

const login = "limits: [{name: login, rate: 5/15m, count_if: {status: [401, 403]}, ban: 1h}]"

func TestOnlyFailedLoginsCountAndFiveEarnABan(t *testing.T) {
	r := newRig(t)
	r.handler = answerWithStatus
	r.expectHeaders(r.start(login).expect(times(100, "200"), "/200").Header, "X-RateLimit-Remaining: 5")
	r.expect(times(5, "401"), "/401")
	equal(r, "Retry-After", r.expect("429", "/200").retryAfter(), time.Hour)
	r.wait(59 * time.Minute)
	r.stop()
	equal(r, "Retry-After", r.run().expect("429", "/200").retryAfter(), time.Minute)
	equal(r, "requests at the upstream", r.received.Load(), 105)
	r.wait(time.Minute)
	r.expect("200", "/200")
}

func TestParallelLoginsEarnABanOnlyIfTheyAreWrong(t *testing.T) {
	for status, afterwards := range map[int]string{200: "200", 401: "429"} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t)
			release := r.holdUpstream(answerWithStatus)
			equal(r, "statuses", r.start(login).overlapping(20, fmt.Sprint("/", status), release), map[int]int{status: 5, 429: 15})
			r.expect(afterwards, "/200")
		})
	}
}

func TestHangingUpDoesNotHideAFailedLogin(t *testing.T) {
	r := newRig(t)
	r.holdUpstream(answerWithStatus)
	conn, _ := r.start("usage_path: /usage\n" + login).dial("GET /401 HTTP/1.1\r\nHost: a\r\n\r\n")
	r.eventually("the request", func() bool { return r.received.Load() == 1 })
	r.must(conn.Close())
	r.logged(1)
	r.reload("usage_path: /usage\n" + strings.Replace(login, "ban: 1h", "except: {path: /usage}", 1))
	equal(r, "attempts counted", r.used("login"), 1)
}

func TestConcurrencyRefusesWithoutSpendingAndFreesAtOnce(t *testing.T) {
	for key, status := range map[string]int{"ip": 429, "global": 503} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t)
			release := r.holdUpstream(echoHandler)
			r.start("usage_path: /usage\nlimits: [{name: slots, concurrency: 2, key: " + key + "}, {name: q, quota: 99/day}]")
			equal(r, "statuses", r.overlapping(6, "/", func() {
				r.expectHeaders(r.send("/").Header, "Retry-After: 1", `RateLimit-Policy: slots;q=2;qu="concurrent-requests", q;q=99;w=86400`)
				release()
			}), map[int]int{200: 2, status: 4})
			equal(r, "quota used", r.used("q"), 2)
			r.expect(times(20, "200"), "/")
		})
	}
}

func TestLimitsOnOneCounterMayAllowDifferentConcurrency(t *testing.T) {
	r := newRig(t)
	release := r.holdUpstream(echoHandler)
	r.start(`limits:
  - {name: all, counter: zone, concurrency: 4}
  - {name: few, counter: zone, concurrency: 2, match: {path: /few}}`)
	equal(r, "statuses", r.overlapping(3, "/few", func() {
		equal(r, "statuses elsewhere", r.overlapping(3, "/", release), map[int]int{200: 2, 429: 1})
	}), map[int]int{200: 2, 429: 1})
}

func TestAHangUpOrATimeoutFreesTheSlot(t *testing.T) {
	const oneSlot = "limits: [{name: slots, concurrency: 1}]\n"
	r := newRig(t)
	r.holdUpstream(echoHandler)
	conn, _ := r.start(oneSlot).dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	r.eventually("the request", func() bool { return r.received.Load() == 1 })
	r.reload(oneSlot + "upstream_timeout: 20ms")
	r.expect("429", "/")
	r.must(conn.Close())
	r.logged(2)
	r.expect("504 504 504", "/")
}
