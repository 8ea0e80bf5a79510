package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

func TestReplayingTheGatewaysOwnLogReproducesItsDecisions(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/login" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	r.start(proxied + twoClients + `limits:
  - {name: address, rate: 12/10s}
  - {name: client, key: client, rate: 6/10s, algorithm: token_bucket, burst: 9}
  - {name: tenant, key: "header:X-Tenant", rate: 20/10s, algorithm: fixed_window, match: {path: /search}, cost: 5}
  - {name: logins, rate: 2/30s, match: {path: /login}, count_if: {status: [401]}, ban: 1m}
  - {name: daily, key: client, quota: 90/day}`)
	random := rand.New(rand.NewPCG(6, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	const requests = 800
	for i := range requests {
		r.send(pick("/", "/", "/search", "/a/../search?q=1", "POST /login", "/%73earch"),
			from(pick("203.0.113.1", "203.0.113.2", "2001:db8::1", "2001:db8::2")), pick(asA, asB, "X-Other: 1"), "X-Tenant: "+pick("t1", "t2"))
		r.eventually("the access log", func() bool { return strings.Count(r.access.String(), "\n") > i })
		r.wait(time.Duration(1+random.IntN(400_000)) * time.Microsecond)
	}

	c, err := config.Load(r.path("noren.yaml"))
	r.must(err)
	lines, records := strings.SplitAfter(r.access.String(), "\n"), r.logged(requests)
	refusers := map[string]bool{}
	var want replay.Counts
	// Equal counts after every few lines leave no room for errors that cancel out.
	for i, record := range records {
		if record.By == "" {
			want.Passed++
		} else {
			want.Rejected, refusers[record.By] = want.Rejected+1, true
		}
		if i%20 == 19 {
			log := logread.Input{Name: "own", Reader: strings.NewReader(strings.Join(lines[:i+1], ""))}
			report, err := replay.Run(t.Context(), c, replay.Options{Inputs: []logread.Input{log}})
			r.must(err)
			equal(r, fmt.Sprint("after line ", i+1), report.Counts, want)
		}
	}
	equal(r, "limits that refused something", len(refusers), len(c.Limits))
}
