package demo

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// crowdClients are the crowd's own, so that it spends nothing of alice's or bob's.
const crowdClients = `  acme: {keys: [acme-key], plan: pro}
  globex: {keys: [globex-key], plan: pro}
  initech: {keys: [initech-key], plan: pro}
`

var crowd = []struct {
	address, key, path string
	gap                time.Duration // on average
}{
	{"192.0.2.10", "acme-key", "/orders", 400 * time.Millisecond},
	{"192.0.2.77", "globex-key", "/search", 500 * time.Millisecond},
	{"198.51.100.4", "initech-key", "/report", 1200 * time.Millisecond},
	{"198.51.100.23", "", "/hello", 9 * time.Second},
	{"203.0.113.66", "", "/prices", 700 * time.Millisecond},
}

// Crowd sends the requests of a few simulated callers to the gateway at url, until
// ctx ends.
func Crowd(ctx context.Context, url string) {
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	var requests sync.WaitGroup
	defer requests.Wait()
	const step = 50 * time.Millisecond
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, caller := range crowd {
			r, err := http.NewRequestWithContext(ctx, http.MethodGet, url+caller.path, nil)
			if err != nil || rand.N(caller.gap) >= step {
				continue
			}
			r.Header.Set("X-Forwarded-For", caller.address)
			if caller.key != "" {
				r.Header.Set("X-API-Key", caller.key)
			}
			requests.Go(func() {
				if response, err := transport.RoundTrip(r); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			})
		}
	}
}
