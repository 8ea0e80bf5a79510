package replay

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
)

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func combinedLine(address int, after time.Duration, path string) string {
	return fmt.Sprintf("10.%d.%d.%d - - [%s] \"GET %s HTTP/1.1\" 200 5120 \"https://example.com/\" \"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\"\n",
		address>>16, address>>8&255, address&255, noon.Add(after).Format("02/Jan/2006:15:04:05 -0700"), path)
}

func from(log io.Reader) Options { return Options{Inputs: []logread.Input{{Name: "log", Reader: log}}} }

func replayed(tb testing.TB, configText string, log io.Reader) *Report {
	tb.Helper()
	return replayedWith(tb, configText, from(log))
}

func replayedWith(tb testing.TB, configText string, options Options) *Report {
	tb.Helper()
	c, err := config.Parse("test", []byte(configText))
	if err != nil {
		tb.Fatal(err)
	}
	report, err := Run(tb.Context(), c, options)
	if err != nil {
		tb.Fatal(err)
	}
	return report
}

const limits = "upstream: http://127.0.0.1\nlimits: "

func TestDryRunLimitsAreEnforcedOnTheLogsClock(t *testing.T) {
	log := strings.Repeat(combinedLine(1, 0, "/"), 5) + combinedLine(2, 0, "/") + combinedLine(1, time.Hour, "/") + strings.Repeat(combinedLine(3, time.Hour, "/slow"), 3)
	report := replayed(t, limits+"[{name: trial, rate: 3/1m, dry_run: true}, {name: queue, rate: 1/10s, queue: 2, match: {path: /slow}}]", strings.NewReader(log))
	trial := report.Limits[0]
	if report.Requests != 10 || report.Counts != (Counts{Passed: 6, Delayed: 2, Rejected: 2}) || trial.Rejected != 2 || trial.Keys != 3 || trial.KeysRejected != 1 || trial.Top[0].Key != "10.0.0.1" {
		t.Errorf("got %+v", report)
	}
}

func TestWhatTheLogCannotTellIsSaidBesideTheFigure(t *testing.T) {
	for limit, want := range map[string]string{
		"rate: 100/1m":                        "",
		"rate: 5/s":                           "whole seconds",
		`rate: 100/1m, key: "header:X-Token"`: "not in the log",
		"rate: 100/1m, key: client":           "not in the log",
		"quota: 100/day, cost: {header: X-C}": "no cost for 9 of 9",
		"concurrency: 1":                      "no durations",
	} {
		report := replayed(t, limits+"[{name: l, "+limit+"}]\nclients: {a: {keys: [k]}}", strings.NewReader(strings.Repeat(combinedLine(1, 0, "/"), 9)))
		expectNote(t, report.Limits[0].Notes, want)
	}
}

func TestASuggestionSparesWhatItPromises(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var log strings.Builder
	for i := range 8000 {
		log.WriteString(combinedLine(int(random.ExpFloat64()*random.ExpFloat64()*100), time.Duration(i)*time.Second, "/"))
	}
	for _, spare := range []float64{0.5, 0.9, 0.99, 1} {
		suggestion, err := Suggest(t.Context(), from(strings.NewReader(log.String())), SuggestOptions{Upstream: "http://127.0.0.1:9001", Spare: spare})
		if err != nil {
			t.Fatal(err)
		}
		report := replayed(t, suggestion.Config, strings.NewReader(log.String()))
		most := 0
		for _, limit := range report.Limits {
			most = max(most, limit.KeysRejected)
		}
		keys := report.Limits[0].Keys
		if float64(most) > (1-spare)*float64(keys) || (most == 0) != (spare == 1) || !strings.Contains(suggestion.Config, "dry_run: true") {
			t.Errorf("to spare %v, it refuses %d of %d:\n%s", spare, most, keys, suggestion.Config)
		}
	}
}

// heapWatcher notes the live heap when its log has been read.
type heapWatcher struct {
	io.Reader
	b    *testing.B
	live uint64
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (w *heapWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil {
		w.b.StopTimer()
		w.live = liveHeap()
		w.b.StartTimer()
	}
	return n, err
}

// Run it with -cpu 1. The log has 100 requests a second from 10,000 addresses.
func BenchmarkReplay(b *testing.B) {
	for _, lines := range []int{200_000, 2_000_000} {
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			random := rand.New(rand.NewPCG(5, 6))
			var log bytes.Buffer
			for i := range lines {
				log.WriteString(combinedLine(random.IntN(10_000), time.Duration(i)*10*time.Millisecond, fmt.Sprint("/api/orders/", i%5000)))
			}
			before, watcher := liveHeap(), &heapWatcher{b: b}
			for b.Loop() {
				watcher.Reader = bytes.NewReader(log.Bytes())
				if report := replayed(b, limits+"[{name: l, rate: 3/1m}]", watcher); report.Requests != int64(lines) {
					b.Fatalf("read %d", report.Requests)
				}
			}
			b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
			b.ReportMetric(float64(watcher.live-before)/1e6, "live-MB")
		})
	}
}
