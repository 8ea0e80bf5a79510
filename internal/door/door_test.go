package door_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

// A front is a front door that notes which of its steps are called.
type front struct {
	door     door.Door
	settings door.Settings
	visit    door.Visit
	caller   context.Context
	failure  door.Answer // that Forward returns

	progress door.Progress
	steps    []string
	status   int
	headers  []byte
}

func newFront(tb testing.TB, text string, store noren.Store) *front {
	tb.Helper()
	c, err := config.Parse("noren.yaml", []byte("upstream: http://127.0.0.1:9001\n"+text))
	if err != nil {
		tb.Fatal(err)
	}
	rules, err := c.Rules(config.Sources{})
	if err != nil {
		tb.Fatal(err)
	}
	return &front{
		door:     door.Door{Log: diagnostics.New(io.Discard)},
		settings: door.Settings{Engine: engine.New(rules, store, engine.Options{})},
		caller:   tb.Context(),
	}
}

func newStore() noren.Store { return noren.NewMemoryStore(noren.MemoryOptions{}) }

var order = request.Request{
	Method: "GET", Host: "api.test", Target: "/Orders/42?full=1", Peer: netip.MustParseAddr("10.0.0.1"),
	Header: http.Header{"X-Api-Key": {"key-a"}, "X-Forwarded-For": {"2001:db8::1"}},
}

func (f *front) serve() {
	f.steps = f.steps[:0]
	f.progress.Reached.Store(false)
	f.door.Serve(f.caller, &f.settings, &f.visit, &door.Arrival{Request: order, Steps: f, Progress: &f.progress})
}

func (f *front) OnQueued() context.Context {
	f.steps = append(f.steps, "queue")
	return f.caller
}

func (f *front) CallerLeft() bool { return f.caller.Err() != nil }

func (f *front) OnCallerLeft() door.Answer {
	f.steps = append(f.steps, "hang up")
	return door.Answer{}
}

func (f *front) Forward() door.Answer {
	f.steps = append(f.steps, "forward")
	if !f.failure.IsSet() {
		f.progress.Reached.Store(true)
		f.status = http.StatusOK
		f.headers = f.visit.Headers(f.visit.Now()).Lines()
	}
	return f.failure
}

func (f *front) WriteAnswer(status int) {
	f.steps = append(f.steps, "answer")
	f.status = status
	f.headers = f.visit.Headers(f.visit.Now()).Lines()
	f.visit.Body()
}

func (f *front) End() (status int, bytes int64) {
	f.steps = append(f.steps, "end")
	return f.status, 0
}

func (f *front) expectHeader(t *testing.T, line string) {
	t.Helper()
	if !strings.Contains(string(f.headers), line+"\r\n") {
		t.Errorf("got %q, want %q", f.headers, line)
	}
}

func TestTheOrderOfTheSteps(t *testing.T) {
	// Each test looks at the second of two requests.
	for name, test := range map[string]struct {
		limit      string
		callerLeft bool
		failure    door.Answer
		want       []string
	}{
		"passed":           {limit: "rate: 2/s", want: []string{"forward", "end"}},
		"refused":          {limit: "rate: 1/s", want: []string{"answer", "end"}},
		"delayed":          {limit: "rate: 1/s, queue: 1", want: []string{"queue", "forward", "end"}},
		"left the queue":   {limit: "rate: 1/s, queue: 1", callerLeft: true, want: []string{"queue", "hang up", "end"}},
		"left, on a quota": {limit: "quota: 2/day", callerLeft: true, want: []string{"hang up", "end"}},
		"no response":      {limit: "rate: 2/s", failure: door.Unavailable("Down."), want: []string{"forward", "answer", "end"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFront(t, "limits: [{name: api, "+test.limit+"}]", newStore())
				f.serve()
				f.failure = test.failure
				if test.callerLeft {
					left, hangUp := context.WithCancel(t.Context())
					hangUp()
					f.caller = left
				}
				f.serve()
				if !slices.Equal(f.steps, test.want) {
					t.Errorf("got %q, want %q", f.steps, test.want)
				}
			})
		})
	}
}

func TestAnAnswersHeadersShowItsRefund(t *testing.T) {
	f := newFront(t, "limits: [{name: api, quota: 5/day}]", newStore())
	f.failure = door.Problem(http.StatusBadGateway, "Down.")
	f.serve()
	f.expectHeader(t, "X-RateLimit-Remaining: 5")
}

type brokenStore struct{}

func (brokenStore) Apply(context.Context, time.Time, []noren.Op, []noren.Decision) error {
	return noren.ErrFull
}

func TestARequestThatCannotBeCountedGets503(t *testing.T) {
	f := newFront(t, layered("1/h"), brokenStore{})
	f.serve()
	if f.status != http.StatusServiceUnavailable {
		t.Errorf("got %d", f.status)
	}
	f.expectHeader(t, "Retry-After: 1")
}

// A lateStore decides after a wait, as the Redis store does through a short outage.
type lateStore struct{ noren.Store }

func (s lateStore) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	time.Sleep(4 * time.Second)
	return s.Store.Apply(ctx, now, ops, out)
}

func TestHeadersStayTrueAfterAWaitForTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFront(t, "limits: [{name: api, rate: 1/1m}]", lateStore{newStore()})
		f.serve()
		f.expectHeader(t, fmt.Sprint("X-RateLimit-Reset: ", time.Now().Add(time.Minute).Unix()))
	})
}

func layered(rate string) string {
	return `trusted_proxies: [10.0.0.0/8]
clients: {a: {keys: [key-a]}}
routes: [{name: orders, match: {path: "/orders/{id}"}}]
limits:
  - {name: address, rate: 1000M/s, except: {path: /healthz}}
  - {name: key, key: client, rate: ` + rate + `, algorithm: token_bucket}
  - {name: order, key: ["header:X-API-Key", "param:id"], rate: 1000M/s, match: {route: orders}}`
}
