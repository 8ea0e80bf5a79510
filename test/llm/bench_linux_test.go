package llm

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

// Run these with -benchtime 1x: each takes its own rounds.

const (
	plainQuota = "- {name: calls, key: group, quota: 1000000M/lifetime, on_missing_key: reject}"
	tokenQuota = "- {name: tokens, key: group, quota: 1000000M/lifetime, cost: tokens}"
)

func startReleaseBuild(b *testing.B, providerURL, limits string) *gateway {
	return startBinary(b, norentest.StaticBinary(b), configFor(providerURL, limits))
}

// prompt returns a call of 100 KB, whose text has quotes and line breaks as source code does.
func prompt(messages int, isStream bool) string {
	const paragraph = "The function returns an error if the file cannot be opened, and the caller logs it.\n" +
		"\tlog.Printf(\"cannot open %s: %v\", name, err)\n"
	message := map[string]string{"role": "user", "content": strings.Repeat(paragraph, 800)[:94_000/messages]}
	body, _ := json.Marshal(map[string]any{
		"model": "gpt-test", "max_completion_tokens": 1000, "stream": isStream,
		"messages": slices.Repeat([]map[string]string{message}, messages),
	})
	return string(body)
}

// cpu returns the time that the gateway's threads have run.
func (g *gateway) cpu(b *testing.B) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", g.Cmd.Process.Pid))
	for _, thread := range threads {
		sum += time.Duration(numberIn(b, thread, `^(\d+)`))
	}
	if sum == 0 {
		b.Fatal("this kernel keeps no schedstat")
	}
	return sum
}

func numberIn(b *testing.B, path, pattern string) float64 {
	text, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	number, _ := strconv.ParseFloat(string(regexp.MustCompile(pattern).FindSubmatch(text)[1]), 64)
	return number
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkPrompt compares the gateway's CPU for a call under cost: tokens with that for
// the same call forwarded unread.
func BenchmarkPrompt(b *testing.B) {
	const rounds, callsPerRound = 15, 50
	for _, test := range []struct{ name, body string }{
		{"1-message", prompt(1, false)},
		{"200-messages", prompt(200, false)},
		{"1-message-streamed", prompt(1, true)},
		{"200-messages-streamed", prompt(200, true)},
	} {
		b.Run(test.name, func(b *testing.B) {
			p := startProvider(b, behaviour{uses: openAITokens})
			unread := startReleaseBuild(b, p.url, plainQuota)
			metered := startReleaseBuild(b, p.url, tokenQuota)
			microsecondsPerCall := func(g *gateway) float64 {
				before := g.cpu(b)
				for range callsPerRound {
					g.mustPost(b, chatPath, test.body)
				}
				return float64((g.cpu(b) - before).Microseconds()) / callsPerRound
			}
			var unreadTimes, meteredTimes, ratios []float64
			for b.Loop() {
				for range rounds {
					without := microsecondsPerCall(unread)
					with := microsecondsPerCall(metered)
					unreadTimes = append(unreadTimes, without)
					meteredTimes = append(meteredTimes, with)
					ratios = append(ratios, with/without)
				}
			}
			b.ReportMetric(median(unreadTimes), "unread-µs")
			b.ReportMetric(median(meteredTimes), "metered-µs")
			b.ReportMetric(median(ratios), "ratio")
		})
	}
}

// openStream returns a response's body, of which it has read the first event.
func (g *gateway) openStream(b *testing.B, path, body string) *bufio.Reader {
	response, err := g.client.Do(g.request(b.Context(), http.MethodPost, path, body))
	if err != nil {
		b.Error(err)
		return nil
	}
	b.Cleanup(func() { _ = response.Body.Close() })
	stream := bufio.NewReader(response.Body)
	if err := skipEvent(stream); err != nil || response.StatusCode != http.StatusOK {
		b.Errorf("%s: %v", response.Status, err)
	}
	return stream
}

func skipEvent(stream *bufio.Reader) error {
	for {
		if line, err := stream.ReadSlice('\n'); err != nil || len(line) == 1 {
			return err
		}
	}
}

// BenchmarkEventDelay compares the time from the provider's writing an event to the
// caller's reading it, in a stream that is metered and filtered and in one that is not.
func BenchmarkEventDelay(b *testing.B) {
	const events = 5000
	event := chatChunk(`{"index":0,"delta":{"content":"Hello"},"logprobs":null,"finish_reason":null}`, `,"usage":null`)
	open := func(limits string) (timeEvent func() float64) {
		next := make(chan struct{})
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			for isOpen := true; isOpen; _, isOpen = <-next {
				_, _ = io.WriteString(w, event)
				_ = http.NewResponseController(w).Flush()
			}
		}))
		b.Cleanup(server.Close)
		b.Cleanup(func() { close(next) })
		stream := startReleaseBuild(b, server.URL, limits).openStream(b, chatPath, `{"model":"gpt-test","stream":true}`)
		if b.Failed() {
			b.FailNow()
		}
		return func() float64 {
			began := time.Now()
			next <- struct{}{}
			if err := skipEvent(stream); err != nil {
				b.Fatal(err)
			}
			return time.Since(began).Seconds() * 1e6
		}
	}

	timeUnread := open(plainQuota)
	timeMetered := open(tokenQuota)
	var unread, metered []float64
	for b.Loop() {
		for range events {
			unread = append(unread, timeUnread())
			metered = append(metered, timeMetered())
		}
	}
	b.ReportMetric(median(unread), "unread-µs")
	b.ReportMetric(median(metered)-median(unread), "added-µs")
	b.ReportMetric(median(metered)/median(unread), "ratio")
}

// BenchmarkOpenStreams reports the gateway's peak memory with 1,000 streams open, each
// for a prompt of 100 KB. The gateway takes no gzip where it has asked for the usage, so
// gzip is measured on the Responses API.
func BenchmarkOpenStreams(b *testing.B) {
	for _, test := range []struct {
		name, path string
		gzips      bool
		atOnce     int // how many callers are opening a stream
	}{
		{"usage-asked-for", chatPath, false, 20},
		{"usage-asked-for-all-at-once", chatPath, false, 1000},
		{"gzip", responsesPath, true, 20},
	} {
		b.Run(test.name, func(b *testing.B) {
			for b.Loop() {
				unread := peakWithOpenStreams(b, plainQuota, test.path, test.gzips, test.atOnce)
				metered := peakWithOpenStreams(b, tokenQuota, test.path, test.gzips, test.atOnce)
				b.ReportMetric(unread, "unread-MB")
				b.ReportMetric(metered, "metered-MB")
				b.ReportMetric(metered/unread, "ratio")
			}
		})
	}
}

func peakWithOpenStreams(b *testing.B, limits, path string, gzips bool, atOnce int) (megabytes float64) {
	const streams = 1000
	measured := make(chan struct{})
	defer close(measured)
	p := startProvider(b, behaviour{uses: openAITokens, gzips: gzips, pause: func() { <-measured }})
	g := startReleaseBuild(b, p.url, limits)
	defer g.Kill()
	body := prompt(1, true)
	var opening sync.WaitGroup
	for range atOnce {
		opening.Go(func() {
			for range streams / atOnce {
				g.openStream(b, path, body)
			}
		})
	}
	opening.Wait()
	return numberIn(b, fmt.Sprintf("/proc/%d/status", g.Cmd.Process.Pid), `VmHWM:\s+(\d+)`) * 1024 / 1e6
}
