package crash

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/test/internal/harness"
)

// Run these with -benchtime 1x: each takes its own rounds.

// clients returns the config of clients whose keys are their numbers.
func clients(n int) string {
	var text strings.Builder
	text.WriteString("clients:\n")
	for i := range n {
		fmt.Fprintf(&text, "  customer-%d: {keys: ['%d']}\n", i, i)
	}
	return text.String()
}

// A shopper calls a gateway as each of its clients in turn.
type shopper struct {
	*testing.B
	gateway *norentest.Server
	client  *http.Client
}

const connections = 64

func newShopper(b *testing.B, config string) *shopper {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	b.Cleanup(client.CloseIdleConnections)
	return &shopper{B: b, gateway: norentest.Launch(b, "serve", "-c", norentest.WriteConfig(b, config)), client: client}
}

func (s *shopper) call(key int) {
	r, _ := http.NewRequestWithContext(s.Context(), http.MethodGet, s.gateway.URL, nil)
	r.Header.Set("X-API-Key", strconv.Itoa(key))
	response, err := s.client.Do(r)
	if err != nil || response.StatusCode != http.StatusOK {
		s.Error(response, err)
		return
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}

func (s *shopper) callAsEach(clients int) { s.callInTurn(clients, clients) }

// callInTurn spreads some requests evenly over the first clients.
func (s *shopper) callInTurn(requests, clients int) {
	var load sync.WaitGroup
	for connection := range connections {
		load.Go(func() {
			for i := connection; i < requests && !s.Failed(); i += connections {
				s.call(i % clients)
			}
		})
	}
	load.Wait()
}

func (s *shopper) cpuSeconds() float64 {
	return harness.Metric(s, harness.Get(s, s.gateway.AdminURL()+"/metrics"), "process_cpu_seconds_total")
}

func onBothStores(b *testing.B, run func(b *testing.B, store func() (settings string, server *redistest.Server))) {
	b.Run("file", func(b *testing.B) { run(b, func() (string, *redistest.Server) { return "", nil }) })
	b.Run("redis", func(b *testing.B) {
		run(b, func() (string, *redistest.Server) {
			server := redistest.Start(b)
			return "store: {redis: 'redis://" + server.Addr + "'}\n", server
		})
	})
}

var scriptStats = regexp.MustCompile(`cmdstat_evalsha:calls=(\d+),usec=(\d+)`)

func scriptCallsAndTime(server *redistest.Server) (calls, microseconds float64) {
	found := scriptStats.FindStringSubmatch(server.Do("INFO", "commandstats"))
	calls, _ = strconv.ParseFloat(found[1], 64)
	microseconds, _ = strconv.ParseFloat(found[2], 64)
	return calls, microseconds
}

// BenchmarkUsageRecord compares a quota that keeps usage with one whose key has a part
// that rules it out. The two gateways take turns for long enough to fold their journals.
func BenchmarkUsageRecord(b *testing.B) {
	const keys, rounds = 10_000, 40
	b.Setenv("GOMAXPROCS", "1") // of the gateways
	onBothStores(b, func(b *testing.B, store func() (string, *redistest.Server)) {
		base := "upstream: " + norentest.Upstream(b, func(*http.Request) {}) + withAdmin + clients(keys)
		var shoppers [2]*shopper
		var servers [2]*redistest.Server
		var cpu [2]float64
		for i, key := range []string{"[client, method]", "client"} {
			var settings string
			settings, servers[i] = store()
			shoppers[i] = newShopper(b, base+settings+"limits: [{name: monthly, key: "+key+", quota: 1M/month}]")
			shoppers[i].callAsEach(keys)
			cpu[i] = -shoppers[i].cpuSeconds()
		}
		for b.Loop() {
			for round := range 2 * rounds {
				shoppers[round%2].callAsEach(keys)
			}
		}
		for i, s := range shoppers {
			cpu[i] += s.cpuSeconds()
		}
		b.ReportMetric(cpu[0]*1e6/keys/rounds, "without-µs")
		b.ReportMetric(cpu[1]/cpu[0], "cpu-ratio")
		if servers[0] != nil {
			callsWithout, timeWithout := scriptCallsAndTime(servers[0])
			callsWith, timeWith := scriptCallsAndTime(servers[1])
			b.ReportMetric(callsWith/callsWithout, "calls-ratio")
			b.ReportMetric(timeWith/timeWithout, "redis-ratio")
		}
	})
}

// BenchmarkReport times the command for 100,000 customers, and the calls of one of them
// before and meanwhile.
func BenchmarkReport(b *testing.B) {
	const keys = 100_000
	onBothStores(b, func(b *testing.B, store func() (string, *redistest.Server)) {
		settings, _ := store()
		s := newShopper(b, "upstream: "+norentest.Upstream(b, func(*http.Request) {})+withAdmin+clients(keys)+settings+
			"limits: [{name: monthly, key: client, quota: 1M/month}]")
		s.callAsEach(keys)
		for b.Loop() {
			atRest := s.timeCallsDuring(func() { <-time.After(3 * time.Second) })
			began := time.Now()
			meanwhile := s.timeCallsDuring(func() {
				if output, err := s.gateway.Admin("report", "monthly", "--csv"); err != nil || strings.Count(output, "\n") != keys+1 {
					b.Error(err, len(output))
				}
			})
			b.ReportMetric(time.Since(began).Seconds(), "report-s")
			b.ReportMetric(slices.Max(atRest), "slowest-at-rest-ms")
			b.ReportMetric(slices.Max(meanwhile), "slowest-meanwhile-ms")
		}
	})
}

func (s *shopper) timeCallsDuring(work func()) (milliseconds []float64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for pace := time.Tick(2 * time.Millisecond); ; {
		began := time.Now()
		s.call(0)
		milliseconds = append(milliseconds, time.Since(began).Seconds()*1000)
		select {
		case <-done:
			return milliseconds
		case <-pace:
		}
	}
}
