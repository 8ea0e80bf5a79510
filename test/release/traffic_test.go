package release

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func (s shell) start(name string, args ...string) *norentest.Process {
	s.Helper()
	return norentest.Start(s, s.command(name, args...))
}

func gatewayURL(t *testing.T, gateway *norentest.Process) string {
	t.Helper()
	return find(t, gateway.Await("Listening on"), `Listening on (\S+)`)
}

// stop ends a process as systemd and Kubernetes do.
func stop(t *testing.T, p *norentest.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	if err := p.Wait(); err != nil {
		t.Fatalf("%v, after:\n%s", err, p.Output())
	}
}

func freeAddress() string { return "127.0.0.1:" + redistest.FreePort() }

func status(t *testing.T, url string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// An upstream is an API that counts what reaches it.
type upstream struct {
	*testing.T
	url     string
	reached atomic.Int64
}

func newUpstream(t *testing.T) *upstream {
	u := &upstream{T: t}
	u.url = norentest.Upstream(t, func(*http.Request) { u.reached.Add(1) })
	return u
}

// expectAllowance checks that so many requests pass the gateways, in turn, and then none.
func (u *upstream) expectAllowance(allowed int, gateways ...string) {
	u.Helper()
	u.reached.Store(0)
	for i := range allowed + 2*len(gateways) {
		want := http.StatusOK
		if i >= allowed {
			want = http.StatusTooManyRequests
		}
		if got := status(u.T, gateways[i%len(gateways)]); got != want {
			u.Fatalf("request %d got %d, want %d", i+1, got, want)
		}
	}
	if reached := u.reached.Load(); reached != int64(allowed) {
		u.Fatalf("%d requests reached the upstream, want %d", reached, allowed)
	}
}

// expectLimiting runs a binary without a config, as the README does.
func expectLimiting(t *testing.T, binary string) {
	t.Helper()
	api := newUpstream(t)
	gateway := shell{T: t, dir: t.TempDir()}.start(binary, "serve", "--upstream", api.url, "--rate", "100/1m", "--listen", "127.0.0.1:0")
	api.expectAllowance(100, gatewayURL(t, gateway))
	stop(t, gateway)
}
