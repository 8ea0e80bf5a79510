package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"github.com/noren/noren/test/internal/harness"
)

func TestRequestsThatFailToParseAreCountedAndNeverQuoted(t *testing.T) {
	r := start(t, adminOnLoopback+"limits: []")
	malformed := []string{
		"planted\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a\r\nplanted header\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: planted\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a\r\n\r\nplanted\r\n\r\n", // behind a good one
	}
	harmless := []string{"GET / HTTP/1.0\r\n\r\n", "OPTIONS * HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"}
	for _, text := range append(harmless, malformed...) {
		_, answers := r.dial(text)
		_, _ = io.Copy(io.Discard, answers)
	}
	r.expectMetrics(fmt.Sprint("noren_malformed_requests_total ", len(malformed)))
	r.says(1, "could not be parsed")
	if log := r.stderr.String(); strings.Count(log, "could not be parsed") != 1 || strings.Contains(log, "planted") {
		t.Errorf("the log:\n%s", log)
	}
}

const http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// metricValue also works when the gateway has TLS.
func (r *rig) metricValue(name string) float64 {
	r.Helper()
	return harness.Metric(r, harness.Get(r, r.server.AdminURL()+"/metrics"), name)
}

func TestRequestsThatFailToParseAreCountedUnderTLS(t *testing.T) {
	r := newRig(t).secure().start(adminOnLoopback + withTLS + "limits: []")
	r.dialTLSAs("http/1.1", "planted\r\n\r\n")
	conn, _ := r.dialTLSAs("h2", http2Preface)
	frames := http2.NewFramer(conn, nil)
	r.must(frames.WriteSettings())
	r.must(frames.WriteRawFrame(http2.FrameData, 0, 0, nil)) // no stream has the number 0
	r.eventually("both to be counted", func() bool { return r.metricValue("noren_malformed_requests_total") == 2 })
}

func TestRefusalsThatAnHTTP2CallerBlocksStillCountAgainstTheBudget(t *testing.T) {
	const streams, getRoot = 100, "\x82\x87\x84\x01\x01a" // GET https://a/ in HPACK
	r := newRig(t).secure().start(adminOnLoopback + withTLS + "limits: [{name: none, rate: 0/s}]")
	conn, _ := r.dialTLSAs("h2", http2Preface)
	frames := http2.NewFramer(conn, nil)
	r.must(frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0}))
	for i := range uint32(streams) {
		r.must(frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: []byte(getRoot), EndStream: true, EndHeaders: true}))
	}
	r.logged(streams)
	if used := r.metricValue("noren_budget_used_bytes"); used < streams*16<<10 {
		t.Errorf("only %v bytes are held", used)
	}
	r.must(conn.Close())
	r.eventually("the bytes to be released", func() bool { return r.metricValue("noren_budget_used_bytes") == 0 })
}

// More of them wait than the budget spares memory for.
func TestQueuedBodiesArriveWholeWhetherReadAheadOrNot(t *testing.T) {
	r := newRig(t)
	body := strings.Repeat("0123456789", 100_000)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		if got, _ := io.ReadAll(req.Body); string(got) != body {
			w.WriteHeader(http.StatusBadRequest)
		}
	}
	r.start("limits: [{name: queue, rate: 50/s, queue: 40}]")
	statuses := make(chan int)
	for i := range 40 {
		go func() {
			request := r.request("POST /", strings.NewReader(body))
			if i%2 == 0 {
				request.ContentLength = -1
			}
			statuses <- r.do(request).Status
		}()
	}
	for range 40 {
		equal(r, "the status", <-statuses, http.StatusOK)
	}
}
