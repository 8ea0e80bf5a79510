package rpc

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/policy"
	"github.com/noren/noren/test/internal/harness"
)

// patience bounds every call.
const patience = 30 * time.Second

var midnight = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A layout is where noren stands between a client and the service.
type layout struct {
	name string

	isMiddleware    bool
	withoutFastLane bool
	callerTLS       bool
	upstreamTLS     bool
}

var (
	plainGateway = layout{name: "no TLS"}
	standardLane = layout{name: "no fast lane", withoutFastLane: true}
	middleware   = layout{name: "middleware", isMiddleware: true}

	layouts = []layout{
		plainGateway,
		standardLane,
		{name: "TLS from the caller", callerTLS: true},
		{name: "TLS to the upstream", upstreamTLS: true},
		{name: "TLS on both sides", callerTLS: true, upstreamTLS: true},
		middleware,
	}
)

// A rig is a client, noren and the service, which the client's own library serves.
type rig struct {
	*testing.T
	layout
	dialect dialect

	clockStart atomic.Pointer[time.Time] // until it is set, the limits' clock stands at midnight

	service service
	client  client
	url     string
	gateway *server.Server // nil behind the middleware
	stop    func()
	access  harness.Log
}

func newRig(t *testing.T, l layout, d dialect) *rig {
	t.Parallel()
	return &rig{T: t, layout: l, dialect: d}
}

// forEach runs a test for each dialect in each layout.
func forEach(t *testing.T, some []layout, test func(*rig)) {
	t.Parallel()
	for _, l := range some {
		for _, d := range dialects {
			t.Run(l.name+"/"+d.name, func(t *testing.T) { test(newRig(t, l, d)) })
		}
	}
}

// start completes a config. One that names an upstream does not get the service.
func (r *rig) start(text string) *rig {
	r.Helper()
	if r.isMiddleware {
		r.startMiddleware(text)
	} else {
		r.startGateway(text)
	}
	r.client = r.dialect.dial(r.T, r.url)
	return r
}

func (r *rig) writeConfig(text string) (path string) {
	path = norentest.WriteConfig(r.T, text)
	must(r.T, os.WriteFile(filepath.Join(filepath.Dir(path), "loopback.pem"), harness.Certificate(), 0o600))
	return path
}

func (r *rig) now() time.Time {
	if start := r.clockStart.Load(); start != nil {
		return midnight.Add(time.Since(*start))
	}
	return midnight
}

func (r *rig) startMiddleware(text string) {
	limits, err := policy.Load(r.writeConfig(text), policy.Options{AccessLog: &r.access, Now: r.now})
	must(r.T, err)
	r.Cleanup(func() { _ = limits.Close() })
	handler := r.service.connectHandler()
	if r.dialect.options == nil {
		handler = r.service.grpcServer()
	}
	r.url = r.serveHTTP(limits.Middleware(handler))
}

func (r *rig) startGateway(text string) {
	if !strings.Contains(text, "upstream:") {
		text += "\nupstream: " + r.startUpstream()
	}
	text += fmt.Sprintf("\nlisten: 127.0.0.1:0\nadmin: {listen: \"127.0.0.1:0\"}\nfast_lane: %t", !r.withoutFastLane)
	if r.callerTLS {
		text += "\ntls: {cert: loopback.pem, key: loopback.pem}"
	}
	if r.upstreamTLS {
		text += "\nupstream_ca: loopback.pem"
	}
	r.run(text)
	r.url = r.gateway.URL()
}

func (r *rig) run(text string) {
	path := r.writeConfig(text)
	load := func() (*config.Config, error) { return config.Load(path) }
	r.gateway, r.stop = harness.Serve(r.T, server.Options{Load: load, Stdout: &r.access, Stderr: r.Output(), Now: r.now})
}

func (r *rig) startUpstream() (url string) {
	if r.dialect.options != nil {
		return r.serveHTTP(r.service.connectHandler())
	}
	scheme := "http://"
	var options []grpc.ServerOption
	if r.upstreamTLS {
		scheme = "https://"
		options = append(options, grpc.Creds(credentials.NewTLS(harness.Certificate().ServerConfig())))
	}
	listener := r.listen("127.0.0.1:0")
	upstream := r.service.grpcServer(options...)
	go func() { _ = upstream.Serve(listener) }()
	r.Cleanup(upstream.Stop)
	return scheme + listener.Addr().String()
}

func (r *rig) serveHTTP(handler http.Handler) (url string) {
	s := httptest.NewUnstartedServer(handler)
	r.Cleanup(s.Close)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetHTTP2(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	if !r.upstreamTLS {
		s.Start()
		return s.URL
	}
	s.TLS = harness.Certificate().ServerConfig()
	s.TLS.NextProtos = []string{"h2", "http/1.1"}
	s.StartTLS()
	return s.URL
}

func (r *rig) call(k kind, words string) result {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return r.client(ctx, k, words)
}

func (r *rig) expect(k kind, words string, want result) {
	r.Helper()
	equal(r.T, string(k)+" "+words, r.call(k, words), want)
}

// success is the result of a call that the service has replied to.
func success(replies string) result { return result{Replies: replies, Trailer: trailerValue} }

func (r *rig) eventually(what string, happened func() bool) {
	r.Helper()
	redistest.Eventually(r.T, what, happened)
}

// logged waits for n lines of the access log, and returns the statuses of all.
func (r *rig) logged(n int) (statuses []int) {
	r.Helper()
	r.eventually("the access log", func() bool { return strings.Count(r.access.String(), "\n") >= n })
	for line := range strings.Lines(r.access.String()) {
		var record accesslog.Record
		must(r.T, json.Unmarshal([]byte(line), &record))
		statuses = append(statuses, record.Status)
	}
	return statuses
}

// expectLogged calls once, waits for the call's line in the log, and checks its status.
func (r *rig) expectLogged(k kind, words string, status int) result {
	r.Helper()
	before := len(r.logged(0))
	got := r.call(k, words)
	equal(r.T, "the logged status of "+string(k)+" "+words, r.logged(before + 1)[before], status)
	return got
}

func (r *rig) metrics() string {
	r.Helper()
	return harness.Get(r.T, r.gateway.AdminURL()+"/metrics")
}

// metric returns the value of one of the gateway's series.
func (r *rig) metric(series string) float64 {
	r.Helper()
	return harness.Metric(r.T, r.metrics(), series)
}

// readFile returns a file of the checkout.
func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(norentest.Checkout(t), path))
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
