package model

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTheModelIsFoundInEachVendorsPath(t *testing.T) {
	for path, want := range map[string]string{
		"/v1beta/models/gemini-2.5-pro:streamGenerateContent":                   "gemini-2.5-pro",
		"/v1/projects/p/locations/l/publishers/anthropic/models/c@1:rawPredict": "c@1",
		"/openai/deployments/mine/chat/completions":                             "mine",
		"/model/arn:aws:bedrock:r:1:inference-profile/us.big/converse-stream":   "arn:aws:bedrock:r:1:inference-profile/us.big",
		"/model/big-v1:0/invoke-with-response-stream":                           "big-v1:0",
		"/models/civic":        "",
		"/v1/chat/completions": "",
	} {
		if got := InPath("POST", path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestOnlyTheTopLevelFieldIsTheModel(t *testing.T) {
	for body, want := range map[string]string{
		`{"tools": [{"model": "x"}], "a": {"model": "y"}, "model" : "big"}`:   "big",
		`{"a": "model", "b": "\\", "c": "\"model\": \"x\"", "model": "a\/b"}`: "a/b",
		`{"model": null, "a": "b"}`: "",
		`{"model": {"a": "b"}}`:     "",
		`[{"model": "x"}]`:          "",
		`{"a": "cut short`:          "",
	} {
		if got := InBody(strings.NewReader(body), "application/json"); got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestEscapesInAModelsNameAreDecoded(t *testing.T) {
	if got := InBody(strings.NewReader(`{"model": "caf\u00e9\u002d1"}`), ""); got != "café-1" {
		t.Errorf("got %q", got)
	}
}

func TestNoTextBeforeTheModelHidesIt(t *testing.T) {
	pieces := []string{`"`, `\`, "{", "}", "[", "]", ":", ",", "model", "é"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var generated strings.Builder
		for range random.IntN(20) {
			generated.WriteString(pieces[random.IntN(len(pieces))])
		}
		text := generated.String()
		body, _ := json.Marshal(map[string]string{"input" + text: text, "model": "big"})
		if got := InBody(strings.NewReader(string(body)), ""); got != "big" {
			t.Fatalf("%s: got %q", body, got)
		}
	}
}

func TestTheModelIsFoundInAForm(t *testing.T) {
	const form = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nsound\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nears-1\r\n--b--\r\n"
	if got := InBody(strings.NewReader(form), "multipart/form-data; boundary=b"); got != "ears-1" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheStartOfALongStringIsKept(t *testing.T) {
	body := io.MultiReader(strings.NewReader(`{"model": "`), strings.NewReader(strings.Repeat("x", 1<<20)+`"}`))
	if got := InBody(body, ""); len(got) != maxNameBytes {
		t.Errorf("it kept %d bytes", len(got))
	}
}
