// Package harness has the parts that the rigs of several test packages share.
package harness

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/server"
)

// Serve runs a gateway in the test's process, until stop is called or the test ends.
func Serve(tb testing.TB, options server.Options) (gateway *server.Server, stop func()) {
	tb.Helper()
	gateway, err := server.New(options)
	must(tb, err)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- gateway.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Errorf("Run: %v", err)
		}
	})
	tb.Cleanup(stop)
	return gateway, stop
}

// Get returns the body of a response, whatever its status. It leaves no connection open.
func Get(tb testing.TB, url string) string {
	tb.Helper()
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, nil)
	must(tb, err)
	request.Close = true
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Do(request)
	must(tb, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(tb, err)
	return string(body)
}

// Metric returns the value of a series in a page of metrics.
func Metric(tb testing.TB, page, series string) float64 {
	tb.Helper()
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	if !found {
		tb.Fatalf("the metrics have no %s", series)
	}
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	must(tb, err)
	return value
}

// A Log keeps what is written to it. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
