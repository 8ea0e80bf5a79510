package manual

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/server"
)

// refuseOnce sets API to a gateway that refuses the next request, and admits one
// that comes after Retry-After has passed.
func refuseOnce(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	t.Cleanup(api.Close)
	// The gateway's clock stands still until the example has started and asked.
	var requests atomic.Int64
	var began atomic.Pointer[time.Time]
	start := time.Now()
	gateway, err := server.New(server.Options{
		Load: func() (*config.Config, error) {
			return config.Parse("noren.yaml", []byte("listen: 0\nupstream: "+api.URL+"\nlimits: [{name: api, rate: 1/2s}]"))
		},
		Stdout: writerFunc(func(lines []byte) {
			if requests.Add(int64(strings.Count(string(lines), "\n"))) > 1 {
				began.CompareAndSwap(nil, new(time.Now()))
			}
		}),
		Stderr: io.Discard,
		Now: func() time.Time {
			if at := began.Load(); at != nil {
				return start.Add(time.Since(*at) + 500*time.Millisecond) // the log line came a little late
			}
			return start
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- gateway.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil || requests.Load() != 3 {
			t.Errorf("the gateway saw %d requests, want the first, a refusal and one retry: %v", requests.Load(), err)
		}
	})
	t.Setenv("API", gateway.URL())
	run(t, "curl", "--silent", gateway.URL())
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestEveryWayOfCallingWaitsAndGetsIn(t *testing.T) {
	skipIfShort(t)
	for language, command := range map[string][]string{"sh": {"sh", "-c"}, "python": {"python3", "-c"}, "js": {"node", "-e"}} {
		t.Run(language, func(t *testing.T) {
			refuseOnce(t)
			all := blocks(t, language)
			example := all[slices.IndexFunc(all, func(block string) bool { return strings.Contains(block, "API") })]
			if output := run(t, command[0], command[1], example); strings.TrimSpace(output) != "hello" {
				t.Errorf("it printed %q", output)
			}
		})
	}
}
