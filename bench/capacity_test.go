package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// The backend has 20 workers, and each request takes one of them 50 ms.
const (
	workerCount    = 20
	workLength     = 50 * time.Millisecond
	fullThroughput = 400

	// What is measured begins this long after the overload does.
	adapting  = 5 * time.Second
	measuring = 10 * time.Second
)

const overloadConfig = `
upstream: %s
access_log: off
trusted_proxies: [127.0.0.1]
capacity: {concurrency: auto, weights: {pro: 4}}
clients:
  pro: {keys: [pro], plan: pro}
  free: {keys: [free]}
  noisy: {keys: [noisy]}
  polite: {keys: [polite]}
`

// BenchmarkOverload runs the simulation's main cases on real sockets, with a real gateway.
func BenchmarkOverload(b *testing.B) {
	shareFileLimit(b)
	b.Run("lone", func(b *testing.B) {
		o := offerOverload(b, map[string]float64{"noisy": 3 * fullThroughput})["noisy"]
		b.ReportMetric(100*float64(len(o.served))/measuring.Seconds()/fullThroughput, "%throughput")
		b.ReportMetric(o.p99().Seconds()/o.calmP99.Seconds(), "p99-x")
	})
	for name, noisy := range map[string]string{"noisy": "noisy", "flood": ""} {
		b.Run(name, func(b *testing.B) {
			o := offerOverload(b, map[string]float64{noisy: 4 * fullThroughput, "polite": fullThroughput / 4})["polite"]
			b.ReportMetric(100*float64(len(o.served))/float64(o.sent), "%polite-served")
			b.ReportMetric(o.p99().Seconds()/o.calmP99.Seconds(), "p99-x")
		})
	}
	b.Run("weights", func(b *testing.B) {
		o := offerOverload(b, map[string]float64{"pro": 1.5 * fullThroughput, "free": 1.5 * fullThroughput})
		b.ReportMetric(100*float64(len(o["pro"].served))/float64(len(o["pro"].served)+len(o["free"].served)), "%pro")
	})
}

// An offered is what became of one tenant's requests.
type offered struct {
	mu      sync.Mutex
	sent    int
	served  []time.Duration
	calmP99 time.Duration
}

func (o *offered) p99() time.Duration {
	slices.Sort(o.served)
	return o.served[len(o.served)*99/100]
}

// offerOverload takes rates by API key. Requests without a key each have another address.
func offerOverload(b *testing.B, rates map[string]float64) map[string]*offered {
	b.ReportMetric(0, "ns/op") // hides it
	busy := make(chan struct{}, workerCount)
	backend := norentest.Upstream(b, func(*http.Request) {
		busy <- struct{}{}
		time.Sleep(workLength)
		<-busy
	})
	gateway := norentest.Launch(b, "serve", "-c", norentest.WriteConfig(b, fmt.Sprintf(overloadConfig, backend)))
	caller := &openLoop{url: gateway.URL, client: &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 4096}}}
	defer caller.client.CloseIdleConnections()

	calm := caller.offer(b.Context(), "polite", fullThroughput/2, 0, 5*time.Second)
	results := map[string]*offered{}
	var mu sync.Mutex
	var tenants sync.WaitGroup
	for key, rate := range rates {
		tenants.Go(func() {
			o := caller.offer(b.Context(), key, rate, adapting, measuring)
			o.calmP99 = calm.p99()
			mu.Lock()
			defer mu.Unlock()
			results[key] = o
		})
	}
	tenants.Wait()
	return results
}

// An openLoop sends requests at random times, whatever becomes of them.
type openLoop struct {
	url    string
	client *http.Client
}

// offer counts only the requests after the lead time. It goes on for a second after those,
// so that the queue does not drain while they wait.
func (l *openLoop) offer(ctx context.Context, key string, rate float64, lead, length time.Duration) *offered {
	o := new(offered)
	var requests sync.WaitGroup
	defer requests.Wait()
	began := time.Now()
	for at := time.Duration(0); at < lead+length+time.Second; at += time.Duration(rand.ExpFloat64() / rate * float64(time.Second)) {
		time.Sleep(time.Until(began.Add(at)))
		counts := at >= lead && at < lead+length
		requests.Go(func() {
			took, wasServed := l.send(ctx, key)
			o.mu.Lock()
			defer o.mu.Unlock()
			if counts {
				o.sent++
			}
			if counts && wasServed {
				o.served = append(o.served, took)
			}
		})
	}
	return o
}

func (l *openLoop) send(ctx context.Context, key string) (took time.Duration, wasServed bool) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, l.url, nil)
	request.Header.Set("X-Forwarded-For", fmt.Sprintf("198.18.%d.%d", rand.N(256), rand.N(256)))
	request.Header.Set("X-API-Key", key)
	began := time.Now()
	response, err := l.client.Do(request)
	if err != nil {
		return 0, false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return time.Since(began), response.StatusCode == http.StatusOK
}
