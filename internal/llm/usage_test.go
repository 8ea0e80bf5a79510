package llm

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aws/smithy-go/eventstream"

	"github.com/noren/noren/internal/meter"
)

const (
	asJSON   = "application/json"
	asEvents = "text/event-stream"
	asFrames = "application/vnd.amazon.eventstream"
)

func events(data ...string) string {
	return "event: e\ndata: " + strings.Join(data, "\n\nevent: e\ndata: ") + "\n\n"
}

func frames(payloads ...string) string {
	var stream bytes.Buffer
	for _, payload := range payloads {
		message := eventstream.Message{Payload: []byte(payload)}
		message.Headers.Set(":message-type", eventstream.StringValue("event"))
		message.Headers.Set(":content-type", eventstream.StringValue(asJSON))
		if err := eventstream.NewEncoder().Encode(&stream, message); err != nil {
			panic(err)
		}
	}
	return stream.String()
}

func readResponse(api *API, contentType, body string, pieceBytes int) *UsageReader {
	reader := NewUsageReader(api)
	m := meter.New(reader, contentType, "")
	for piece := range slices.Chunk([]byte(body), pieceBytes) {
		_, _ = m.Write(piece)
	}
	m.Close()
	return reader
}

const (
	chatUsage = `"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,` +
		`"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},"completion_tokens_details":{"reasoning_tokens":5}}`
	responsesUsage = `"usage":{"input_tokens":100,"output_tokens":20,"total_tokens":120,"input_tokens_details":` +
		`{"cached_tokens":60,"cache_write_tokens":30,"cache_write_tokens_details":{"ttl_12h_tokens":4}}}`
	messageInput = `"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30`
	messageStart = `{"message":{"usage":{` + messageInput + `,"cache_creation":{"ephemeral_1h_input_tokens":4},"output_tokens":1}}}`
	geminiStart  = `{"candidates":[{}],"usageMetadata":{"promptTokenCount":65,"totalTokenCount":65}}`
	geminiEnd    = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":65,"cachedContentTokenCount":60,` +
		`"toolUsePromptTokenCount":5,"candidatesTokenCount":8,"thoughtsTokenCount":12,"totalTokenCount":90}}`
	converseEnd = `{"usage":{"inputTokens":10,"outputTokens":20,"totalTokens":120,"cacheReadInputTokens":60,"cacheWriteInputTokens":30,` +
		`"cacheDetails":[{"ttl":"5m","inputTokens":26},{"ttl":"1h","inputTokens":4}]}}`
)

var (
	withCache     = Usage{Input: 10, Cached: 60, CacheWrite: 30, Output: 20}
	withLongCache = Usage{Input: 10, Cached: 60, CacheWrite: 26, CacheWriteLong: 4, Output: 20}
	withThoughts  = Usage{Input: 10, Cached: 60, Output: 20}
)

var wholeResponses = []struct {
	name, path, contentType, body string
	want                          Usage
}{
	{"chat", chatPath, asJSON, `{"choices":[{"usage":{"prompt_tokens":1}}],` + chatUsage + `}`, withCache},
	{"chat stream", chatPath, asEvents, events(`{"usage":null}`, `{"choices":[],`+chatUsage+`}`, `[DONE]`), withCache},
	{
		"reasoning only in the total", chatPath, asJSON,
		`{"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":30}}`, Usage{Input: 10, Output: 20},
	},
	{"responses", responsesPath, asJSON, `{` + responsesUsage + `}`, withLongCache},
	{"responses stream", responsesPath, asEvents, events(`{"response":{"usage":null}}`, `{"response":{`+responsesUsage+`}}`), withLongCache},
	{"embeddings", embeddingsPath, asJSON, `{"data":[{"embedding":[0.1]}],"usage":{"prompt_tokens":7,"total_tokens":7}}`, Usage{Input: 7}},
	{"message", messagesPath, asJSON, `{"usage":{` + messageInput + `,"output_tokens":20}}`, withCache},
	{"delta with output alone", messagesPath, asEvents, events(messageStart, `{"usage":{"output_tokens":20}}`), withLongCache},
	{"delta with nulls", messagesPath, asEvents, events(messageStart, `{"usage":{"input_tokens":null,"output_tokens":20}}`), withLongCache},
	{"delta with totals", messagesPath, asEvents, events(messageStart, `{"usage":{`+messageInput+`,"output_tokens":20}}`), withLongCache},
	{
		"compaction and an advisor", messagesPath, asJSON,
		`{"usage":{"input_tokens":1,"output_tokens":2,"iterations":[{"type":"compaction","input_tokens":10,"output_tokens":20},` +
			`{"type":"advisor_message","input_tokens":100,"output_tokens":200},{"type":"message","input_tokens":1,"output_tokens":2}]}}`,
		Usage{Input: 111, Output: 222},
	},
	{
		"totals after a long list", messagesPath, asJSON,
		`{"usage":{"iterations":[` + strings.Repeat(`{"type":"message"},`, maxFields) + `{}],` + messageInput + `,"output_tokens":20}}`, withCache,
	},
	{"Gemini", geminiPath, asJSON, geminiEnd, withThoughts},
	{"Gemini stream", geminiPath, asEvents, events(geminiStart, geminiEnd), withThoughts},
	{"Gemini stream as an array", geminiPath, asJSON, "[" + geminiStart + ",\r\n" + geminiEnd + "]", withThoughts},
	{"Converse", conversePath, asJSON, converseEnd, withLongCache},
	{"Converse stream", conversePath, asFrames, frames(`{"delta":{"text":"a"}}`, ``, converseEnd), withLongCache},
	{"after a long frame", conversePath, asFrames, frames(`{"delta":"`+strings.Repeat("a", 70_000)+`"}`, converseEnd), withLongCache},
}

