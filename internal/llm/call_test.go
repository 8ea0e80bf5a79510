package llm

import (
	"strings"
	"testing"

	"github.com/noren/noren/internal/jsonscan"
)

const maxOutput = 5000

func scanCall(api *API, body string) (*Call, error) {
	call := NewCall(api, []byte(body))
	scanner := jsonscan.NewScanner(call)
	_, _ = scanner.Write([]byte(body))
	if err := scanner.Err(); err != nil {
		return nil, err
	}
	return call, call.Check()
}

func callTo(t *testing.T, path, body string) *Call {
	t.Helper()
	call, err := scanCall(apiAt(t, path), body)
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return call
}

func TestTheMostOutput(t *testing.T) {
	longOne := "1." + strings.Repeat("0", 300)
	for _, test := range []struct {
		path, body string
		want       int64
	}{
		{chatPath, `{}`, maxOutput},
		{chatPath, `{"max_tokens":10}`, 10},
		{chatPath, `{"max\u005ftokens":"1e1"}`, 10},
		{chatPath, `{"max_completion_tokens":10,"max_tokens":20}`, 20},
		{chatPath, `{"max_completion_tokens":10,"max_tokens":null}`, 10},
		{chatPath, `{"max_completion_tokens":10,"max_tokens":-1}`, maxOutput},
		{chatPath, `{"max_tokens":0}`, maxOutput},
		{chatPath, `{"max_tokens":` + longOne + `e3}`, maxCount},
		{chatPath, `{"MAX_TOKENS":10}`, maxOutput},
		{chatPath, `{"max_output_tokens":10,"metadata":{"max_tokens":10}}`, maxOutput},
		{chatPath, `{"max_tokens":10,"N":3}`, 30},
		{chatPath, `{"max_tokens":10,"n":2,"best_of":4,"prompt":["a",[1,2]]}`, 80},
		{chatPath, `{"max_tokens":10,"prompt":[1,2,3]}`, 10},
		{chatPath, `{"max_tokens":1e30,"n":1e30,"prompt":["a","b"]}`, maxCount * maxCount},
		{responsesPath, `{"max_output_tokens":10}`, 10},
		{responsesPath, `{"max_tokens":10}`, maxOutput},
		{embeddingsPath, `{"input":"a"}`, 0},
		{messagesPath, `{"max_tokens":10}`, 10},
		{geminiPath, `{"generationConfig":{"maxOutputTokens":10,"candidateCount":2}}`, 20},
		{geminiPath, `{"generation_config":{"max_output_tokens":10,"candidate_count":2}}`, 20},
		{geminiPath, `{"maxOutputTokens":10}`, maxOutput},
		{conversePath, `{"inferenceConfig":{"maxTokens":10}}`, 10},
	} {
		if got := callTo(t, test.path, test.body).Most(maxOutput).Output; got != test.want {
			t.Errorf("%s %s: got %d, want %d", test.path, test.body, got, test.want)
		}
	}
}

func TestTheMostInput(t *testing.T) {
	data := `"` + strings.Repeat("QUJD", 1000) + `"`
	media := AttachmentTokens - int64(len(data))
	document := func(text string) string {
		return `{"messages":[{"content":[{"source":{"type":"text","data":"` + strings.Repeat(text, 1000) + `"}}]}]}`
	}
	for _, test := range []struct {
		path, body string
		beyondText int64
	}{
		{chatPath, `{"messages":[{"content":` + data + `}]}`, 0},
		{chatPath, `{"messages":[{"content":[{"type":"image_url","image_url":{"url":` + data + `}}]}]}`, media},
		{chatPath, `{"tools":[{"type":"function","function":{"parameters":{"type":"object","source":1}}}]}`, 0},
		{chatPath, `{"web_search_options":{}}`, ReferenceTokens},
		{responsesPath, `{"input":[{"content":[{"file_id":"a"},{"file_url":"b"}]}]}`, 2 * AttachmentTokens},
		{responsesPath, `{"previous_response_id":null,"conversation":null}`, 0},
		{responsesPath, `{"previous_response_id":"a","prompt":{"id":"b"},"input":[{"type":"item_reference"}]}`, 3 * ReferenceTokens},
		{responsesPath, `{"tools":[{"type":"web_search"},{"type":"custom"}]}`, ReferenceTokens},
		{messagesPath, `{"messages":[{"content":[{"source":{"type":"base64","data":` + data + `}}]}]}`, media},
		{messagesPath, document("two words "), AttachmentTokens},
		{messagesPath, document("暖簾"), AttachmentTokens},
		{messagesPath, document(`\u6696\u7c3e`), AttachmentTokens},
		{messagesPath, `{"tools":[{"name":"mine"},{"type":"web_search_20250305"}]}`, ReferenceTokens},
		{messagesPath, `{"thread":{"type":"continue","previous_message_id":"a"}}`, ReferenceTokens},
		{geminiPath, `{"contents":[{"parts":[{"inline_data":{"data":` + data + `}},{"fileData":{}}]}]}`, media + AttachmentTokens},
		{geminiPath, `{"cachedContent":"a","tools":[{"functionDeclarations":[]},{"googleSearch":{}}]}`, 2 * ReferenceTokens},
		{geminiPath, `{"tools":{"google_search":{}}}`, ReferenceTokens},
		{geminiPath, `{"tools":{"function_declarations":[{"name":"mine"}]}}`, 0},
		{conversePath, `{"messages":[{"content":[{"image":{"source":{"bytes":` + data + `}}}]}]}`, media},
	} {
		want := int64(len(test.body)) + templateTokens + test.beyondText
		if got := callTo(t, test.path, test.body).Most(maxOutput).Input; got != want {
			t.Errorf("%s %.150s: got %d, want %d", test.path, test.body, got, want)
		}
	}
}

