package manual

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// guides holds, for each page with a quick start, what its last command must print.
var guides = map[string]string{
	"getting-started.md": "429",
	"protect.md":         "429",
	"plans.md":           "hobby",
	"llm.md":             "$0.01125", // 1,000 tokens in and out, at the guide's prices
	"overload.md":        "} 200",
	"redis.md":           "429",
	"calling.md":         "200",
}

var codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

// quickStarts returns each guide's section "Quick start".
func quickStarts(t *testing.T) map[string]string {
	t.Helper()
	sections := map[string]string{}
	for page := range guides {
		_, rest, found := strings.Cut(read(t, "docs/"+page)[0], "\n## Quick start\n")
		if !found {
			t.Fatalf("%s has no quick start", page)
		}
		sections[page], _, _ = strings.Cut(rest, "\n## ")
	}
	return sections
}

// standIn plays the reader's API, GitHub and OpenAI.
func standIn(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /rate_limit", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer sk-your-key" {
			t.Errorf("the provider got the key %q", got)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"usage": {"prompt_tokens": 1000, "completion_tokens": 1000}}`)
	})
	api := httptest.NewServer(mux)
	t.Cleanup(api.Close)
	return api.URL
}

// onLoopback moves a quick start to free ports, and points it at the stand-in. It
// writes out the default addresses, so that they move too.
func onLoopback(t *testing.T, section string) string {
	section = strings.NewReplacer(
		"noren serve\n", "noren serve --listen 127.0.0.1:8080\n",
		"noren pace ", "noren pace --listen 127.0.0.1:8090 ",
		"admin: {}", "admin: {listen: '127.0.0.1:8081'}",
	).Replace(section)

	var moves []string
	for _, port := range []string{"6379", "8080", "8081", "8083", "8090"} {
		moves = append(moves, port, redistest.FreePort())
	}
	section = strings.NewReplacer(moves...).Replace(section)
	return regexp.MustCompile(`http://127\.0\.0\.1:9001|https://[\w.]+`).ReplaceAllString(section, standIn(t))
}

// serverPort finds the port of a command that keeps running.
var serverPort = regexp.MustCompile(`--(?:listen 127\.0\.0\.1:|port )(\d+)`)

// A YAML block is saved as noren.yaml, a shell block is run, and a block of text is
// what the commands before it print.
func TestEveryQuickStartWorksAsWritten(t *testing.T) {
	skipIfShort(t)
	binary := norentest.Binary(t)
	for page, section := range quickStarts(t) {
		t.Run(page, func(t *testing.T) {
			s := shell{t, t.TempDir(), binary}
			var printed string
			for _, block := range codeBlock.FindAllStringSubmatch(onLoopback(t, section), -1) {
				language, text := block[1], block[2]
				port := serverPort.FindStringSubmatch(text)
				switch {
				case language == "yaml":
					s.write("noren.yaml", text)
				case language == "text":
					if printed != text {
						t.Errorf("the guide shows:\n%s\nbut the commands printed:\n%s", text, printed)
					}
				case port != nil:
					s.serve(text, port[1])
				default:
					output, err := s.command(text).CombinedOutput()
					if err != nil {
						t.Fatalf("%s%v\n%s", text, err, output)
					}
					printed = string(output)
				}
			}
			if !strings.Contains(printed, guides[page]) {
				t.Errorf("want %q in:\n%s", guides[page], printed)
			}
		})
	}
}
