package llm

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

const (
	callerKey   = "demo-key-1"
	providerKey = "the-operators-key"
)

// tokens are those of one call. No token is in two fields.
type tokens struct{ input, cached, written, writtenForAnHour, output, thoughts int64 }

func (t tokens) allInput() int64  { return t.input + t.cached + t.written + t.writtenForAnHour }
func (t tokens) allOutput() int64 { return t.output + t.thoughts }

// prices are the provider's, as a config gives them.
const prices = `{input: $4, cached: $1, cache_write: $5, cache_write_long: $8, output: $20}`

func (t tokens) microdollars() int64 {
	return 4*t.input + t.cached + 5*t.written + 8*t.writtenForAnHour + 20*t.allOutput()
}

// A bill is what the provider charges for all of its calls so far.
type bill struct{ calls, tokens, microdollars int64 }

// A provider stands in for the APIs of OpenAI, Anthropic and Google. It bills a call in
// full when it accepts it, whether or not anyone reads the answer.
type provider struct {
	tb  testing.TB
	url string

	mu        sync.Mutex
	behaviour behaviour
	bill      bill
}

type behaviour struct {
	uses tokens // in each call

	// deltaRepeatsInput chooses between the two shapes of Anthropic's message_delta.
	deltaRepeatsInput bool

	gzips bool // if the request allows it

	// pause, if set, is called before a plain answer, and after a stream's first event.
	pause func()
}

func startProvider(tb testing.TB, b behaviour) *provider {
	p := &provider{tb: tb, behaviour: b}
	server := httptest.NewServer(p)
	tb.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) behave(b behaviour) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.behaviour = b
}

func (p *provider) billed() bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bill
}

func (p *provider) accept() behaviour {
	p.mu.Lock()
	defer p.mu.Unlock()
	uses := p.behaviour.uses
	p.bill.calls++
	p.bill.tokens += uses.allInput() + uses.allOutput()
	p.bill.microdollars += uses.microdollars()
	return p.behaviour
}

// A call is what the provider reads of a request.
type call struct {
	behaviour
	Stream        bool
	StreamOptions *struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if request := fmt.Sprint(r.URL, r.Header); strings.Contains(request, callerKey) || !strings.Contains(request, providerKey) {
		p.tb.Errorf("the provider must get the operator's key and no other, but got %s", request)
	}
	var c call
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &c); err != nil {
		p.tb.Errorf("the provider cannot read %s %s: %v", r.Method, r.URL, err)
		return
	}

	var answer func(call) (plain string, events []string)
	switch r.URL.Path {
	case chatPath:
		answer = answerChat
	case responsesPath:
		answer = answerResponses
	case messagesPath:
		answer = answerMessages
	case "/v1beta/models/gemini-test:generateContent":
		answer = answerGemini
	case "/v1beta/models/gemini-test:streamGenerateContent":
		answer = answerGemini
		c.Stream = true
	default:
		http.NotFound(w, r)
		return
	}
	if c.StreamOptions != nil && (!c.Stream || r.URL.Path != chatPath) {
		http.Error(w, "stream_options is not allowed here", http.StatusBadRequest)
		return
	}

	c.behaviour = p.accept()
	c.gzips = c.gzips && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")
	plain, events := answer(c)
	if c.Stream {
		c.send(w, "text/event-stream", events[:1], events[1:])
	} else {
		c.send(w, "application/json", nil, []string{plain})
	}
}

// send writes each piece of a response by itself.
func (c call) send(w http.ResponseWriter, contentType string, beforePause, afterPause []string) {
	w.Header().Set("Content-Type", contentType)
	write := func(piece string) { _, _ = io.WriteString(w, piece) }
	if c.gzips {
		w.Header().Set("Content-Encoding", "gzip")
		zipper, _ := gzip.NewWriterLevel(w, gzip.HuffmanOnly)
		defer zipper.Close()
		write = func(piece string) {
			_, _ = io.WriteString(zipper, piece)
			_ = zipper.Flush()
		}
	}
	writeAll := func(pieces []string) {
		for _, piece := range pieces {
			write(piece)
			_ = http.NewResponseController(w).Flush()
		}
	}
	writeAll(beforePause)
	if c.pause != nil {
		c.pause()
	}
	writeAll(afterPause)
}

const (
	chatPath      = "/v1/chat/completions"
	responsesPath = "/v1/responses"
	messagesPath  = "/v1/messages"
)

