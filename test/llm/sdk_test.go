package llm

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/internal/norentest"
)

// sdks is a Node process that calls through the vendors' SDKs.
type sdks struct {
	*norentest.Process
	stdin io.Writer
}

// An order is one call for testdata/sdks.cjs to make.
type order struct {
	API                string         `json:"api"`
	URL                string         `json:"url"`
	Key                string         `json:"key"`
	Params             map[string]any `json:"params"`
	HangUpAtFirstEvent bool           `json:"hangUpAtFirstEvent"`
}

// A result is what the SDK's user has seen.
type result struct {
	Seen  []string // a plain answer's text, or a word for each event
	Error struct {
		Class   string // "foreign" unless it is one of the SDK's own
		Status  int
		Message string
	}
}

func startSDKs(t *testing.T) *sdks {
	if testing.Short() {
		t.Skip("-short: this needs Node and the vendors' SDKs")
	}
	t.Parallel()
	modules := filepath.Join(norentest.Checkout(t), ".tools", "sdks", "node_modules")
	if _, err := os.Stat(modules); err != nil {
		t.Fatalf("run scripts/test-tools to install the SDKs: %v", err)
	}
	cmd := exec.CommandContext(t.Context(), "node", "testdata/sdks.cjs")
	// The SDKs would take keys and addresses from the rest of the environment.
	cmd.Env = []string{"NODE_PATH=" + modules, "PATH=" + os.Getenv("PATH")}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return &sdks{Process: norentest.Start(t, cmd), stdin: stdin}
}

func (s *sdks) begin(o order) { _ = json.NewEncoder(s.stdin).Encode(o) }

func (s *sdks) hangUp() { _, _ = fmt.Fprintln(s.stdin, "hang up") }

func (s *sdks) result(t *testing.T) (r result) {
	t.Helper()
	const prefix = "result "
	_, line, _ := strings.Cut(s.ReadUntil(prefix), prefix)
	if err := json.Unmarshal([]byte(line), &r); err != nil {
		t.Fatalf("%v: %s", err, line)
	}
	return r
}

func (s *sdks) call(t *testing.T, o order) result {
	t.Helper()
	s.begin(o)
	return s.result(t)
}

var streamed = map[string]any{"stream": true}

var (
	openAITokens    = tokens{input: 11, cached: 130, written: 170, output: 190, thoughts: 230}
	anthropicTokens = tokens{input: 13, cached: 170, written: 190, writtenForAnHour: 230, output: 290, thoughts: 310}
	geminiTokens    = tokens{input: 17, cached: 190, output: 230, thoughts: 290}
)

var sdkCalls = []struct {
	name, api string
	params    map[string]any
	behaviour behaviour
}{
	{"chat", "chat", nil, behaviour{uses: openAITokens}},
	{"chat stream", "chat", streamed, behaviour{uses: openAITokens}},
	{
		"chat stream that asks for usage", "chat",
		map[string]any{"stream": true, "stream_options": map[string]any{"include_usage": true}}, behaviour{uses: openAITokens},
	},
	{"responses", "responses", nil, behaviour{uses: openAITokens}},
	{"responses stream", "responses", streamed, behaviour{uses: openAITokens}},
	{"Anthropic", "anthropic", nil, behaviour{uses: anthropicTokens}},
	{"Anthropic stream", "anthropic", streamed, behaviour{uses: anthropicTokens}},
	{"Anthropic stream that repeats its input", "anthropic", streamed, behaviour{uses: anthropicTokens, deltaRepeatsInput: true}},
	{"Gemini", "gemini", nil, behaviour{uses: geminiTokens}},
	{"Gemini stream", "gemini", streamed, behaviour{uses: geminiTokens}},
}

const ampleBudgets = `
  - {name: tokens, key: group, quota: 10M/lifetime, cost: tokens}
  - {name: money, key: group, quota: $500/lifetime, cost: tokens}`

func expectChargesToEqualTheBill(t *testing.T, g *gateway, p *provider) {
	t.Helper()
	g.awaitUsed(t, "tokens", p.billed().tokens)
	g.awaitUsed(t, "money", p.billed().microdollars)
}

