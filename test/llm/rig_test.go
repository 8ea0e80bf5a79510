package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

// configFor puts a provider behind some limits, with each vendor's key where it belongs.
func configFor(providerURL, limits string) string {
	var models string
	if strings.Contains(limits, "cost: tokens") {
		models = `models: {"*-test": ` + prices + `}`
	}
	return fmt.Sprintf(`
access_log: off
usage_path: /budget
api_key: [bearer, "header:X-API-Key", "header:X-Goog-Api-Key"]
clients:
  ann: {keys: [%[1]s], group: research}
routes:
  - {name: anthropic, match: {path: /v1/messages}, upstream: %[2]q, set_headers: {X-API-Key: %[3]s}}
  - {name: google, match: {path: /v1beta/}, upstream: %[2]q, set_headers: {X-Goog-Api-Key: %[3]s}}
  - {name: openai, match: {path: /v1/}, upstream: %[2]q, set_headers: {Authorization: Bearer %[3]s}}
%[4]s
limits:
  %[5]s
`, callerKey, providerURL, providerKey, models, strings.TrimSpace(limits))
}

// A gateway is a noren process, and a client of it.
type gateway struct {
	*norentest.Server
	client *http.Client
}

func startGateway(tb testing.TB, config string) *gateway {
	return startBinary(tb, norentest.Binary(tb), config)
}

func startBinary(tb testing.TB, binary, config string) *gateway {
	cmd := exec.CommandContext(tb.Context(), binary, "serve", "-c", norentest.WriteConfig(tb, config), "--listen", "127.0.0.1:0")
	cmd.Env = append(os.Environ(), "ANN_KEY="+callerKey, "PROVIDER_KEY="+providerKey)
	g := &gateway{Server: norentest.StartServer(tb, cmd), client: &http.Client{Transport: &http.Transport{}}}
	tb.Cleanup(g.client.CloseIdleConnections)
	return g
}

func (g *gateway) request(ctx context.Context, method, path, body string) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, method, g.URL+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+callerKey)
	r.Header.Set("Content-Type", "application/json")
	return r
}

// do returns a status of 0, and the error's text, if there is no whole response.
func (g *gateway) do(r *http.Request) (status int, body string) {
	response, err := g.client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

func (g *gateway) mustPost(tb testing.TB, path, body string) string {
	tb.Helper()
	status, answer := g.do(g.request(tb.Context(), http.MethodPost, path, body))
	if status != http.StatusOK {
		tb.Fatalf("%s: %d %s", path, status, answer)
	}
	return answer
}

func (g *gateway) used(t *testing.T, limit string) int64 {
	t.Helper()
	_, body := g.do(g.request(t.Context(), http.MethodGet, "/budget", ""))
	var usage struct {
		Limits []struct {
			Name string
			Used int64
		}
	}
	if err := json.Unmarshal([]byte(body), &usage); err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	for _, l := range usage.Limits {
		if l.Name == limit {
			return l.Used
		}
	}
	t.Fatalf("the usage has no limit %s: %s", limit, body)
	return 0
}

// awaitUsed waits for a count, since a call is settled only after its response has ended.
func (g *gateway) awaitUsed(t *testing.T, limit string, want int64) {
	t.Helper()
	var got int64
	defer func() {
		if got != want {
			t.Errorf("the limit %s has counted %d, want %d", limit, got, want)
		}
	}()
	redistest.Eventually(t, "the count", func() bool {
		got = g.used(t, limit)
		return got == want
	})
}

// callAtOnce spreads chat calls over some gateways, and returns the bodies of those that
// got 429. The provider finishes no answer until all of them have been sent.
func callAtOnce(t *testing.T, p *provider, uses tokens, gateways []*gateway, calls int, body string) (refusals []string) {
	var unsent, running sync.WaitGroup
	var mu sync.Mutex
	unsent.Add(calls)
	p.behave(behaviour{uses: uses, pause: unsent.Wait})
	for i := range calls {
		running.Go(func() {
			sent := sync.OnceFunc(unsent.Done)
			defer sent()
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }})
			g := gateways[i%len(gateways)]
			switch status, answer := g.do(g.request(ctx, http.MethodPost, chatPath, body)); status {
			case http.StatusOK:
			case http.StatusTooManyRequests:
				mu.Lock()
				defer mu.Unlock()
				refusals = append(refusals, answer)
			default:
				t.Errorf("got %d %s", status, answer)
			}
		})
	}
	running.Wait()
	return refusals
}
