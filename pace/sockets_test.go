package pace_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/pace"
)

func refuse(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "0")
	http.Error(w, strings.Repeat("slow down ", 1000), http.StatusTooManyRequests)
}

func fetch(t *testing.T, transport http.RoundTripper, method, url string, body io.Reader) string {
	t.Helper()
	r, _ := http.NewRequestWithContext(t.Context(), method, url, body)
	response, err := transport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response.Status, err)
	}
	return string(text)
}

func TestRetriesReuseTheirConnection(t *testing.T) {
	var requests, connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1)%2 == 1 {
			refuse(w)
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	for range 100 { // a transport each, so that none learns to wait
		fetch(t, &pace.Transport{Base: server.Client().Transport}, "GET", server.URL, nil)
	}
	if requests.Load() != 200 || connections.Load() != 1 {
		t.Errorf("%d requests on %d connections", requests.Load(), connections.Load())
	}
}

func TestARefusalBeforeALargeBodyIsReadGetsAFreshReader(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= 3 {
			refuse(w)
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	if got := fetch(t, &pace.Transport{Base: server.Client().Transport}, "POST", server.URL, bytes.NewReader(make([]byte, 20e6))); got != "20000000" {
		t.Errorf("the server got %s bytes", got)
	}
}

func TestAnAttemptTimeoutSparesASlowBody(t *testing.T) {
	const timeout = time.Second
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto)
		_ = http.NewResponseController(w).Flush()
		<-time.After(timeout + timeout/4)
		fmt.Fprint(w, " to the end")
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	if got := fetch(t, &pace.Transport{Base: server.Client().Transport, AttemptTimeout: timeout}, "GET", server.URL, nil); got != "HTTP/2.0 to the end" {
		t.Errorf("got %q", got)
	}
}

// BenchmarkUnlimitedAPI is all that pacing adds to a request that nothing limits.
func BenchmarkUnlimitedAPI(b *testing.B) {
	response := reply(200, "Content-Type: application/json", "Content-Length: 40", "Date: Tue, 01 Jan 2030 00:00:00 GMT", //nolint:bodyclose // there is no body
		"Server: nginx", "Cache-Control: private", "Etag: abc", "Vary: Accept", "X-Request-Id: 1", "Strict-Transport-Security: max-age=1")
	transport := &pace.Transport{
		Base:   roundTripper(func(*http.Request) (*http.Response, error) { return response, nil }),
		OnWait: func(pace.Wait) { b.Error("it waited") },
	}
	r, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, "https://api.test/v1/orders/42?full=1", nil)
	r.Header.Set("Authorization", "Bearer 0123456789abcdef0123456789abcdef")
	b.ReportAllocs()
	for b.Loop() {
		_, _ = transport.RoundTrip(r) //nolint:bodyclose // there is no body
	}
}

func Example() {
	refusals := 1
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if refusals > 0 {
			refusals--
			w.Header().Set("Retry-After", "0.1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer api.Close()

	client := &http.Client{Transport: &pace.Transport{
		OnWait: func(w pace.Wait) { fmt.Println("retry", w.Retry, "-", w.Reason) },
	}}
	response, err := client.Get(api.URL) //nolint:noctx // an example
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output:
	// retry 1 - the server said when to return
	// 200 OK
}
