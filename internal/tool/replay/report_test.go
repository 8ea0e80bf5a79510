package replay

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/tool/logread"
)

// jsonLines returns lines of one caller, a second apart. more has any further members.
func jsonLines(count int, ip, more string) string {
	var log strings.Builder
	for i := range count {
		at := noon.Add(time.Duration(i)*time.Second + time.Millisecond)
		fmt.Fprintf(&log, `{"start_time":%q,"ip":%q,"path":"/"%s}`+"\n", at.Format(time.RFC3339Nano), ip, more)
	}
	return log.String()
}

func ownLines(count int, result, more string) string {
	line := `{"time":"2030-03-01T12:00:00Z","ip":"192.0.2.1","method":"GET","path":"/","duration_ms":1,"limit":"` + result + `",` + more + "}\n"
	return strings.Repeat(line, count)
}

func expectNote(t *testing.T, notes []string, want string) {
	t.Helper()
	if got := strings.Join(notes, " "); !strings.Contains(got, want) || (want == "" && got != "") {
		t.Errorf("got the notes %q, want %q", got, want)
	}
}

func TestAPeakIsAShareOfTheKeysOwnAllowance(t *testing.T) {
	const ip = "192.0.2.1"
	for _, c := range []struct{ limit, log, want string }{
		{"rate: 10/1m", jsonLines(4, ip, ""), "4 of 10"},
		{"rate: 10/4s, algorithm: fixed_window", jsonLines(6, ip, ""), "4 of 10"},
		{"rate: 100/1h, burst: 20", jsonLines(19, ip, ""), "19 of 20"},
		{"rate: 1/1h, queue: 9", jsonLines(5, ip, ""), "5 of 10"},
		{"rate: 10/1m, plans: {pro: 50/1m}", jsonLines(40, ip, `,"x-api-key":"k"`), "40 of 50"},
		{"rate: 10/1m, count_if: {status: [401]}", jsonLines(3, ip, `,"status":401`) + jsonLines(20, ip, `,"status":200`), "3 of 10"},
		{"quota: 100/day, cost: {header: X-Cost, estimate: 30}", jsonLines(3, ip, `,"cost":2`), "6 of 100"},
		{"quota: $1/day, cost: {header: X-Price, estimate: $0.01}", jsonLines(2, ip, `,"sent_http_x_price":"0.25"`), "$0.50 of $1"},
		{"quota: 10/day, key: client, overage: 50%", jsonLines(12, ip, `,"x-api-key":"k"`), "12 of 10"},
		{"bandwidth: 1MB/day", jsonLines(2, ip, `,"bytes":1000`), "2 KB of 1 MB"},
		{"concurrency: 5", jsonLines(9, ip, `,"duration_ms":2500`), "3 of 5"},
	} {
		report := replayed(t, limits+"[{name: l, "+c.limit+"}]\nclients: {a: {keys: [k], plan: pro}}", strings.NewReader(c.log))
		if closest := report.Limits[0].Closest; len(closest) != 1 || closest[0].Use() != c.want {
			t.Errorf("%s: got %+v, want %s", c.limit, report.Limits[0], c.want)
		}
	}
}

func TestEveryRefusedKeyIsListedWithItsTimes(t *testing.T) {
	var log strings.Builder
	for i := range 30 {
		log.WriteString(jsonLines(4, fmt.Sprint("192.0.2.", i), ""))
	}
	top := replayed(t, limits+"[{name: l, rate: 1/1m}]", strings.NewReader(log.String())).Limits[0].Top
	if len(top) != 30 || top[29].When() != "2030-03-01 12:00:01 to 12:00:03" {
		t.Errorf("got %+v", top)
	}
}

func TestA401BelongsToItsAddress(t *testing.T) {
	log := ownLines(3, "REJECTED", `"status":401,"by":"l"`)
	top := replayed(t, limits+"[{name: l, key: client, rate: 9/1m, on_missing_key: reject}]\nclients: {a: {keys: [k]}}", strings.NewReader(log)).Limits[0].Top
	if len(top) != 1 || top[0].Key != "192.0.2.1" || !top[0].Keyless || top[0].Rejected != 3 {
		t.Errorf("got %+v", top)
	}
}

func TestAHostNameIsAKey(t *testing.T) {
	log := jsonLines(3, "a.example.net", "") + jsonLines(1, "b.example.net", "")
	limit := replayed(t, limits+"[{name: l, rate: 1/1m}]", strings.NewReader(log)).Limits[0]
	if limit.Keys != 2 || limit.Rejected != 2 || limit.Top[0].Key != "a.example.net" {
		t.Errorf("got %+v", limit)
	}
}

func TestCostsAreReadFromAnyLog(t *testing.T) {
	format, err := logread.ParseFormat("$msec $remote_addr $uri $cost")
	if err != nil {
		t.Fatal(err)
	}
	for log, format := range map[string]*logread.Format{
		jsonLines(5, "192.0.2.1", `,"costs":{"l":40}`):                 nil,
		jsonLines(5, "192.0.2.1", `,"resp_headers":{"X-Cost":["40"]}`): nil,
		strings.Repeat("1898596805.5 192.0.2.1 / 40\n", 5):             format,
	} {
		options := from(strings.NewReader(log))
		options.Format = format
		report := replayedWith(t, limits+"[{name: l, quota: 100/day, cost: {header: X-Cost, estimate: 1}}]", options)
		if report.Rejected != 2 || report.Limits[0].Notes != nil {
			t.Errorf("%s: got %+v", log, report)
		}
	}
}