func TestTheLikelyTokens(t *testing.T) {
	for body, want := range map[string]Tokens{
		`{"max_tokens":10000}`: {Input: 5, Output: usualOutputTokens},
		`{"max_tokens":10}`:    {Input: 4, Output: 10},
		`{"n":2,"file_id":12}`: {Input: 5 + usualExtraTokens, Output: 2 * usualOutputTokens},
	} {
		if got := callTo(t, chatPath, body).Likely(maxOutput); got != want {
			t.Errorf("%s: got %+v, want %+v", body, got, want)
		}
	}
}

func TestWhatChangesACallsPrice(t *testing.T) {
	type terms struct {
		tier                    string
		background, otherModels bool
	}
	for _, test := range []struct {
		path, body string
		want       terms
	}{
		{chatPath, `{"service_tier":"auto"}`, terms{}},
		{chatPath, `{"service_tier":"Pri\u006frity"}`, terms{tier: "priority"}},
		{messagesPath, `{"speed":"fast","service_tier":"standard_only"}`, terms{tier: "fast"}},
		{geminiPath, `{"serviceTier":"flex"}`, terms{tier: "flex"}},
		{conversePath, `{"serviceTier":{"type":"priority"}}`, terms{tier: "priority"}},
		{conversePath, `{"performanceConfig":{"latency":"optimized"}}`, terms{tier: "optimized"}},
		{responsesPath, `{"background":false,"metadata":{"background":true}}`, terms{}},
		{responsesPath, `{"background":true}`, terms{background: true}},
		{responsesPath, `{"Background":"yes"}`, terms{background: true}},
		{messagesPath, `{"fallbacks":[{"model":"b"}]}`, terms{otherModels: true}},
		{messagesPath, `{"tools":[{"type":"advisor_20260301","model":"b"}],"fallbacks":null}`, terms{otherModels: true}},
	} {
		call := callTo(t, test.path, test.body)
		if got := (terms{call.Tier, call.Background, call.OtherModels}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", test.body, got, test.want)
		}
	}
}

func TestASettingThatIsGivenTwiceIsRefused(t *testing.T) {
	for body, path := range map[string]string{
		`{"max_tokens":1,"max_tokens":9}`:                                   chatPath,
		`{"stream":true,"Stream":false}`:                                    chatPath,
		`{"stream_options":{"include_usage":true},"stream_options":{}}`:     chatPath,
		`{"stream_options":{"include_usage":true,"include_usage":false}}`:   chatPath,
		`{"background":true,"background":false}`:                            responsesPath,
		`{"generationConfig":{"maxOutputTokens":1},"generation_config":{}}`: geminiPath,
	} {
		if _, err := scanCall(apiAt(t, path), body); err == nil || !strings.Contains(err.Error(), "twice") {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func FuzzACallsBoundsAreInOrder(f *testing.F) {
	f.Add(`{"max_tokens":10,"n":2,"prompt":["a",[1]],"tools":[{"type":"web_search"}]}`)
	f.Add(`{"generationConfig":{"maxOutputTokens":1e30,"candidateCount":"9"},"tools":{"a":{}}}`)
	f.Add(`{"source":{"source":"` + strings.Repeat("A", minMediaBytes) + `"},"serviceTier":{"type":"flex"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, api := range apis {
			call, err := scanCall(api, body)
			if err != nil {
				continue
			}
			most := call.Most(maxOutput)
			likely := call.Likely(maxOutput)
			if likely.Input < 0 || likely.Input > most.Input || likely.Output > most.Output || call.Writes() != (likely.Output > 0) {
				t.Errorf("%s: likely %+v, at most %+v", api.pathEnds[0], likely, most)
			}
		}
	})
}
