package test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

// A scriptedRequest gets the same response from the upstream whenever it is sent.
type scriptedRequest struct {
	line, body string
	headers    []string
	pause      time.Duration // before it
}

const (
	chatLine = "POST /v1/chat/completions"
	chatBody = `{"model":"m","max_tokens":50,"messages":[]}`
)

func newScriptedRig(t *testing.T) *rig {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		if cost := req.Header.Get("X-Will-Cost"); cost != "" {
			w.Header().Set("X-Cost", cost)
		}
		if req.URL.Path == "/login" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":60,"completion_tokens":40}}`)
	}
	return r
}

var loggedDuration = regexp.MustCompile(`"duration_ms":[\d.]+`)

// playAfresh sends a script to a new gateway, and returns its log.
func (r *rig) playAfresh(configText string, script []scriptedRequest) []string {
	log := new(lines)
	r.stdout = log
	r.dir = r.TempDir()
	r.elapsed.Store(0)
	r.start(configText)
	for _, s := range script {
		r.wait(s.pause)
		r.do(r.request(s.line, strings.NewReader(s.body), s.headers...))
	}
	r.stop() // which flushes the log
	equal(r, "lines in the log", strings.Count(log.String(), "\n"), len(script))
	// The log has real durations, but on the rig's clock a request takes no time.
	return slices.Collect(strings.Lines(loggedDuration.ReplaceAllString(log.String(), `"duration_ms":0`)))
}

// replayLines uses the config of the rig's last gateway.
func (r *rig) replayLines(log []string) *replay.Report {
	c, err := config.Load(r.path("noren.yaml"))
	r.must(err)
	input := logread.Input{Name: "log", Reader: strings.NewReader(strings.Join(log, ""))}
	report, err := replay.Run(r.Context(), c, replay.Options{Inputs: []logread.Input{input}})
	r.must(err)
	return report
}

func refusalsIn(log []string) int64 {
	return int64(strings.Count(strings.Join(log, ""), `"limit":"REJECTED"`))
}

func limitNotes(report *replay.Report) (notes []string) {
	for _, limit := range report.Limits {
		notes = append(notes, limit.Notes...)
	}
	return notes
}

func TestAReplayFollowsAChangeOfClientsCostsOrProxies(t *testing.T) {
	const (
		onlyA     = "clients: {a: {keys: [key-a]}}\n"
		keyNeeded = "limits: [{name: api, key: client, rate: 4/1m, on_missing_key: reject}]"
		credits   = "{name: credits, quota: 1000/day, cost: {header: X-Cost, estimate: 1}}"
		smaller   = "{name: smaller, quota: 100/day, cost: {header: X-Cost, estimate: 1}}"
		tokens    = "limits: [{name: tokens, quota: %d/day, cost: tokens}]"
		byAddress = "limits: [{name: api, rate: 4/1m}]"
	)
	repeat := func(line, body string, headers ...string) []scriptedRequest {
		return slices.Repeat([]scriptedRequest{{line: line, body: body, headers: headers, pause: time.Second}}, 6)
	}
	bothClients := slices.Concat(repeat("/", "", asA), repeat("/", "", asB))
	twoCallers := slices.Concat(repeat("/", "", from("192.0.2.1")), repeat("/", "", from("192.0.2.2")))
	for name, c := range map[string]struct {
		before, after string
		script        []scriptedRequest
		refused       int64
		note          string
	}{
		"a client removed": {twoClients + keyNeeded, onlyA + keyNeeded, bothClients, 8, ""},
		"a client added":   {onlyA + keyNeeded, twoClients + keyNeeded, bothClients, 4, ""},
		"clients merged":   {twoClients + keyNeeded, "clients: {c: {keys: [key-a, key-b]}}\n" + keyNeeded, bothClients, 8, ""},
		"a second limit":   {"limits: [" + credits + "]", "limits: [" + credits + ", " + smaller + "]", repeat("/", "", "X-Will-Cost: 50"), 4, ""},
		"a limit replaced": {"limits: [" + credits + "]", "limits: [" + smaller + "]", repeat("/", "", "X-Will-Cost: 50"), 4, ""},
		"tokens raised":    {fmt.Sprintf(tokens, 200), fmt.Sprintf(tokens, 400), repeat(chatLine, chatBody), 2, "no response for 2 requests"},
		"bandwidth added":  {"limits: []", "limits: [{name: data, bandwidth: 10KB/day}]", repeat("PUT /", strings.Repeat("x", 4000)), 3, ""},
		"a proxy removed":  {proxied + byAddress, byAddress, twoCallers, 8, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newScriptedRig(t)
			log := r.playAfresh(c.before, c.script)
			equal(r, "the gateway's refusals", refusalsIn(r.playAfresh(c.after, c.script)), c.refused)
			report := r.replayLines(log)
			equal(r, "the replay's refusals", report.Rejected, c.refused)
			if notes := strings.Join(limitNotes(report), " "); !strings.Contains(notes, c.note) || (c.note == "" && notes != "") {
				t.Errorf("got the notes %q, want %q", notes, c.note)
			}
		})
	}
}