func TestTheUsageOfEachAPIHoweverTheResponseIsCut(t *testing.T) {
	for _, test := range wholeResponses {
		for _, pieceBytes := range []int{1, 7, len(test.body)} {
			reader := readResponse(apiAt(t, test.path), test.contentType, test.body, pieceBytes)
			if got := reader.Usage(); got == nil || *got != test.want || !reader.IsFinal(false) {
				t.Errorf("%s in pieces of %d: got %+v, want %+v; final: %t", test.name, pieceBytes, got, test.want, reader.IsFinal(false))
			}
		}
	}
}

func TestAResponseThatStopsEarlyIsNotFinal(t *testing.T) {
	for _, test := range []struct {
		path, contentType, body string
		finalIfComplete         bool
	}{
		{chatPath, asEvents, events(`{"usage":null}`, `[DONE]`), false},
		{chatPath, asJSON, `{"usage":{"prompt_tokens":1,"completion_tokens":2`, false},
		{responsesPath, asEvents, events(`{"response":{"usage":null}}`), false},
		{messagesPath, asEvents, events(messageStart, `{"type":"error"}`), false},
		{geminiPath, asEvents, events(geminiStart), true},
		{conversePath, asFrames, strings.Replace(frames(converseEnd), "20", "10", 1), false}, // its checksum is wrong
	} {
		reader := readResponse(apiAt(t, test.path), test.contentType, test.body, 5)
		if reader.IsFinal(false) || reader.IsFinal(true) != test.finalIfComplete {
			t.Errorf("%q: final if cut off: %t; if complete: %t", test.body, reader.IsFinal(false), reader.IsFinal(true))
		}
	}
}

func TestPlaceholdersAreNoUsage(t *testing.T) {
	for _, body := range []string{`{}`, `{"usage":{}}`, `{"usage":{"prompt_tokens":0}}`, `{"usage":{"prompt_tokens":-5,"total_tokens":NaN}}`} {
		if got := readResponse(apiAt(t, chatPath), asJSON, body, 5).Usage(); got != nil {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestTheTierThatServedACall(t *testing.T) {
	for _, test := range []struct{ path, body, want string }{
		{chatPath, `{"service_tier":"default",` + chatUsage + `}`, "default"},
		{chatPath, `{"service_tier":"priority",` + chatUsage + `}`, "priority"},
		{responsesPath, `{"response":{"service_tier":"auto"}} {"response":{"service_tier":"flex",` + responsesUsage + `}}`, "flex"},
		{messagesPath, `{"message":{"usage":{"input_tokens":1,"service_tier":"priority"}}}`, "priority"},
		{geminiPath, `{"usageMetadata":{"promptTokenCount":1,"serviceTier":"flex"}}`, "flex"},
		{geminiPath, `{"usageMetadata":{"promptTokenCount":1,"trafficType":"ON_DEMAND"}}`, "default"},
		{geminiPath, `{"usageMetadata":{"promptTokenCount":1,"trafficType":"ON_DEMAND_PRIORITY"}}`, "priority"},
		{conversePath, `{"usage":{"inputTokens":1},"serviceTier":{"type":"priority"}}`, "priority"},
	} {
		if got := readResponse(apiAt(t, test.path), asJSON, test.body, 5).Usage().Tier; got != test.want {
			t.Errorf("%s: got %q, want %q", test.body, got, test.want)
		}
	}
}

func FuzzTheUsageDoesNotDependOnTheCuts(f *testing.F) {
	contentTypes := []string{asJSON, asEvents, asFrames}
	for _, test := range wholeResponses {
		if len(test.body) < 1000 {
			f.Add(test.body, uint8(slices.Index(contentTypes, test.contentType)), uint8(6))
		}
	}
	f.Fuzz(func(t *testing.T, body string, format, cut uint8) {
		contentType := contentTypes[int(format)%len(contentTypes)]
		for _, api := range apis {
			whole := readResponse(api, contentType, body, len(body)+1).Usage()
			if got := readResponse(api, contentType, body, int(cut)+1).Usage(); !reflect.DeepEqual(got, whole) {
				t.Errorf("got %+v in pieces, and %+v at once", got, whole)
			}
			if whole != nil && min(whole.Input, whole.Cached, whole.CacheWrite, whole.CacheWriteLong, whole.Output) < 0 {
				t.Errorf("got %+v", whole)
			}
		}
	})
}
