package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const upstreamLine = "upstream: http://127.0.0.1:9001\n"

func problemsOf(t *testing.T, text string) []Problem {
	t.Helper()
	_, err := Parse("noren.yaml", []byte(text))
	invalid, ok := errors.AsType[*Invalid](err)
	if !ok {
		t.Fatalf("no problem found in:\n%s", text)
	}
	return invalid.Problems
}

// expectOneProblem takes texts that are wrong on their last line, below an upstream.
func expectOneProblem(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		line := 2 + strings.Count(text, "\n")
		if !strings.Contains(text, "limits:") || strings.HasPrefix(text, "clients") && !strings.Contains(text, "\nlimits:") {
			text += "\nlimits: []"
		}
		problems := problemsOf(t, upstreamLine+text+"\n")
		if len(problems) != 1 || problems[0].Line != line || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s\n got: %v\nwant: line %d: %s", text, problems, line, want)
		}
	}
}

func limit(settings string) string { return "limits:\n  - {name: a, " + settings + "}" }

func TestAProblemGivesItsLineCauseAndFix(t *testing.T) {
	expectOneProblem(t, map[string]string{
		"lisen: :80":                          `did you mean "listen"?`,
		"listen: localhost":                   "HOST:PORT",
		"upstream: http://b":                  "already given on line 1",
		"upstream_timeout: 60":                "needs a unit",
		"dry_run: maybe":                      "use one of false,",
		"trusted_proxies: [10.0.0/8]":         "such as 10.0.0.0/8",
		"cors_origins: [app.example.com]":     "a scheme and a host",
		"headers: [draft-8, draft-12]":        "at most one draft",
		"store: {max_memory: 1KB}":            "at least 256KB",
		"tls: {cert: a.pem}":                  "both cert: FILE and key: FILE",
		"clients: nowhere.yaml":               "no such file",
		"limits:":                             "limits is empty",
		"limits:\n  - {rate: 1/s}":            "has no name",
		"limits:\n  - {name: a}":              "has no rate",
		limit("rat: 1/s"):                     `did you mean "rate"?`,
		limit("rate: 10,000/day"):             "quote this value",
		limit("rate: 1/s, burst: 0"):          "from 1 to 10^15",
		limit("rate: 1/s, status: 200"):       "from 400 to 599",
		limit("rate: 1/s, algorithm: leaky"):  "leaky_bucket",
		limit("rate: 1/s, key: address"):      "use one of ip,",
		limit("rate: 1/s, key: header"):       "header:NAME",
		limit("rate: 1/s, key: {header: X}"):  "without a space",
		limit("rate: 1/s, key: 'param:id'"):   "no path captures it",
		limit("rate: 1/s, body: {error: no}"): "quote it",
		limit("rate: '${NOREN_UNSET}'"):       "NOREN_UNSET is not set",

		limit("rate: 1/s, match: {path: /o/{id}}"):      "quote this value",
		limit("rate: 1/s, match: {path: /api/*}"):       "/api/ matches everything below",
		limit("rate: 1/s, match: {path: '/o/:id'}"):     "{id}",
		limit("rate: 1/s, match: {path: login}"):        "starts with /",
		limit("rate: 1/s, match: {path_regex: '('}"):    "missing closing )",
		limit("rate: 1/s, match: {method: psot}"):       `did you mean "POST"?`,
		limit("rate: 1/s, match: {method: 'GET, PUT'}"): "[GET, POST]",
		limit("rate: 1/s, match: {route: chat}"):        "no route has this name",
		limit("rate: 1/s, match: {client: bob}"):        "no client has this name",

		limit("rate: 1/s") + "\n  - {name: A, rate: 1/s}":             "rename one",
		limit("rate: 1/s") + "\n  - {name: b, counter: a, rate: 2/s}": "the same rate",
		"clients:\n  a: {keys: [k]}\n  b: {keys: [k]}":                "the client a has this key too",
		"clients:\n  a: {keys: ['sha256:abc']}":                       "64 hex digits",
		"clients:\n  a: {plan: pro}":                                  "has no keys",
		"clients:\n  a: {keys: [k], limits: {api: 1/s}}":              `no limit is named "api"`,

		"routes:\n  - name: a\n    upstream: [http://a, 'http://A:80']":  "twice",
		"routes:\n  - name: a\n    upstream: [http://a, https://b]":      "mixes https with plain",
		"routes:\n  - name: a\n    upstream: [http://a/v1, http://b/v2]": "the same path",
		"routes:\n  - name: a\n    upstream: http://a, http://b":         "as a [list]",
		"routes:\n  - name: a\n    upstream: unix:api.sock":              "the whole path",
		"routes:\n  - name: a\n    upstream: []":                         "empty",

		"capacity: yes":                            "write auto",
		"capacity: {concurrency: 0}":               "from 1 to 1,000,000",
		"capacity: {wait: 1h}":                     "the most is 1m",
		"capacity: {key: path}":                    "name who asks",
		"capacity: {key: user}":                    "add jwt",
		"capacity: {except: {model: big}}":         "has no setting",
		"capacity: {weights: {anonymous: NaN}}":    "a weight is a number",
		"routes:\n  - name: a\n    capacity: auto": "has one capacity",

		limit("bandwidth: 10Gb/day"):                                                             "could mean bits",
		"store: {path: ''}":                                                                      "cannot be empty",
		"store: {redis: localhost}":                                                              "redis://",
		"store: {redis: {sentinels: ['a:1']}}":                                                   "needs master",
		"store: {redis: {url: 'redis://a', cluster: ['a:1']}}":                                   "exactly one of",
		"store: {redis: {cluster: ['a:1'], db: 1}}":                                              "no effect",
		"store: {redis: 'redis://a', prefix: 'a{b}'}":                                            "braces",
		"store: {redis: 'redis://a', path: a.db}":                                                "no effect",
		"store: {redis: {url: 'rediss://a', tls: false}}":                                        "remove one of the two",
		"store: {redis: 'redis://word@a'}":                                                       "needs a password",
		"store: {nodes: 3}":                                                                      "no effect without store.redis",
		limit("rate: 1/s, scope: split"):                                                         "no effect without store.redis",
		"store: {redis: 'redis://a'}\n" + limit("quota: 1/day, scope: node"):                     "would be lost",
		"store: {redis: 'redis://a'}\n" + limit("rate: 1/s, scope: node, on_store_error: allow"): "no effect",
		"access_log: null":                                                                       "has no value",
		"clients:\n  a: {keys: [$APP_KEY]}":                                                      "with braces",
		"jwt: {issuer: a}":                                                                       "exactly one of",
		"client_lookup: {ttl: 1m}":                                                               "needs the url",
		limit("rate: 1/s, key: user"):                                                            "add jwt",
		limit("rate: 1/s, quota: 1/day"):                                                         "add another limit",
		limit("quota: 10,000/month"):                                                             "quote this value",
		limit("quota: 100/M"):                                                                    "minutes or months",
		limit("quota: 100/2 years"):                                                              "at most a year",
		limit("quota: 1/day, timezone: Tokyo"):                                                   "Asia/Tokyo",
		limit("quota: 1/day, starts: 01/02/2026"):                                                "year first",
		limit("quota: 1/day, plans: {anonymous: {rate: 1/s}}"):                                   "does not go with quota",
		limit("bandwidth: 10Gbit/day"):                                                           "use B, KB",
		limit("rate: 1/s, cost: {estimate: 5}"):                                                  "exactly one of header",
		limit("rate: 1/s, count_if: {status: 600}"):                                              "401, 5xx",
		limit("rate: 1/s, header_names: {retry_after: retry-after}"):                             "sets this header itself",

		"```":                                   "Markdown",
		"listen:\u00a0:80":                      "no-break space",
		"limits:\n\t- name: a":                  "not tabs",
		"limits:\n  - name: a\n   rate: 1/s":    "indentation",
		"limits:\n  - name: \"a":                "close the quote",
		"limits:\n  - rate: 1/s\n    name: “a”": "curly quotes",
	})
}

