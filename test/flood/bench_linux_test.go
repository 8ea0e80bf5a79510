package flood

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"
)

// BenchmarkQueuedBodies reports the gateway's peak memory while POSTs of 1 MiB wait in
// a queue of 1,000. Run it with -benchtime 1x: each case takes up to 100 s.
func BenchmarkQueuedBodies(b *testing.B) {
	defer log.SetOutput(log.Writer())
	log.SetOutput(io.Discard) // the client logs each 503 that arrives before its request has left
	for _, test := range []struct {
		name, settings, rate, memory string
		callers, each                int
	}{
		{"1000", "", "10/s", "off", 1000, 1},
		{"10000-in-turns", "", "100/s", "off", 1000, 10},
		{"10000-at-once", "", "100/s", "off", 10_000, 1}, // most find the queue full
		{"1000-HTTP2", "$TLS", "100/s", "off", 1000, 1},
		{"capped-1000", "", "100/s", "256MiB", 1000, 1},
		{"capped-10000-at-once", "", "100/s", "256MiB", 10_000, 1},
	} {
		b.Run(test.name, func(b *testing.B) {
			for b.Loop() {
				g := startTarget(b, 20_000, test.settings+"\nlimits: [{name: api, queue: 1000, rate: "+test.rate+"}]", "GOMEMLIMIT="+test.memory)
				served := g.post(test.callers, test.each)
				b.ReportMetric(float64(served), "served")
				b.ReportMetric(g.peakMegabytes(), "peak-MB")
				if test.callers <= 1000 && served != test.callers*test.each {
					b.Errorf("only %d were served", served)
				}
			}
		})
	}
}

// post returns how many of the callers' requests got 200.
func (g *target) post(callers, each int) (served int) {
	client, body := g.clientFrom(g.Context(), greedy), make([]byte, 1<<20)
	client.Transport.(*http.Transport).MaxIdleConnsPerHost = callers
	var mu sync.Mutex
	var posting sync.WaitGroup
	for range callers {
		posting.Go(func() {
			for range each {
				r, _ := http.NewRequestWithContext(g.Context(), http.MethodPost, g.door.String(), bytes.NewReader(body))
				response, err := client.Do(r)
				if err != nil {
					continue
				}
				_ = response.Body.Close()
				if response.StatusCode == http.StatusOK {
					mu.Lock()
					served++
					mu.Unlock()
				}
			}
		})
	}
	posting.Wait()
	return served
}

func (g *target) peakMegabytes() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process.Cmd.Process.Pid))
	g.must(err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	g.must(err)
	return kibibytes * 1024 / 1e6
}

// BenchmarkSlowReaders checks the stall timeout over real sockets and in real time,
// which takes 100 s. Callers that read 16 KB/s must stay, and those that stall must go.
func BenchmarkSlowReaders(b *testing.B) {
	for b.Loop() {
		var reading sync.WaitGroup
		var targets []*target
		for _, settings := range []string{"", "fast_lane: false", "$TLS", "$TLS\nfast_lane: false"} {
			g := startTarget(b, fewDescriptors, settings+"\nlimits: []")
			targets = append(targets, g)
			g.openEndless() // and never read
			for _, from := range g.openEndless() {
				reading.Go(func() { g.readSlowly(from, 100*time.Second) })
			}
		}
		reading.Wait()
		for _, g := range targets {
			// Each response that goes on has a connection to the upstream.
			if n := g.metric("noren_budget_used_descriptors") - g.metric("noren_connections"); n != 3 {
				b.Errorf("%s: %v responses go on, want the 3 that are read", g.door, n)
			}
		}
	}
}

// openEndless starts an endless response on HTTP/1.1, on a WebSocket, and on HTTP/2 if there is TLS.
func (g *target) openEndless() (responses []io.Reader) {
	for _, text := range []string{"GET /endless" + floodHeaders + "\r\n", "GET /endless-socket" + asWebSocket} {
		conn, err := g.open(g.Context(), polite, text)
		g.must(err)
		g.must(conn.SetDeadline(time.Time{}))
		responses = append(responses, conn)
	}
	r, _ := http.NewRequestWithContext(g.Context(), http.MethodGet, g.door.String()+"/endless", nil)
	response, err := g.clientFrom(g.Context(), polite).Do(r)
	g.must(err)
	g.Cleanup(func() { _ = response.Body.Close() })
	return append(responses, response.Body)
}

func (g *target) readSlowly(from io.Reader, duration time.Duration) {
	piece, ticks := make([]byte, 1600), time.Tick(100*time.Millisecond)
	for end := time.Now().Add(duration); (<-ticks).Before(end); {
		if _, err := io.ReadFull(from, piece); err != nil {
			g.Errorf("a steady reader was cut off: %v", err)
			return
		}
	}
}
