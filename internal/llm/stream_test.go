package llm

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestUsageIsAskedForAndTheRestIsLeftAsItWas(t *testing.T) {
	const asks = `"stream_options":{"include_usage":true}`
	for body, want := range map[string]string{
		`{"stream":true}`: `{"stream":true,` + asks + `}`,
		"{ \"seed\": 12345678901234567890, \"stream\": 1 }\n":      "{ \"seed\": 12345678901234567890, \"stream\": 1 ," + asks + "}\n",
		`{"stream_options":null,"stream":true}`:                    `{` + asks + `,"stream":true}`,
		`{"stream_options":[],"stream":true}`:                      `{` + asks + `,"stream":true}`,
		`{"stream":true,"stream_options":{"include_usage":false}}`: `{"stream":true,` + asks + `}`,
		`{"stream":true,"stream_options":{"includeUsage":true}}`:   `{"stream":true,` + asks + `}`,
		`{"stream":true,"stream_options":{"a":1}}`:                 `{"stream":true,"stream_options":{"a":1,"include_usage":true}}`,
		`{"stream":true,"a":{` + asks + `}}`:                       `{"stream":true,"a":{` + asks + `},` + asks + `}`,
	} {
		call := callTo(t, chatPath, body)
		if !call.HidesUsage() {
			t.Errorf("%s is taken to tell its usage", body)
		} else if got := string(call.AskForUsage()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCallsThatNeedNoEdit(t *testing.T) {
	for _, test := range []struct{ path, body string }{
		{chatPath, `{}`},
		{chatPath, `{"stream":false}`},
		{chatPath, `{"stream":null,"metadata":{"stream":true}}`},
		{chatPath, `{"stream":true,"stream_options":{"include_usage":true}}`},
		{responsesPath, `{"stream":true}`},
		{messagesPath, `{"stream":true}`},
	} {
		if callTo(t, test.path, test.body).HidesUsage() {
			t.Errorf("%s %s would be edited", test.path, test.body)
		}
	}
}

func FuzzTheEditChangesNothingElse(f *testing.F) {
	f.Add(`{"stream":true,"messages":[{"content":"\"}"}]}`)
	f.Add(`{"stream_options":{"include_usage":0,"a":[1]},"stream":"yes"} `)
	f.Add(`{"Stream_Options":{"include_usage":true},"stream":true}`)
	chat := apiAt(f, chatPath)
	f.Fuzz(func(t *testing.T, body string) {
		call, err := scanCall(chat, body)
		if err != nil || !call.HidesUsage() {
			return
		}
		edited := call.AskForUsage()
		var before, after map[string]json.RawMessage
		if json.Unmarshal([]byte(body), &before) != nil {
			return
		}
		if err := json.Unmarshal(edited, &after); err != nil {
			t.Fatalf("%s: %v", edited, err)
		}
		var options map[string]json.RawMessage
		if json.Unmarshal(after["stream_options"], &options) != nil || string(options["include_usage"]) != "true" {
			t.Errorf("%s does not ask for usage", edited)
		}
		delete(before, "stream_options")
		delete(after, "stream_options")
		if !reflect.DeepEqual(before, after) {
			t.Errorf("the edit gives %s", edited)
		}
	})
}

const (
	textEvent  = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}],\"usage\":null}\n\n"
	usageEvent = "data: {\"choices\":[],\"usage\":{\"total_tokens\":3}}\n\n"
	doneEvent  = "data: [DONE]\n\n"
)

func filtered(stream string, pieceBytes int) string {
	var filter UsageFilter
	var out []byte
	for piece := range slices.Chunk([]byte(stream), pieceBytes) {
		out = filter.Append(out, piece)
	}
	return string(filter.Flush(out))
}

func TestOnlyTheUsageEventIsTakenOutHoweverTheStreamIsCut(t *testing.T) {
	for _, kept := range []string{
		textEvent,
		": keep-alive\n\n",
		"data: {\"choices\":[],\"prompt_filter_results\":[],\"max_tokens\":1,\"usage\":null}\n\n",
		"data: {\"choices\":[{\"finish_reason\":\"stop\"}],\"usage\":{\"total_tokens\":3}}\n\n",
		"data: {\"error\":{},\"usage\":{\"total_tokens\":3}}\n\n",
		"data: \"" + strings.Repeat("a", 2*maxUsageEventBytes) + "\"\n\n",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			stream := strings.ReplaceAll(kept+usageEvent+doneEvent+"data: cut o", "\n", lineEnd)
			want := strings.ReplaceAll(kept+doneEvent+"data: cut o", "\n", lineEnd)
			for _, pieceBytes := range []int{1, 2, 3, 7, 50, 4096, len(stream)} {
				if got := filtered(stream, pieceBytes); got != want {
					t.Errorf("in pieces of %d: got %.200q, want %.200q", pieceBytes, got, want)
				}
			}
		}
	}
}

func TestTheFilterHoldsBackNoWholeEvent(t *testing.T) {
	var filter UsageFilter
	for _, piece := range []string{textEvent, ": ping\r\n\r\n", doneEvent, "data: " + strings.Repeat("a", maxUsageEventBytes)} {
		if got := string(filter.Append(nil, []byte(piece))); got != piece {
			t.Errorf("got %.100q of %.100q", got, piece)
		}
	}
}

func FuzzTheFilterDoesNotDependOnTheCuts(f *testing.F) {
	f.Add(textEvent+usageEvent+doneEvent, uint8(3))
	f.Add("a\n\r\r\n"+usageEvent, uint8(0))
	f.Fuzz(func(t *testing.T, stream string, cut uint8) {
		whole := filtered(stream, len(stream)+1)
		if got := filtered(stream, int(cut)+1); got != whole {
			t.Errorf("got %q in pieces, and %q at once", got, whole)
		}
		if !strings.Contains(stream, "_tokens") && whole != stream {
			t.Errorf("got %q", whole)
		}
	})
}