func TestASettingWithoutEffectIsAProblem(t *testing.T) {
	expectOneProblem(t, map[string]string{
		"client_ip_header: X-Real-IP": "until trusted_proxies",
		"proxy_protocol: true":        "proxy_protocol needs trusted_proxies",
		"api_key: bearer":             "without clients",
		"upstream_ca: ca.pem":         "without an https upstream",

		limit("rate: 1/s, algorithm: fixed_window, burst: 2"): "burst has no effect",
		limit("rate: 1/s, algorithm: token_bucket, queue: 2"): "queue has no effect",
		limit("rate: 0/s, burst: 2"):                          "a rate above 0",
		limit("rate: 1/s, on_missing_key: skip"):              "every request has the key ip",
		limit("rate: 1/s, key: client"):                       "no API key is known",
		limit("rate: 1/s, key: [ip, global]"):                 "has no effect",
		limit("rate: 1/s, plans: {pro: 2/s}"):                 "nobody can have this plan",
		limit("rate: 1/s, except: {}"):                        "needs a condition",
		limit("rate: 1/s, except: {ip: []}"):                  "the list is empty",

		limit("quota: 1/day, burst: 2"):                                      "no effect on a quota",
		limit("rate: 1/day, timezone: UTC"):                                  "no effect on a rate",
		limit("concurrency: 1, ban: 1h"):                                     "no effect on a concurrency",
		limit("bandwidth: 1GB/day, cost: 2"):                                 "no effect on a bandwidth",
		limit("quota: 1/lifetime, starts: 2026-01-01"):                       "never renews",
		"routes:\n  - {match: {path: /api/}}\n  - {match: {path: /api/v2/}}": "never reached",
		"routes:\n  - {name: all}\n  - {match: {path: /a}}":                  "never reached",
		"routes:\n  - {match: {path: /a/}, strip_prefix: /ab}":               "has no effect",
	})
}