// Each N becomes a number from 2 to 13.
var (
	randomClients = []string{
		"{a: {keys: [key-a], plan: pro}, b: {keys: [key-b]}}",
		"{a: {keys: [key-a]}}",
		"{a: {keys: [key-a, key-c], group: g}, b: {keys: [key-b], group: g, plan: pro}}",
		"{renamed: {keys: [key-b], plan: pro}, c: {keys: [key-c]}}",
	}
	randomLimits = []string{
		"rate: N/20s",
		"rate: N/30s, algorithm: fixed_window, key: [ip, method]",
		"rate: N/1m, burst: N, key: client, plans: {pro: N/10s}",
		"rate: N/10s, key: client, on_missing_key: reject",
		"rate: N/20s, key: group, dry_run: true",
		`rate: N/30s, key: "header:X-Tenant"`,
		"rate: N/1m, match: {header: {X-Tenant: t1}}",
		"rate: N/1m, match: {path: /login}, count_if: {status: [401]}, ban: 20s",
		"quota: N0/day, key: client, cost: 3",
		"quota: N00/day, cost: {header: X-Cost, estimate: N}",
		"rate: N00/1m, key: global, cost: {header: X-Cost}",
		"quota: N00/day, cost: tokens, match: {path: /v1/chat/completions}",
		"bandwidth: NKB/day",
		"concurrency: N",
	}
)

func randomLimit(random *rand.Rand, kind int) string {
	text := randomLimits[kind]
	for strings.Contains(text, "N") {
		text = strings.Replace(text, "N", strconv.Itoa(2+random.IntN(12)), 1)
	}
	return text
}

// randomConfigs returns a config, and the same after one or two edits. Limits are named by
// their places, so a name may come to mean another kind of limit.
func randomConfigs(random *rand.Rand) (before, after string) {
	kinds := random.Perm(len(randomLimits))
	clients := pick(random, randomClients...)
	limits := []string{randomLimit(random, kinds[0]), randomLimit(random, kinds[1])}
	write := func() string {
		text := proxied + "clients: " + clients + "\nlimits:\n"
		for i, limit := range limits {
			text += fmt.Sprintf("- {name: l%d, %s}\n", i, limit)
		}
		return text
	}
	before = write()
	for edit := range 1 + random.IntN(2) {
		switch random.IntN(4) {
		case 0:
			clients = pick(random, randomClients...)
		case 1:
			limits[edit] = randomLimit(random, kinds[edit]) // other numbers
		case 2:
			limits[edit] = randomLimit(random, kinds[2+edit])
		default:
			limits = append(limits, randomLimit(random, kinds[4+edit]))
		}
	}
	return before, strings.ReplaceAll(write(), ", dry_run: true", "") // as a replay enforces it
}

func randomScript(random *rand.Rand) (script []scriptedRequest) {
	for range 50 {
		s := pick(random,
			scriptedRequest{line: "/"}, scriptedRequest{line: "POST /login"}, scriptedRequest{line: chatLine, body: chatBody},
			scriptedRequest{line: "PUT /file", body: strings.Repeat("x", random.IntN(2000))})
		s.pause = time.Duration(random.IntN(2_000_000)) * time.Microsecond
		s.headers = []string{
			from(pick(random, "192.0.2.1", "2001:db8::1")),
			pick(random, asA, asB, "X-API-Key: key-c", "X-Other: 1"),
			"X-Tenant: " + pick(random, "t1", "t2"),
			"X-Will-Cost: " + pick(random, "", "1", "20", "90"),
		}
		script = append(script, s)
	}
	return script
}

func TestAReplayUnderAChangedConfigEqualsTheGatewayOrSaysWhyNot(t *testing.T) {
	const seeds = 30
	r := newScriptedRig(t)
	exact := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 20))
		before, after := randomConfigs(random)
		script := randomScript(random)
		log, live := r.playAfresh(before, script), r.playAfresh(after, script)

		// Equal counts after every few lines leave no room for errors that cancel out.
		for n := 10; n <= len(script); n += 10 {
			want := refusalsIn(live[:n])
			report := r.replayLines(log[:n])
			isNoted := limitNotes(report) != nil
			if report.Rejected != want && !isNoted {
				t.Errorf("seed %d: after %d requests, the replay refused %d and the gateway %d\nbefore:\n%safter:\n%s", seed, n, report.Rejected, want, before, after)
			}
			if n == len(script) && !isNoted && want != refusalsIn(log) {
				exact++
			}
		}
	}
	if exact < seeds/10 {
		t.Errorf("only %d of %d changes both made a difference and were replayed without a note", exact, seeds)
	}
}
