package logread

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func readWith(describe func(*Entry) string, format *Format, logs ...string) (entries []string, summaries []Summary, err error) {
	var inputs []Input
	for i, log := range logs {
		inputs = append(inputs, Input{fmt.Sprint("log", i), strings.NewReader(log)})
	}
	summaries, err = Read(inputs, format, func(e *Entry) { entries = append(entries, describe(e)) })
	return entries, summaries, err
}

func describeRequest(e *Entry) string {
	return fmt.Sprintln(e.Time.UTC().Format("15:04:05.000"), e.Addr, e.Method, e.Target, e.Status, e.Header.Values("User-Agent"))
}

func read(format *Format, logs ...string) (entries []string, skips []Skip, err error) {
	entries, summaries, err := readWith(describeRequest, format, logs...)
	for _, summary := range summaries {
		skips = append(skips, summary.Skipped...)
	}
	return entries, skips, err
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func lineAt(second int) string {
	at := time.Date(2030, time.March, 1, 0, 0, second, 0, time.UTC)
	return fmt.Sprintf("192.0.2.1 - - [%s] \"GET /%05d HTTP/1.1\" 200 5\n", at.Format(commonTime), second)
}

func TestDisorderedLogsAreMergedByTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	logs := make([]string, 3)
	var want []string
	for i := range 3000 {
		second := 2*i + random.IntN(301)
		logs[random.IntN(len(logs))] += lineAt(second)
		clock := time.Unix(int64(second), 0).UTC().Format("15:04:05.000")
		want = append(want, fmt.Sprintf("%s 192.0.2.1 GET /%05d 200 []\n", clock, second))
	}
	slices.Sort(want)
	if got, skips, err := read(nil, logs...); err != nil || skips != nil || !slices.Equal(got, want) {
		t.Errorf("got %d of %d, sorted: %t; %v, %v", len(got), len(want), slices.IsSorted(got), skips, err)
	}
}

func linesFrom(first, count int) string {
	var log strings.Builder
	for i := range count {
		log.WriteString(lineAt(first + i))
	}
	return log.String()
}

func TestSkippedLinesAreTotalledByReason(t *testing.T) {
	const sound = minPending + 2000
	log := lineAt(500) + combined[:len(combined)-2] + "\n" + strings.Repeat("x", 2<<20) + "\n" + strings.Repeat("noise\n", 9) +
		linesFrom(501, sound-1) + lineAt(1) + lineAt(2)
	got, skips, err := read(nil, log)
	want := []Skip{
		{File: "log0", Line: 2, Lines: 1, Reason: errCutShort.Error()},
		{File: "log0", Line: 3, Lines: 1, Reason: errTooLong.Error()},
		{File: "log0", Line: 4, Lines: 9, Reason: errFormat.Error()},
		{File: "log0", Line: sound + 12, Lines: 2, Reason: errLate.Error()},
	}
	if err != nil || len(got) != sound || !slices.Equal(skips, want) {
		t.Errorf("got %d, %v, %v", len(got), skips, err)
	}
}

func TestADamagedFileCostsOnlyWhatIsLost(t *testing.T) {
	packed := gzipped(linesFrom(1, 50))
	got, summaries, err := readWith(describeRequest, nil, common, "noise", packed[:len(packed)-8], "\x1f\x8b")
	if err != nil || len(got) != 51 {
		t.Fatalf("got %d, %v", len(got), err)
	}
	if len(summaries[1].Skipped) != 1 || summaries[2].Problem != "it is cut short at line 51" || summaries[3].Problem != "it is cut short at line 1" {
		t.Errorf("got %+v", summaries)
	}
}

func TestACopyOfALogCountsOnce(t *testing.T) {
	short, long := linesFrom(1, 1500), linesFrom(1, 2000)
	for name, logs := range map[string][]string{
		"named three times": {long, long, long},
		"also gzipped":      {gzipped(long), long},
		"copied earlier":    {short, long},
		"copied later":      {long, short},
	} {
		got, summaries, err := readWith(describeRequest, nil, logs...)
		if err != nil || len(got) != 2000 || len(slices.Compact(got)) != 2000 || !strings.Contains(summaries[1].Problem, "repeats log0") {
			t.Errorf("%s: got %d, %+v, %v", name, len(got), summaries, err)
		}
	}
}

func TestAnEmptyLogIsAnErrorUnlessAnotherHasRequests(t *testing.T) {
	if _, _, err := read(nil, "", "\n"); err == nil {
		t.Error("only empty logs were accepted")
	}
	for _, logs := range [][]string{{"", common}, {common, ""}} {
		if got, _, err := read(nil, logs...); err != nil || len(got) != 1 {
			t.Errorf("%q: got %q, %v", logs, got, err)
		}
	}
}

func TestWrongDatesCostNoOtherLine(t *testing.T) {
	const year, after = 365 * 24 * 3600, minPending + 2000
	ahead := linesFrom(year, 2) + linesFrom(10, 1500) + linesFrom(year, 600) + linesFrom(2000, after)
	got, skips, err := read(nil, ahead, linesFrom(5, after))
	if err != nil || skips != nil || len(got) != 2102+2*after {
		t.Errorf("got %d, %v, %v", len(got), skips, err)
	}
}

func TestAShortLogMayBeInAnyOrder(t *testing.T) {
	got, skips, err := read(nil, linesFrom(80_000, 3000)+linesFrom(40_000, 10)+lineAt(1))
	if err != nil || skips != nil || len(got) != 3011 || !slices.IsSorted(got) {
		t.Errorf("got %d, %v, %v", len(got), skips, err)
	}
}

func TestALineWithTwoDurationsAlwaysUsesTheSameOne(t *testing.T) {
	const line = `{"msec":"1898596805.25","request_time":"0.25","duration":250,"remote_addr":"192.0.2.1","uri":"/","method":"GET"}` + "\n"
	got, _, err := read(nil, strings.Repeat(line, 100))
	want := []string{"12:00:05.000 192.0.2.1 GET / 0 []\n"}
	if distinct := slices.Compact(got); err != nil || !slices.Equal(distinct, want) {
		t.Errorf("got %q, %v", distinct, err)
	}
}

func FuzzEveryLineIsReadOrSkipped(f *testing.F) {
	for _, log := range samples {
		f.Add(log)
		f.Add(log[:len(log)/2])
	}
	f.Fuzz(func(t *testing.T, log string) {
		_, _ = Read([]Input{{"fuzz", strings.NewReader(log)}}, nil, func(e *Entry) {
			if !e.Addr.IsValid() || e.Target == "" || e.Time.Year() < 1989 {
				t.Errorf("accepted %+v", e)
			}
		})
	})
}