func TestALogWithoutKeysOrSourcesIsReadByNames(t *testing.T) {
	log := ownLines(2, "PASSED", `"status":200,"client":"a","costs":{"old":60}`) + ownLines(1, "PASSED", `"status":200,"client":"removed"`)
	report := replayed(t, limits+`
- {name: old, key: client, quota: 900/day, cost: {header: X-Cost, estimate: 1}, on_missing_key: reject}
- {name: new, key: client, quota: 900/day, cost: {header: X-Cost, estimate: 1}, on_missing_key: reject}
clients: {a: {keys: [k]}}`, strings.NewReader(log))
	if report.Rejected != 1 || report.Limits[1].Closest[0].Peak < 60 {
		t.Errorf("got %+v", report)
	}
	expectNote(t, report.Limits[0].Notes, "no API key from header:X-Api-Key, so 1 request had no client")
}

func TestAShedRequestSpendsNothing(t *testing.T) {
	log := ownLines(5, "SHED", `"status":503`) + ownLines(3, "SHED_DRY_RUN", `"status":200`)
	for _, limit := range []string{"rate: 2/1h", "quota: 2/day", "concurrency: 2"} {
		report := replayed(t, limits+"[{name: l, "+limit+"}]", strings.NewReader(log))
		if report.Counts != (Counts{Passed: 7, Rejected: 1}) {
			t.Errorf("%s: got %+v", limit, report.Counts)
		}
		expectNote(t, report.Notes, "the gateway shed 5 ")
	}
}

func behindAProxy(proxy string) io.Reader {
	var log strings.Builder
	for i := range 20 {
		log.WriteString(jsonLines(3, proxy, fmt.Sprintf(`,"x_forwarded_for":"192.0.2.%d"`, i)))
	}
	return strings.NewReader(log.String())
}

func TestCountingAProxyAsTheCallerIsNoted(t *testing.T) {
	const trusting = "\ntrusted_proxies: 10.0.0.0/8"
	callersOwnProxy := jsonLines(50, "192.0.2.1", "") + jsonLines(1, "192.0.2.2", `,"xff":"198.51.100.9"`) + jsonLines(20, "192.0.2.3", `,"xff":"172.16.0.9"`)
	for _, c := range []struct {
		settings string
		log      io.Reader
		want     string
	}{
		{trusting, behindAProxy("10.0.0.5"), ""},
		{"", strings.NewReader(callersOwnProxy), ""},
		{"", strings.NewReader(jsonLines(2, "192.0.2.1", `,"xff":"192.0.2.1, 198.51.100.5"`) + jsonLines(2, "192.0.2.2", `,"xff":"192.0.2.2, 198.51.100.6"`)), ""},
		{"", behindAProxy("10.0.0.5"), "For 60 of 60 requests, a proxy that is not trusted was counted in place of the caller that it names: 10.0.0.5."},
		{trusting, behindAProxy("198.51.100.5"), "names: 198.51.100.5."},
		{trusting, strings.NewReader(jsonLines(4, "10.0.0.5", "")), "For 4 requests from a trusted proxy, the log has no X-Forwarded-For"},
		{"", strings.NewReader(ownLines(1, "PASSED", `"peer":"10.0.0.5"`)), "names: 10.0.0.5."},
	} {
		expectNote(t, replayed(t, limits+"[{name: l, rate: 99/1m}]"+c.settings, c.log).Notes, c.want)
	}
}

func TestASuggestionIsFittedToCallersAndNotToProxies(t *testing.T) {
	options := SuggestOptions{Upstream: "http://127.0.0.1:9001", Spare: 1}
	suggestion, err := Suggest(t.Context(), from(behindAProxy("10.0.0.5")), options)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"20 of 20 addresses", `trusted_proxies: ["10.0.0.5"]`, "rate: 3/1m"} {
		if !strings.Contains(suggestion.Config, want) {
			t.Errorf("there is no %q in:\n%s", want, suggestion.Config)
		}
	}
	if _, err := Suggest(t.Context(), from(behindAProxy("198.51.100.5")), options); err == nil || !strings.Contains(err.Error(), "198.51.100.5") {
		t.Errorf("behind a public proxy: %v", err)
	}
}

func TestAWrongDateDoesNotStretchTheCharts(t *testing.T) {
	const year = 365 * 24 * time.Hour
	log := combinedLine(1, -year, "/") + combinedLine(1, year, "/")
	var week strings.Builder
	for minute := range 7 * 24 * 60 {
		week.WriteString(combinedLine(1, time.Duration(minute)*time.Minute, "/"))
	}
	report := replayed(t, limits+"[]", strings.NewReader(log+week.String()))
	chart := report.Traffic()
	isMidnight := func(tick Tick) bool { return strings.HasPrefix(tick.Label, "Mar ") }
	if report.Requests != 10_082 || !report.From.Equal(noon) || chart.Width != 168 || chart.Peak != 60 || !slices.ContainsFunc(chart.Ticks, isMidnight) {
		t.Errorf("got %d requests from %v, and %d bars up to %d with %v", report.Requests, report.From, chart.Width, chart.Peak, chart.Ticks)
	}
	expectNote(t, report.Notes, "leave out 2 requests")
}

func TestOnlyLettersAreDecodedInAPath(t *testing.T) {
	for path, want := range map[string]string{
		"/%E5%95%86%e5%93%81/a%2Fb": "/商品/a%2Fb",
		"/%E5%95":                   "/%E5%95",    // half of a letter
		"/%E2%80%AE":                "/%E2%80%AE", // would reverse the text behind it
	} {
		if got := readablePath(path); got != want {
			t.Errorf("%s: got %s", path, got)
		}
	}
}
