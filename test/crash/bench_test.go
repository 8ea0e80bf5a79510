package crash

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// cpuPerRequest runs a gateway under 64 connections and 10,000 keys, and returns
// all the CPU time that it took, in microseconds a request.
func cpuPerRequest(b *testing.B, config string, requests int) float64 {
	s := newShopper(b, config)
	s.callInTurn(requests, 10_000)
	p := s.gateway
	p.Signal(syscall.SIGTERM)
	_ = p.Wait()
	return float64((p.Cmd.ProcessState.UserTime()+p.Cmd.ProcessState.SystemTime())/time.Microsecond) / float64(requests)
}

// BenchmarkDurableQuota compares a gateway with a rate limit and the same with a
// quota added, in interleaved rounds. It reports the median of the paired ratios.
func BenchmarkDurableQuota(b *testing.B) {
	b.Setenv("GOMAXPROCS", "1") // of the gateway
	plain := "upstream: " + norentest.Upstream(b, func(*http.Request) {}) + "\naccess_log: off\nlimits:\n" +
		"  - {name: rate, key: header:X-API-Key, rate: 1000/s}\n"
	durable := plain + "  - {name: quota, key: header:X-API-Key, quota: 1M/month}\n"
	for b.Loop() {
		var ratios, costs []float64
		for range 7 {
			without := cpuPerRequest(b, plain, 64_000)
			ratios = append(ratios, cpuPerRequest(b, durable, 64_000)/without)
			costs = append(costs, without)
		}
		slices.Sort(ratios)
		slices.Sort(costs)
		b.ReportMetric(ratios[len(ratios)/2], "x-CPU")
		b.ReportMetric(costs[len(costs)/2], "plain-µs/request")
	}
}

// BenchmarkSavedRate compares a gateway whose rate is saved each second with one
// whose window is just too short for that. Each pair runs at the same time, to meet
// the same machine, and the result is the median of the pairs' ratios.
func BenchmarkSavedRate(b *testing.B) {
	b.Setenv("GOMAXPROCS", "1") // of the gateway
	const requests = 200_000
	config := "upstream: " + norentest.Upstream(b, func(*http.Request) {}) + "\naccess_log: off\n" +
		"limits: [{name: rate, key: header:X-API-Key, rate: 2000/%s}]"
	for b.Loop() {
		var ratios, costs []float64
		for range 7 {
			var saved, unsaved float64
			var pair sync.WaitGroup
			pair.Go(func() { saved = cpuPerRequest(b, fmt.Sprintf(config, "5m"), requests) })
			pair.Go(func() { unsaved = cpuPerRequest(b, fmt.Sprintf(config, "59s"), requests) })
			pair.Wait()
			ratios = append(ratios, saved/unsaved)
			costs = append(costs, unsaved)
		}
		slices.Sort(ratios)
		slices.Sort(costs)
		b.Logf("ratios: %.3f", ratios)
		b.ReportMetric(ratios[len(ratios)/2], "x-CPU")
		b.ReportMetric(costs[len(costs)/2], "unsaved-µs/request")
	}
}

func BenchmarkStartWithAHundredThousandClients(b *testing.B) {
	var text strings.Builder
	text.WriteString("upstream: http://127.0.0.1:9001\nlimits: [{name: q, key: client, quota: 10k/month, plans: {pro: 1M/month}}]\nclients:\n")
	for i := range 100_000 {
		fmt.Fprintf(&text, "  c%d: {keys: [\"sha256:%064x\"], plan: pro, timezone: Asia/Tokyo, starts: 2026-01-%02d}\n", i, i, 1+i%31)
	}
	config := norentest.WriteConfig(b, text.String())
	norentest.Binary(b) // so that the build is not timed
	for b.Loop() {
		p := norentest.Launch(b, "serve", "-c", config)
		p.Signal(syscall.SIGTERM)
		_ = p.Wait()
	}
}
