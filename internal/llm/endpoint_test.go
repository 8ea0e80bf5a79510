package llm

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/noren/noren/internal/request"
)

const (
	chatPath       = "/v1/chat/completions"
	responsesPath  = "/v1/responses"
	embeddingsPath = "/v1/embeddings"
	messagesPath   = "/v1/messages"
	geminiPath     = "/v1beta/models/m:generateContent"
	conversePath   = "/model/m/converse"
)

// viewOf takes a request line without its version, and then lines of headers.
func viewOf(tb testing.TB, text string) *request.View {
	tb.Helper()
	lines := strings.Split(text, "\n")
	method, target, _ := strings.Cut(lines[0], " ")
	header := http.Header{}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	view := new(request.View)
	if err := view.Read(&request.Request{Method: method, Target: target, Header: header}, &request.Proxies{}); err != nil {
		tb.Fatal(err)
	}
	return view
}

func apiAt(tb testing.TB, path string) *API {
	tb.Helper()
	api := EndpointOf(viewOf(tb, "POST "+path)).API
	if api == nil {
		tb.Fatalf("%s is not metered", path)
	}
	return api
}

func TestMeteredEndpoints(t *testing.T) {
	const vertex = "/v1/projects/p/locations/l/publishers/"
	for usual, others := range map[string][]string{
		chatPath: {
			"/v1/completions", "/openai/v1/chat/completions", "/openai/deployments/d/chat/completions?api-version=1",
			"/v1beta/openai/chat/completions", "/v1/chat/completions/", "/v1//Chat/Completions", "/v1/chat/%63ompletions",
			"/v1/messages/count_tokens/../../chat/completions", "/v1/chat/completions?next=/count-tokens",
		},
		responsesPath:  {"/v1/responses/compact", "/openai/responses?api-version=1", "/openai/v1/responses"},
		embeddingsPath: {"/openai/deployments/d/embeddings"},
		messagesPath: {
			"/v1/messages?beta=true", "/anthropic/v1/messages",
			vertex + "anthropic/models/m@1:rawPredict", vertex + "anthropic/models/m@1:streamRawPredict",
		},
		geminiPath: {
			"/v1beta/models/m:streamGenerateContent?alt=sse", "/v1beta/models/m%3AgenerateContent",
			vertex + "google/models/m:generateContent", "/v1beta1/publishers/google/models/m:streamGenerateContent",
		},
		conversePath: {"/model/us.a.m-v1%3A0/converse-stream", "/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Ainference-profile%2Fm/converse"},
	} {
		for _, path := range others {
			if got := EndpointOf(viewOf(t, "POST "+path)); got != (Endpoint{API: apiAt(t, usual)}) {
				t.Errorf("%s is not taken for %s: %+v", path, usual, got)
			}
		}
	}
}

func TestFreeEndpoints(t *testing.T) {
	for _, text := range []string{
		"GET /v1/models", "GET /v1/responses/resp_1?stream=true", "GET /v1/chat/completions", "DELETE /v1/responses/resp_1",
		"OPTIONS /v1/messages", "POST /v1/responses/input_tokens", "POST /v1/responses/resp_1/cancel",
		"POST /v1/chat/completions/chatcmpl-1", "POST /v1/messages/count_tokens?beta=true",
		"POST /v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict",
		"POST /v1beta/models/m:countTokens", "POST /v1/publishers/google/models/m:computeTokens", "POST /model/m/count-tokens",
	} {
		if got := EndpointOf(viewOf(t, text)); got != (Endpoint{IsFree: true}) {
			t.Errorf("%s: %+v", text, got)
		}
	}
}

func TestEndpointsThatMaySpendUnseen(t *testing.T) {
	for why, texts := range map[string][]string{
		"a WebSocket":                          {"GET /v1/responses\nUpgrade: websocket", "GET /v1/realtime\nUpgrade: h2c, WebSocket"},
		"a request whose method is overridden": {"GET /v1/responses\nX-HTTP-Method-Override: POST", "GET /v1/responses?_method=POST"},
		"this endpoint": {
			"POST /v1/batches", "POST /v1/messages/batches", "POST /v1/realtime/client_secrets", "POST /v1/images/generations",
			"POST /v1/threads/thread_1/messages", "POST /v1beta/models/m:batchGenerateContent", "POST /v1beta/cachedContents",
			"POST /model/m/invoke", "POST /api/chat", "POST /", "PUT /v1/responses", "POST /v1/batches;/count-tokens",
			"POST /v1/batches%2Fcount-tokens", "POST /v1/chat/completions/x",
		},
	} {
		for _, text := range texts {
			view := viewOf(t, text)
			if got := EndpointOf(view); got != (Endpoint{}) || WhyUnmetered(view) != why {
				t.Errorf("%q: %+v, because of %s", text, got, WhyUnmetered(view))
			}
		}
	}
}

func TestTheVendorIsToldByThePathOrElseByTheHeaders(t *testing.T) {
	for text, want := range map[string]Vendor{
		"POST /v1/chat/completions\nAnthropic-Version: 1": OpenAI,
		"POST /v1/batches": OpenAI,
		"POST /v1/messages/batches\nAnthropic-Version: 1": Anthropic,
		"POST /v1beta/files\nX-Goog-Api-Key: k":           Google,
		"POST /model/m/invoke\nAmz-Sdk-Request: 1":        Bedrock,
	} {
		if got := VendorOf(viewOf(t, text)); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

func TestAnErrorHasItsVendorsShape(t *testing.T) {
	spent := Error{Status: http.StatusTooManyRequests, Message: `a "b"`, IsQuota: true}
	for vendor, want := range map[Vendor]string{
		OpenAI:    `{"error":{"message":"a \"b\"","type":"insufficient_quota","param":null,"code":"insufficient_quota"}}`,
		Anthropic: `{"type":"error","error":{"type":"rate_limit_error","message":"a \"b\""}}`,
		Google:    `{"error":{"code":429,"message":"a \"b\"","status":"RESOURCE_EXHAUSTED"}}`,
		Bedrock:   `{"__type":"ServiceQuotaExceededException","message":"a \"b\""}`,
	} {
		if got := string(spent.AppendJSON(nil, vendor)); got != want+"\n" {
			t.Errorf("got %s, want %s", got, want)
		}
		for _, status := range []int{400, 401, 403, 413, 429, 503} {
			if got := (Error{Status: status, Message: "\x00\xff"}).AppendJSON(nil, vendor); !json.Valid(got) {
				t.Errorf("not JSON: %s", got)
			}
		}
	}
}
