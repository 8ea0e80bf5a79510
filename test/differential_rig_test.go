package test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/engine"
	connections "github.com/noren/noren/internal/network/admission"
	bytebudget "github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/match"
)

const everyKindOfLimit = twoClients + `
upstream: $UPSTREAM
usage_path: /usage
cors_origins: ["https://a.test"]
routes: [{name: api, match: {path: /api/}, upstream: $UPSTREAM/v1/, strip_prefix: /api, set_headers: {Authorization: ours, Cookie: "", Host: inner.test}, allow_anonymous: true}]
limits:
  - {name: rate, rate: 100/h}
  - {name: quota, key: client, quota: 100/day}
  - {name: bytes, key: global, bandwidth: 10MB/day}
  - {name: slots, key: global, concurrency: 1}
  - {name: failures, rate: 100/h, count_if: {status: [401, 502]}}
  - {name: tight, rate: 1/h, match: {path: /tight}}
  - {name: login, rate: 1/h, count_if: {status: [401]}, ban: 1h, match: {path: /login}}
  - {name: points, rate: 1000/h, cost: {header: X-Cost, estimate: 10}, match: {path: /points}}
  - {name: tokens, quota: 1000/day, cost: {json: tokens, estimate: 20}, match: {path: /tokens}}
  - {name: keyed, key: ["query:k", "cookie:id", host, method, path], rate: 1/h, match: {path: /keyed}}
`

// A twin is a gateway whose counters start anew with each scenario. A rig would
// be too slow to start for that, and does not tell which lane took a request.
type twin struct {
	*gateway.Gateway
	address  string
	withLane bool
	upstream *actor
	settings map[bool]gateway.Settings // by whether the caller is trusted
	rules    map[bool]*rule.Set
	stderr   lines

	mu       sync.Mutex
	seen     transcript
	unlogged sync.WaitGroup
}

// A transcript is all that a connection brought about.
type transcript struct {
	Answers  [][]message
	Upstream []message
	Log      []accesslog.Record
	Counters []engine.KeyUsage

	inLane, outside int // requests
}

var atMidnight = engine.Options{Now: func() time.Time { return midnight }}

func newTwin(tb testing.TB, configText string, withLane bool, upstream *actor, upstreamAddress string) *twin {
	w := &twin{withLane: withLane, upstream: upstream, settings: map[bool]gateway.Settings{}, rules: map[bool]*rule.Set{}}
	for trusted, text := range map[bool]string{false: configText, true: proxied + configText} {
		c, err := config.Parse("noren.yaml", []byte(strings.ReplaceAll(text, "$UPSTREAM", "http://"+upstreamAddress)))
		must(tb, err)
		w.rules[trusted], err = c.Rules(config.Sources{})
		must(tb, err)
		upstreams := map[*match.Route]gateway.Upstream{nil: {URLs: c.Upstream, Timeout: c.UpstreamTimeout}}
		for _, route := range c.Routes {
			upstreams[&route.Route] = gateway.Upstream{URLs: route.Upstream, Timeout: c.UpstreamTimeout, StripPrefix: route.StripPrefix, SetHeaders: route.SetHeaders}
		}
		w.settings[trusted] = gateway.Settings{Traffic: w, Upstreams: upstreams}
	}
	port := openPort(tb)
	callers := connections.NewTable(1000, bytebudget.New(bytebudget.DefaultBytes), time.Minute)
	w.Gateway = gateway.New(diagnostics.New(&w.stderr), callers, 100)
	w.address = port.Addr().String()
	w.Configure(w.settings[false])
	w.Open(port, nil, withLane)
	var serving sync.WaitGroup
	serving.Go(func() { _ = w.Serve() })
	tb.Cleanup(func() {
		w.CutOff()
		w.Drain()
		serving.Wait()
	})
	return w
}

func (w *twin) Carried(byFastLane bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unlogged.Add(1)
	if byFastLane {
		w.seen.inLane++
	} else {
		w.seen.outside++
	}
}

func (w *twin) UpstreamResponded(string, string, time.Duration) {}

func (w *twin) UpstreamFailed(string, string) {}

// Write takes a line of the access log.
func (w *twin) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.unlogged.Done()
	var record accesslog.Record
	err := json.Unmarshal(line, &record)
	w.seen.Log = append(w.seen.Log, record)
	return len(line), err
}

func (w *twin) play(t *testing.T, s scenario, pieces cutter) transcript {
	settings := w.settings[s.proxied]
	settings.Door.Engine = engine.New(w.rules[s.proxied], noren.NewMemoryStore(noren.MemoryOptions{}), atMidnight)
	settings.Door.AccessLog = w
	w.Configure(settings)
	w.upstream.prepare(s, pieces, w.withLane) // only the lane is given leftovers: they must make no difference

	answers := call(t, w.address, s, pieces)
	await(t, "a line in the log for each request", &w.unlogged)
	await(t, "the close of connections with leftovers", &w.upstream.spoilt)
	if strings.Contains(w.stderr.String(), "panic") {
		t.Fatal(w.stderr.String())
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.seen
	w.seen = transcript{}
	seen.Answers = answers
	seen.Upstream = w.upstream.takeReceived()
	seen.Counters = counters(t, settings.Door.Engine, seen.Log)
	return seen
}

// counters returns how the callers in a log stand under each limit.
func counters(t *testing.T, e *engine.Engine, log []accesslog.Record) (standings []engine.KeyUsage) {
	var callers []string
	for _, record := range log {
		callers = append(callers, record.IP.String(), record.Client)
	}
	slices.Sort(callers)
	for _, caller := range slices.Compact(callers) {
		for _, limit := range e.Rules().Rules {
			if key, err := e.ParseKey(t.Context(), limit, []string{caller}); err == nil {
				standing, err := e.Inspect(t.Context(), limit, key[0])
				must(t, err)
				standings = append(standings, standing)
			}
		}
	}
	return standings
}

func await(t *testing.T, what string, group *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
}
