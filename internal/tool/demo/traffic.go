package demo

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// simulatedClients are added to the config, so that the simulated callers spend
// nothing of alice's or bob's.
const simulatedClients = `  acme: {keys: [acme-key], plan: pro}
  globex: {keys: [globex-key], plan: pro}
  initech: {keys: [initech-key], plan: pro}
  hooli: {keys: [hooli-key]}
  umbrella: {keys: [umbrella-key], plan: partner}
`

// A simulatedCaller asks for one path at random moments.
type simulatedCaller struct {
	address      string
	apiKey       string // empty for none
	path         string
	meanInterval time.Duration
}

var simulatedCallers = []simulatedCaller{
	{address: "192.0.2.10", apiKey: "acme-key", path: "/orders", meanInterval: 400 * time.Millisecond},
	{address: "192.0.2.77", apiKey: "globex-key", path: "/search", meanInterval: 500 * time.Millisecond},
	{address: "198.51.100.4", apiKey: "initech-key", path: "/report", meanInterval: 1200 * time.Millisecond},
	{address: "198.51.100.9", apiKey: "hooli-key", path: "/orders", meanInterval: 7 * time.Second},
	{address: "198.51.100.23", path: "/hello", meanInterval: 9 * time.Second},
	{address: "203.0.113.66", path: "/prices", meanInterval: 700 * time.Millisecond},
}

// An overload is three times what the API can take.
const (
	overloadLength   = 30 * time.Second
	overloadInterval = meanWork / workers / 3
)

// SimulateTraffic sends the requests of a few simulated callers to the gateway at url, until
// ctx ends. A POST to /overload makes one of them flood the API.
func (a *API) SimulateTraffic(ctx context.Context, url string) {
	transport := &http.Transport{MaxIdleConnsPerHost: 1024}
	defer transport.CloseIdleConnections()
	var requests sync.WaitGroup
	defer requests.Wait()
	const tick = 5 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var overloadEnd time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.overload:
			overloadEnd = time.Now().Add(overloadLength)
		case <-ticker.C:
		}
		if time.Now().Before(overloadEnd) {
			for range tick / overloadInterval {
				requests.Go(func() { floodingCaller().send(ctx, transport, url) })
			}
		}
		for _, caller := range simulatedCallers {
			// A chance of tick in meanInterval gives one request in each interval, on average.
			if rand.N(caller.meanInterval) < tick {
				requests.Go(func() { caller.send(ctx, transport, url) })
			}
		}
	}
}

// floodingCaller has many addresses, so that no limit stops it.
func floodingCaller() simulatedCaller {
	address := netip.AddrFrom4([4]byte{198, 18, byte(rand.N(4)), byte(rand.N(256))})
	return simulatedCaller{address: address.String(), apiKey: "umbrella-key", path: "/orders"}
}

// send ignores errors, since the request is only there to show on the dashboard.
func (c simulatedCaller) send(ctx context.Context, transport *http.Transport, url string) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url+c.path, nil)
	if err != nil {
		return
	}
	r.Header.Set("X-Forwarded-For", c.address)
	if c.apiKey != "" {
		r.Header.Set("X-API-Key", c.apiKey)
	}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}
