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

func read(format *Format, logs ...string) (entries []string, skips Skips, err error) {
	var inputs []Input
	for i, log := range logs {
		inputs = append(inputs, Input{fmt.Sprint("log", i), strings.NewReader(log)})
	}
	skips, err = Read(inputs, format, func(e *Entry) {
		entries = append(entries, fmt.Sprintln(e.Time.UTC().Format("15:04:05.000"), e.Addr, e.Method, e.Target, e.Status, e.Values("User-Agent")))
	})
	return entries, skips, err
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

const (
	common   = `192.0.2.1 - - [01/Mar/2030:13:00:05 +0100] "GET /a?b=1 HTTP/1.1" 200 5`
	combined = common + ` "-" "curl"`
)

var samples = map[string]string{
	"combined":        combined,
	"trailing fields": combined + ` "-" 0.003 upstream=a`,
	"virtual host":    "example.com:443 " + combined,
	"nginx JSON":      `{"time_iso8601":"2030-03-01T13:00:05+01:00","remote_addr":"192.0.2.1","request":"GET /a?b=1 HTTP/2.0","status":"200","http_user_agent":"curl"}`,
	"Caddy":           `{"ts":1898596805.25,"duration":0.25,"status":200,"request":{"remote_ip":"192.0.2.1","method":"GET","uri":"/a?b=1","headers":{"User-Agent":["curl"]}}}`,
	"Traefik":         `{"ClientHost":"192.0.2.1","StartUTC":"2030-03-01T12:00:05.000Z","Duration":250000000,"RequestMethod":"GET","RequestPath":"/a?b=1","DownstreamStatus":200,"request_User-Agent":"curl","time":"2030-03-01T12:00:06Z"}`,
	"W3C":             "#Version: 1.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\n2030-03-01 12:00:05 10.0.0.1 GET /a b=1 192.0.2.1 curl 200",
}

func TestEveryFormatGivesTheSameRequestHoweverItIsSaved(t *testing.T) {
	for name, log := range samples {
		for saved, text := range map[string]string{
			"plain": log + "\n", "unended": log, "gzip": gzipped(log),
			"BOM, CRLF and empty lines": "\ufeff\r\n" + strings.ReplaceAll(log, "\n", "\r\n\r\n") + " \r\n",
		} {
			got, skips, err := read(nil, text)
			if want := []string{"12:00:05.000 192.0.2.1 GET /a?b=1 200 [curl]\n"}; err != nil || skips.Count > 0 || !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %q, %v, %v", name, saved, got, skips, err)
			}
		}
	}
}

func TestACustomFormatIsAStringOrAWholeDirective(t *testing.T) {
	for _, text := range []string{
		`$time_local|$remote_addr|"$request"|$status|$http_user_agent`,
		`log_format mine '$time_local|$remote_addr|' '"$request"|$status|$http_user_agent';`,
	} {
		format, err := ParseFormat(text)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := read(format, `01/Mar/2030:12:00:05 +0000|2001:db8::1|"PUT /a|b HTTP/1.1"|201|x y`)
		if want := []string{"12:00:05.000 2001:db8::1 PUT /a|b 201 [x y]\n"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	if _, err := ParseFormat(` - [] ""`); err == nil || !strings.Contains(err.Error(), "single quotes") {
		t.Errorf("a format that the shell has emptied: %v", err)
	}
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
	if got, skips, err := read(nil, logs...); err != nil || skips.Count > 0 || !slices.Equal(got, want) {
		t.Errorf("got %d of %d, sorted: %t; %v, %v", len(got), len(want), slices.IsSorted(got), skips, err)
	}
}

func TestUnreadableLinesAreCountedAndTheFirstFewNamed(t *testing.T) {
	log := lineAt(500) + combined[:len(combined)-2] + "\n" + lineAt(900) + lineAt(900) + lineAt(1) + strings.Repeat("x", 2<<20) + "\n" + strings.Repeat("noise\n", 9) + lineAt(901)
	got, skips, err := read(nil, log)
	if err != nil || len(got) != 4 || skips.Count != 12 || len(skips.First) != skipsShown {
		t.Fatalf("got %q, %v, %v", got, skips, err)
	}
	for i, want := range []string{"log0:2: it is cut short", "log0:5: it is over 5 minutes older", "log0:6: it is longer than 1 MiB", "log0:7: it is not in a known format"} {
		if !strings.HasPrefix(skips.First[i].String(), want) {
			t.Errorf("got %q, want %q", skips.First[i], want)
		}
	}
}

func TestAFileThatCannotBeReadIsAnError(t *testing.T) {
	packed := gzipped(strings.Repeat(lineAt(1), 50))
	for log, want := range map[string]string{
		"noise": "log1 has no readable line", packed[:len(packed)-12]: "log1 is cut short", combined + "\r" + combined: "CR alone",
	} {
		if _, _, err := read(nil, common, log); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", log, err, want)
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

func TestOneWrongDateCostsNoOtherLine(t *testing.T) {
	if got, skips, err := read(nil, lineAt(10)+lineAt(20)+lineAt(9_000_000)+lineAt(15)+lineAt(30)); err != nil || len(got) != 5 {
		t.Errorf("got %q, %v, %v", got, skips, err)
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
