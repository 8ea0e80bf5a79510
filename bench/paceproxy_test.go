package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// startPace runs "noren pace" with the arguments.
func startPace(b *testing.B, binary string, args ...string) (url string, running process) {
	address := freeAddress()
	command := program{args: append([]string{binary, "pace", "--listen", address}, args...)}
	running = command.start(b, anyCore, func() bool {
		conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address, running
}

// BenchmarkPaceWaitingBodies sends PUTs of 8 MiB all at once, to an API that refuses
// everything for its first five seconds.
func BenchmarkPaceWaitingBodies(b *testing.B) {
	binary := norentest.StaticBinary(b)
	body := make([]byte, 8<<20)
	for _, puts := range []int{100, 1000} {
		b.Run(fmt.Sprint("puts=", puts), func(b *testing.B) {
			for b.Loop() {
				var served atomic.Int64
				opensAt := sync.OnceValue(func() time.Time { return time.Now().Add(5 * time.Second) })
				api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					size, _ := io.Copy(io.Discard, r.Body)
					if wait := time.Until(opensAt()); wait > 0 {
						w.Header().Set("Retry-After", fmt.Sprintf("%.3f", wait.Seconds()))
						w.WriteHeader(http.StatusTooManyRequests)
					} else if size == int64(len(body)) {
						served.Add(1)
					}
				}))
				b.Cleanup(api.Close)
				url, proxy := startPace(b, binary, api.URL)

				var callers sync.WaitGroup
				for range puts {
					callers.Go(func() { put(b, url, body) })
				}
				callers.Wait()
				peakKiB := firstNumber(b, fmt.Sprintf("/proc/%d/status", proxy.pid), "VmHWM:")
				b.ReportMetric(float64(peakKiB)*1024/1e6, "peak-MB")
				b.ReportMetric(float64(served.Load()), "served")
			}
		})
	}
}

func put(b *testing.B, url string, body []byte) {
	r, _ := http.NewRequestWithContext(b.Context(), http.MethodPut, url, bytes.NewReader(body))
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		b.Error(err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		b.Error(response.Status)
	}
}

// BenchmarkPaceSharedRate has three proxies share a rate through Redis, in front of
// nginx's limit_req at that rate with a burst of a fifth of a second.
func BenchmarkPaceSharedRate(b *testing.B) {
	const proxies, workersEach, length = 3, 10, 20 * time.Second
	binary := norentest.StaticBinary(b)
	for _, perSecond := range []int{25, 250} {
		b.Run(fmt.Sprint("rate=", perSecond), func(b *testing.B) {
			for b.Loop() {
				var served, refused atomic.Int64
				api := limitedByNginx(b, perSecond, &served, &refused)
				redis := "redis://" + redistest.Start(b).Addr
				var urls []string
				for range proxies {
					url, _ := startPace(b, binary, api, "--rate", fmt.Sprint(perSecond, "/s"), "--redis", redis)
					urls = append(urls, url)
				}

				ctx, cancel := context.WithTimeout(b.Context(), length)
				transport := &http.Transport{MaxIdleConnsPerHost: workersEach}
				var running sync.WaitGroup
				for i := range proxies * workersEach {
					running.Go(func() {
						for ctx.Err() == nil {
							succeeds(ctx, transport, urls[i%proxies])
						}
					})
				}
				running.Wait()
				cancel()
				b.ReportMetric(100*float64(served.Load())/length.Seconds()/float64(perSecond), "%-of-rate")
				b.ReportMetric(float64(refused.Load()), "429s")
			}
		})
	}
}

// limitedByNginx counts what nginx passes and refuses, since a proxy's retries would
// hide refusals from its callers.
func limitedByNginx(b *testing.B, perSecond int, served, refused *atomic.Int64) (url string) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refused" {
			refused.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		served.Add(1)
	}))
	b.Cleanup(backend.Close)
	address := freeAddress()
	block := fmt.Sprintf(`access_log off; limit_req_zone $binary_remote_addr zone=api:1m rate=%dr/s; limit_req_status 429;
server {
	listen %s;
	location / { limit_req zone=api burst=%d nodelay; error_page 429 /refused; proxy_pass %s; }
	location /refused { proxy_pass %[4]s; }
	location /up { return 200; }
}`, perSecond, address, perSecond/5, backend.URL)
	url = "http://" + address
	nginx(512, block).start(b, anyCore, func() bool { return succeeds(b.Context(), http.DefaultTransport, url+"/up") })
	return url
}
