package forwardauth

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

func TestOnlyLoopbackAndTrustedProxiesAreAnswered(t *testing.T) {
	settings := rule.DefaultSettings()
	settings.Proxies.Trusted = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	rules, err := rule.NewSet(rule.Spec{Settings: settings})
	if err != nil {
		t.Fatal(err)
	}
	endpoint := New(diagnostics.New(io.Discard))
	endpoint.Configure(door.Settings{Engine: engine.New(rules, noren.NewMemoryStore(noren.MemoryOptions{}), engine.Options{})})
	for peer, want := range map[string]int{
		"127.0.0.1:1": http.StatusOK, "[::1]:1": http.StatusOK, "10.1.2.3:1": http.StatusOK, "[::ffff:10.1.2.3]:1": http.StatusOK,
		"192.0.2.1:1": http.StatusForbidden, "[2001:db8::1]:1": http.StatusForbidden, "": http.StatusForbidden,
	} {
		for _, path := range []string{"/", "/nginx", "/envoy/"} {
			question, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
			question.RemoteAddr = peer
			question.Header = http.Header{methodHeader: {"GET"}, targetHeader: {"/"}, request.XForwardedFor: {"127.0.0.1"}}
			if endpoint.ServeHTTP(answer, question); answer.Code != want {
				t.Errorf("%q at %s got %d, want %d", peer, path, answer.Code, want)
			}
		}
	}
}

func TestNginxIsHandedABodyThatFitsAHeader(t *testing.T) {
	for body, want := range map[string]string{"two\r\nlines": "two  lines", strings.Repeat("x", maxCarriedBody+1): ""} {
		answer := httptest.NewRecorder()
		refuseThroughNginx(answer, http.StatusTooManyRequests, []byte(body))
		if got := answer.Header().Get("X-Noren-Body"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyEnvoyIsSparedA503WhenMemoryIsFull(t *testing.T) {
	endpoint := New(diagnostics.New(io.Discard))
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	const roomForAConnectionAlone = 32 << 10
	table := admission.NewTable(100, budget.New(roomForAConnectionAlone), time.Minute)
	var serving sync.WaitGroup
	serving.Go(func() { _ = endpoint.Serve(httpserver.Listen(endpoint.Running, port, table)) })
	defer serving.Wait()
	defer endpoint.CutOff()

	for path, want := range map[string]int{"/": http.StatusServiceUnavailable, "/envoy/": http.StatusTooManyRequests} {
		redistest.Eventually(t, "the last connection to close", func() bool { return table.Stats().Used.Bytes == 0 })
		question, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+port.Addr().String()+path, nil)
		answer, err := http.DefaultClient.Do(question)
		if err != nil {
			t.Fatal(err)
		}
		_ = answer.Body.Close()
		if answer.StatusCode != want {
			t.Errorf("%s got %d, want %d", path, answer.StatusCode, want)
		}
	}
}