func data(text string) string { return "data: " + text + "\n\n" }

// named returns an event that has its type both as its name and in its data.
func named(kind, fields string) string {
	return "event: " + kind + "\n" + data(`{"type":"`+kind+`",`+fields+`}`)
}

func openAIUsage(t tokens, input, output string) string {
	return fmt.Sprintf(`"usage":{"%[1]s":%[3]d,"%[2]s":%[4]d,"total_tokens":%[5]d,`+
		`"%[1]s_details":{"cached_tokens":%[6]d,"cache_write_tokens":%[7]d},"%[2]s_details":{"reasoning_tokens":%[8]d}}`,
		input, output, t.allInput(), t.allOutput(), t.allInput()+t.allOutput(), t.cached, t.written, t.thoughts)
}

func chatChunk(choices, more string) string {
	return data(`{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"gpt-test","service_tier":"default",` +
		`"choices":[` + choices + `]` + more + `}`)
}

func answerChat(c call) (plain string, events []string) {
	usage := openAIUsage(c.uses, "prompt_tokens", "completion_tokens")
	plain = `{"id":"chatcmpl-1","object":"chat.completion","model":"gpt-test",` +
		`"choices":[{"index":0,"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}],` + usage + `}`

	tellsUsage := c.StreamOptions != nil && c.StreamOptions.IncludeUsage
	noUsageYet := ""
	if tellsUsage {
		noUsageYet = `,"usage":null`
	}
	events = []string{
		chatChunk(`{"index":0,"delta":{"role":"assistant","content":"Hel"}}`, noUsageYet),
		chatChunk(`{"index":0,"delta":{"content":"lo"}}`, noUsageYet),
		chatChunk(`{"index":0,"delta":{},"finish_reason":"stop"}`, noUsageYet),
	}
	if tellsUsage {
		events = append(events, chatChunk("", ","+usage))
	}
	return plain, append(events, data("[DONE]"))
}

func answerResponses(c call) (plain string, events []string) {
	plain = `{"id":"resp_1","object":"response","status":"completed","model":"gpt-test",` +
		`"output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Hello"}]}],` +
		openAIUsage(c.uses, "input_tokens", "output_tokens") + `}`
	return plain, []string{
		named("response.created", `"response":{"id":"resp_1","object":"response","status":"in_progress","output":[],"usage":null}`),
		named("response.output_text.delta", `"delta":"Hello"`),
		named("response.completed", `"response":`+plain),
	}
}

func answerMessages(c call) (plain string, events []string) {
	t := c.uses
	input := fmt.Sprintf(`"input_tokens":%d,"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d,`,
		t.input, t.cached, t.written+t.writtenForAnHour)
	message := func(content string, output int64) string {
		return fmt.Sprintf(`{"id":"msg_1","type":"message","role":"assistant","model":"claude-test","content":[%s],"usage":{%s`+
			`"cache_creation":{"ephemeral_5m_input_tokens":%d,"ephemeral_1h_input_tokens":%d},"output_tokens":%d,"service_tier":"standard"}}`,
			content, input, t.written, t.writtenForAnHour, output)
	}
	lastUsage := fmt.Sprintf(`"output_tokens":%d`, t.allOutput())
	if c.deltaRepeatsInput {
		lastUsage = input + lastUsage
	}
	return message(`{"type":"text","text":"Hello"}`, t.allOutput()), []string{
		named("message_start", `"message":`+message("", 1)),
		named("content_block_delta", `"index":0,"delta":{"type":"text_delta","text":"Hello"}`),
		named("message_delta", `"delta":{"stop_reason":"end_turn"},"usage":{`+lastUsage+`}`),
		"event: message_stop\n" + data(`{"type":"message_stop"}`),
	}
}

func answerGemini(c call) (plain string, events []string) {
	t := c.uses
	chunk := func(text, finish string, output int64) string {
		return fmt.Sprintf(`{"candidates":[{"content":{"role":"model","parts":[{"text":%q}]}%s}],"usageMetadata":{"promptTokenCount":%d,`+
			`"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d,"totalTokenCount":%d}}`,
			text, finish, t.allInput(), t.cached, output, t.thoughts, t.allInput()+output+t.thoughts)
	}
	const stop = `,"finishReason":"STOP"`
	return chunk("Hello", stop, t.output), []string{
		"data: " + chunk("Hel", "", 1) + "\r\n\r\n",
		"data: " + chunk("lo", stop, t.output) + "\r\n\r\n",
	}
}
