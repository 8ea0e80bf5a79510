package crash

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/test/internal/receiver"
)

const withAdmin = "\naccess_log: off\nadmin: {listen: '127.0.0.1:0'}\n"

func mustAdmin(t *testing.T, p *norentest.Server, args ...string) string {
	t.Helper()
	output, err := p.Admin(args...)
	if err != nil {
		t.Fatalf("%v: %v: %s", args, err, output)
	}
	return output
}

func TestAfterAKillTheReportIsAheadByAtMostTheRequestsInFlight(t *testing.T) {
	t.Parallel()
	const callers = 8
	var served atomic.Int64
	path := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) { served.Add(1) })+withAdmin+
		"limits: [{name: all, key: global, quota: 1M/lifetime}]")
	p := norentest.Launch(t, "serve", "-c", path)
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for err := error(nil); err == nil; {
				_, _, err = p.Get(http.DefaultClient, "/")
			}
		})
	}
	redistest.Eventually(t, "traffic", func() bool { return served.Load() > 500 })
	p.Kill()
	load.Wait()

	var lines []report.Line
	output := mustAdmin(t, norentest.Launch(t, "serve", "-c", path), "report", "all", "--json")
	if err := json.Unmarshal([]byte(output), &lines); err != nil || len(lines) != 1 {
		t.Fatal(err, output)
	}
	if ahead := lines[0].Used - served.Load(); ahead < 0 || ahead > callers {
		t.Errorf("%d were billed, and %d served", lines[0].Used, served.Load())
	}
}

func TestEventsGrantsAndBlocksOutlastAKill(t *testing.T) {
	t.Parallel()
	hook := receiver.Start(t)
	hook.Set(receiver.Hanging)
	path := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+withAdmin+hook.Config()+
		"limits: [{name: all, key: global, quota: 3/lifetime}]")
	p := norentest.Launch(t, "serve", "-c", path)
	mustAdmin(t, p, "grant", "all", "2", "--id", "order-1")
	p.Expect("200 200 200 200", "/")
	redistest.Eventually(t, "an attempt", func() bool { return hook.Attempts() > 0 })
	mustAdmin(t, p, "block", "ip", "127.0.0.0/8")
	p.Kill()

	p = norentest.Launch(t, "serve", "-c", path)
	p.Expect("403", "/")
	mustAdmin(t, p, "unblock", "ip", "127.0.0.0/8")
	mustAdmin(t, p, "grant", "all", "2", "--id", "order-1")
	p.Expect("200 429", "/")
	p.Kill()

	hook.Set(receiver.Up)
	norentest.Launch(t, "serve", "-c", path).Expect("429", "/")
	redistest.Eventually(t, "the events", func() bool { return len(hook.Events()) >= 2 })
	want := []string{"all global anonymous 80% used=4 limit=3 granted=2 01-01", "all global anonymous 100% used=5 limit=3 granted=2 01-01"}
	if got := hook.Events(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
