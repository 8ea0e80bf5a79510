package pace_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/pace"
)

const s = time.Second

// An api is a server in memory, on a test's fake clock.
type api struct {
	*testing.T
	pace.Transport
	began  time.Time
	handle func(n int, r *http.Request) *http.Response // n counts from 0

	mu       sync.Mutex
	arrivals []time.Duration
	refusals atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newLimiter() *noren.Limiter { return noren.New(noren.NewMemoryStore(noren.MemoryOptions{})) }

func simulate(t *testing.T, name string, test func(a *api)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			a := &api{T: t, began: time.Now()}
			a.Base = roundTripper(func(r *http.Request) (*http.Response, error) {
				a.mu.Lock()
				n := len(a.arrivals)
				a.arrivals = append(a.arrivals, time.Since(a.began))
				a.mu.Unlock()
				response := a.handle(n, r)
				if response == nil {
					return nil, r.Context().Err()
				}
				if response.StatusCode != http.StatusOK {
					a.refusals.Add(1)
				}
				return response, nil
			})
			test(a)
		})
	})
}

// reply builds a response. A line without a colon after its first word is the body.
func reply(status int, lines ...string) *http.Response {
	response := &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
	for _, line := range lines {
		if name, value, ok := strings.Cut(line, ": "); ok && !strings.ContainsAny(name, ` "{`) {
			response.Header.Add(name, value)
		} else {
			response.Body = io.NopCloser(strings.NewReader(line))
		}
	}
	return response
}

// first makes the API give one answer, and 200 from then on.
func (a *api) first(status int, lines ...string) {
	a.handle = func(n int, _ *http.Request) *http.Response {
		if n == 0 {
			return reply(status, lines...)
		}
		return reply(200)
	}
}

func (a *api) always(status int, lines ...string) {
	a.handle = func(int, *http.Request) *http.Response { return reply(status, lines...) }
}

// takesASecond makes the API answer every request with 200, after a second.
func (a *api) takesASecond() {
	a.handle = func(int, *http.Request) *http.Response {
		time.Sleep(s)
		return reply(200)
	}
}

func (a *api) request(ctx context.Context, method, path string, body io.Reader, headers ...string) *http.Request {
	r, err := http.NewRequestWithContext(ctx, method, "https://api.test"+path, body)
	if err != nil {
		a.Fatal(err)
	}
	r.Header = reply(0, headers...).Header //nolint:bodyclose // there is no body
	return r
}

// do checks the status that the caller gets, and returns the body.
func (a *api) do(want int, r *http.Request) string {
	a.Helper()
	response, err := a.RoundTrip(r)
	if err != nil {
		a.Errorf("%s: %v", r.URL.Path, err)
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != want || err != nil {
		a.Errorf("%s at %v: got %d, %v; want %d", r.URL.Path, time.Since(a.began), response.StatusCode, err, want)
	}
	return string(body)
}

func (a *api) get(want int, path string, headers ...string) string {
	a.Helper()
	return a.do(want, a.request(a.Context(), http.MethodGet, path, nil, headers...))
}

func (a *api) post(want int, path, body string) {
	a.Helper()
	a.do(want, a.request(a.Context(), http.MethodPost, path, strings.NewReader(body)))
}

// try sends a GET, whatever its status may be, and returns the transport's error.
func (a *api) try(ctx context.Context) error {
	response, err := a.RoundTrip(a.request(ctx, http.MethodGet, "/", nil))
	if response == nil {
		return err
	}
	if err != nil {
		a.Errorf("a response came with the error %v", err)
	}
	return response.Body.Close()
}

// getMany sends a number of requests from several goroutines. All must succeed.
func (a *api) getMany(goroutines, requests int) {
	var left atomic.Int64
	left.Store(int64(requests))
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			for left.Add(-1) >= 0 {
				a.get(200, "/")
			}
		})
	}
	running.Wait()
}

// received checks how many requests have reached the API.
func (a *api) received(want int) {
	a.Helper()
	if len(a.arrivals) != want {
		a.Errorf("requests arrived at %v, want %d of them", a.arrivals, want)
	}
}

// gaps checks the times between arrivals. Each may be longer than wanted by its
// jitter, and by a second if there is a margin.
func (a *api) gaps(margin time.Duration, want ...time.Duration) {
	a.Helper()
	if len(a.arrivals) != len(want)+1 {
		a.Fatalf("requests arrived at %v, want gaps of %v", a.arrivals, want)
	}
	for i, least := range want {
		gap := a.arrivals[i+1] - a.arrivals[i]
		if most := least + least/4 + margin + 40*time.Millisecond; gap < least || gap > most || least > 0 && gap == least {
			a.Errorf("requests arrived at %v, want gaps of a little over %v", a.arrivals, want)
		}
	}
}

func (a *api) tookNoTime() {
	a.Helper()
	if took := time.Since(a.began); took != 0 {
		a.Errorf("it took %v", took)
	}
}