func TestEveryProblemComesInOneRunAndNoneShowsASecret(t *testing.T) {
	t.Setenv("NOREN_TOKEN", "SECRET")
	problems := problemsOf(t, `upstream: http://user:SECRET@host
api_key: SECRET
clients:
  a: SECRET
  b: {keys: SECRET, SECRET-2}
  c: {keys: ["sha256:SECRET"]}
routes:
  - {upstream: "SECRET", set_headers: {Authorization: "SECRET\nX"}}
limits:
  - {name: a, rate: "${NOREN_TOKEN}", match: {path_regex: "(${NOREN_TOKEN}"}}
`)
	var lines []int
	for _, problem := range problems {
		lines = append(lines, problem.Line)
	}
	if report := fmt.Sprint(problems); fmt.Sprint(lines) != "[1 2 4 5 6 8 8 10 10]" || strings.Contains(report, "SECRET") {
		t.Errorf("lines %v: %s", lines, report)
	}
	for _, broken := range []string{"a: *SECRET", "a: [SECRET", "a: SECRET: b", "a: 'SECRET"} {
		if report := fmt.Sprint(problemsOf(t, broken)); strings.Contains(report, "SECRET") {
			t.Error(report)
		}
	}
}

const plain = upstreamLine + `clients:
  a: {keys: [key-a], plan: pro}
limits:
  - name: api
    key: [client, "header:X-Id"]
    rate: 10/min
    algorithm: token_bucket
    on_missing_key: reject
    plans: {pro: unlimited}
    match: {method: POST, host: api.example.com}
`

func TestAFileAsPeopleSaveItReadsLikeAPlainOne(t *testing.T) {
	want, err := Parse("noren.yaml", []byte(plain))
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	t.Setenv("NOREN_RATE", "10/min\n")
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + plain,
		"UTF-16":         utf16,
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"empty lines":    "\n\n" + strings.ReplaceAll(plain, "\n", "  \n\n"),
		"document marks": "---\n" + plain + "---\n",
		"variable":       strings.Replace(plain, "10/min", "${NOREN_RATE}", 1),
		"merge":          strings.Replace(plain, "rate: 10/min", "<<: {rate: 10/min, name: other}", 1),
		"letter case": strings.NewReplacer("limits", "Limits", "rate", "RATE", "client,", "Client,", "X-Id", "x-id", "POST", "post",
			"token_bucket", "Token-Bucket", "on_missing_key: reject", "On-Missing-Key: Reject", "{pro: unl", "{PRO: Unl",
			"api.example", "API.Example", "http:", "HTTP:").Replace(plain),
	} {
		if got, err := Parse("noren.yaml", []byte(text)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got.Describe() != want.Describe() {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got.Describe(), want.Describe())
		}
	}
}

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestInputPastItsBoundIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("reading 100,001 clients and 2,000,000 values takes several seconds")
	}
	for want, text := range map[string]string{
		"larger than 16 MiB": strings.Repeat("#\n", 8<<20+1),
		"the most is 1000":   upstreamLine + "limits:\n" + repeated(1001, "  - {name: l%d, rate: 1/s}\n"),
		"the most is 100000": upstreamLine + "limits: []\nclients:\n" + repeated(100_001, "  c%d: x\n"),
		"name: value pairs":  upstreamLine + "limits: []\nstore: &loop {<<: *loop}\n",
		"aliases repeat": upstreamLine + "limits:\n  - {name: a, rate: 1/s, match: &m [&c {method: [" + strings.Repeat("GET,", 1000) + "]}," +
			strings.Repeat("*c,", 1000) + "]}\n" + repeated(900, "  - {name: l%d, rate: 1/s, match: *m}\n"),
	} {
		path := filepath.Join(t.TempDir(), "noren.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(plain)
	f.Add(upstreamLine + "routes: [{name: r, match: {path: '/a/{b}/'}, strip_prefix: /a}]\nlimits: [{name: a, rate: 0.5/s, queue: 2, plans: {anonymous: {burst: 2}}}]")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("noren.yaml", []byte(text))
		if err != nil {
			return
		}
		c.Describe()
		for _, r := range c.Limits {
			for _, limit := range append(slices.Collect(maps.Values(r.ByPlan)), r.Limit) {
				if limit == nil {
					continue
				}
				named := limit.Resolved()
				named.Name = r.CounterName
				if err := named.Validate(); err != nil {
					t.Errorf("accepted a limit that no store takes: %v", err)
				}
			}
		}
	})
}
