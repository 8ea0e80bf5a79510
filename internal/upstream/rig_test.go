package upstream

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/http1"
	"github.com/noren/noren/internal/upstream/peertest"
)

const ok = "HTTP/1.1 200 OK\r\nKeep-Alive: timeout=60\r\nContent-Length: 2\r\n\r\nok"

func newPools(t *testing.T, options Options) *Pools {
	options.OnChange = func(*Replica, error) {}
	pools := NewPools(options)
	t.Cleanup(pools.Close)
	return pools
}

func groupOf(pools *Pools, hosts ...string) *Group {
	var urls []*url.URL
	for _, host := range hosts {
		urls = append(urls, &url.URL{Scheme: "http", Host: host})
	}
	return pools.Replace([][]*url.URL{urls})[0]
}

type patientCaller struct{}

func (patientCaller) Context() context.Context { return context.Background() }

func (patientCaller) CallerLeft() bool { return false }

func (patientCaller) Flush() {}

func (patientCaller) Inform(int, *http1.Header) {}

// post returns the response's body, or the error's text.
func post(g *Group, now time.Time) string {
	x := &Exchange{Request: Request{Method: http.MethodPost, Path: "/", Timeout: peertest.Patience}}
	if err := g.Forward(x, patientCaller{}, now); err != nil {
		return err.Error()
	}
	defer x.Response.Close()
	body, _ := io.ReadAll(&x.Response)
	return string(body)
}

// postLater returns a function that waits for the response, and checks its body.
func postLater(t *testing.T, g *Group) (expect func(want string)) {
	answer := make(chan string, 1)
	go func() { answer <- post(g, time.Now()) }()
	return func(want string) {
		t.Helper()
		if got := <-answer; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