func TestSDKCallsAreChargedWhatIsBilledAndLookAsWithoutTheGateway(t *testing.T) {
	s := startSDKs(t)
	direct := startProvider(t, behaviour{})
	p := startProvider(t, behaviour{})
	g := startGateway(t, configFor(p.url, ampleBudgets))
	for _, test := range sdkCalls {
		for _, gzips := range []bool{false, true} {
			t.Logf("%s; gzip: %t", test.name, gzips)
			test.behaviour.gzips = gzips
			direct.behave(test.behaviour)
			p.behave(test.behaviour)
			want := s.call(t, order{API: test.api, URL: direct.url, Key: providerKey, Params: test.params})
			got := s.call(t, order{API: test.api, URL: g.URL, Key: callerKey, Params: test.params})
			if got.Error.Class != "" || !strings.Contains(strings.Join(got.Seen, ""), "Hello") || !slices.Equal(got.Seen, want.Seen) {
				t.Fatalf("the user sees %+v, and without the gateway %+v", got, want)
			}
			expectChargesToEqualTheBill(t, g, p)
		}
	}
	if p.billed() != direct.billed() {
		t.Errorf("the bill is %+v, and without the gateway %+v", p.billed(), direct.billed())
	}
}

// A stream's first event must also reach the user while the provider holds back the rest.
func TestSDKCallsAreChargedWhatIsBilledWhenTheCallerHangsUp(t *testing.T) {
	s := startSDKs(t)
	p := startProvider(t, behaviour{})
	g := startGateway(t, configFor(p.url, ampleBudgets))
	for i, test := range sdkCalls {
		t.Log(test.name)
		isStream := test.params != nil
		hungUp := make(chan struct{})
		goOn := sync.OnceFunc(func() { close(hungUp) })
		t.Cleanup(goOn)
		test.behaviour.pause = func() {
			if !isStream {
				s.hangUp()
			}
			<-hungUp
		}
		p.behave(test.behaviour)

		got := s.call(t, order{API: test.api, URL: g.URL, Key: callerKey, Params: test.params, HangUpAtFirstEvent: true})
		if isStream != (len(got.Seen) == 1) || p.billed().calls != int64(i+1) {
			t.Fatalf("the user sees %+v, and the bill is %+v", got, p.billed())
		}
		g.used(t, "tokens") // a round trip, in which the gateway notices the hang-up
		goOn()
		expectChargesToEqualTheBill(t, g, p)
	}
}

func TestRefusalsRaiseEachSDKsOwnErrorAtOnce(t *testing.T) {
	s := startSDKs(t)
	p := startProvider(t, behaviour{uses: openAITokens})
	// An SDK that tried again would first sleep until the month ends.
	g := startGateway(t, configFor(p.url, `- {name: monthly, key: group, quota: $0.001/month, cost: tokens}`))
	expect := func(o order, class string, status int, message string) {
		t.Helper()
		o.URL = g.URL
		got := s.call(t, o).Error
		if got.Class != class || got.Status != status || !strings.Contains(strings.ReplaceAll(got.Message, `\"`, `"`), message) {
			t.Errorf("%s: got %+v, want a %s with %d and %q", o.API, got, class, status, message)
		}
	}

	background := order{API: "responses", Key: callerKey, Params: map[string]any{"background": true}}
	expect(background, "PermissionDeniedError", 403, `The limit "monthly" cannot see what a call in background mode spends.`)
	unpriced := order{API: "anthropic", Key: callerKey, Params: map[string]any{"model": "other"}}
	expect(unpriced, "PermissionDeniedError", 403, `no price for the model "other"`)
	expect(order{API: "chat", Key: "unknown"}, "AuthenticationError", 401, "")

	g.mustPost(t, chatPath, `{"model":"gpt-test"}`)
	g.awaitUsed(t, "monthly", p.billed().microdollars)
	for _, test := range sdkCalls {
		class := "RateLimitError"
		if test.api == "gemini" {
			class = "ApiError"
		}
		expect(order{API: test.api, Key: callerKey, Params: test.params}, class, 429, `The limit "monthly" is used up. It renews at 20`)
	}
	if calls := p.billed().calls; calls != 1 {
		t.Errorf("the provider got %d calls", calls)
	}
}

func TestWhatSpendsUnseenNeverReachesTheProvider(t *testing.T) {
	t.Parallel()
	upstream := norentest.Upstream(t, func(r *http.Request) { t.Errorf("the provider got %s %s", r.Method, r.URL) })
	g := startGateway(t, configFor(upstream, ampleBudgets))

	socket := g.request(t.Context(), http.MethodGet, responsesPath, "")
	socket.Header.Set("Connection", "Upgrade")
	socket.Header.Set("Upgrade", "websocket")
	socket.Header.Set("Sec-WebSocket-Version", "13")
	socket.Header.Set("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	for what, r := range map[string]*http.Request{
		"a WebSocket":     socket,
		"background mode": g.request(t.Context(), http.MethodPost, responsesPath, `{"model":"gpt-test","background":true}`),
		"this endpoint":   g.request(t.Context(), http.MethodPost, "/v1/batches", `{}`),
	} {
		if status, body := g.do(r); status != http.StatusForbidden || !strings.Contains(body, what) || !strings.Contains(body, "except") {
			t.Errorf("%s: got %d %s", what, status, body)
		}
	}
}
