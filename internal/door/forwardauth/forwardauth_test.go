package forwardauth

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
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
		for path := range refusersByPath {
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
