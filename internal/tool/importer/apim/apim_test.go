package apim

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

func load(t *testing.T, options Options, documents ...string) (*config.Config, *importer.Result) {
	t.Helper()
	var files []File
	for i, document := range documents {
		files = append(files, File{fmt.Sprintf("%c.xml", 'a'+i), []byte(document)})
	}
	result := Import(files, options)
	loaded, err := config.Parse("noren.yaml", []byte(result.String()))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, result)
	}
	return loaded, result
}

// summarize spells each loaded limit, leaving out what is at its default.
func summarize(c *config.Config) (limits []string) {
	for _, l := range c.Limits {
		per := l.Limit.Per.String() + " " + l.Resolve(l.Limit).Algorithm.String()
		if period := l.Limit.Period; period != nil {
			per = fmt.Sprintf("%dmo%dd%s", period.Months, period.Days, period.Every)
		}
		text := fmt.Sprintf("%s [%s] %s %d/%s %d", l.Name, l.Key, l.Kind, l.Limit.Rate, per, l.Status)
		if l.CounterName != l.Name {
			text += " counter=" + l.CounterName
		}
		if l.Cost.Amount > 1 && !l.Cost.Tokens {
			text += fmt.Sprint(" cost=", l.Cost.Amount)
		}
		if len(l.CountIf) > 0 {
			text += fmt.Sprint(" if=", l.CountIf)
		}
		if headers := l.HeaderNames.Limit + "," + l.HeaderNames.Remaining + "," + l.HeaderNames.RetryAfter; headers != ",," {
			text += " headers=" + headers
		}
		if l.Cost.Tokens {
			text += " tokens"
		}
		for _, condition := range l.Match {
			if condition.Paths != nil {
				text += fmt.Sprint(" path=", condition.Paths)
			}
		}
		limits = append(limits, text)
	}
	return limits
}

func expectLimits(t *testing.T, loaded *config.Config, want []string) {
	t.Helper()
	if got := summarize(loaded); !slices.Equal(got, want) {
		t.Errorf("the limits are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// gapsOf returns the notes that make the import fail.
func gapsOf(result *importer.Result) []importer.Note {
	return slices.DeleteFunc(slices.Clone(result.Notes), func(n importer.Note) bool { return n.Kind == importer.Remark })
}

func byKey(attributes string) string {
	return `<rate-limit-by-key calls="5" renewal-period="60" ` + attributes + ` />`
}

func byAddress(attributes string) string {
	return byKey(`counter-key="@(context.Request.IpAddress)" ` + attributes)
}

const fiveByAddress = "rate-limit-by-key [ip] rate 5/1m0s sliding_window 429"

var translations = []struct {
	name, document string
	limits         []string
	gaps           []string // how each note that is no remark starts, after the file's name
}{
	{"by subscription", `<rate-limit id="x" calls="20" renewal-period="90" remaining-calls-variable-name="left"/>`,
		[]string{"rate-limit [client] rate 20/1m30s sliding_window 429"}, nil},
	{"calls and bandwidth", `<quota calls="100" bandwidth="40" renewal-period="3600"></quota>`,
		[]string{"quota [client] quota 100/0mo0d1h0m0s 403", "quota-bytes [client] bandwidth 40000/0mo0d1h0m0s 403"}, nil},
	{"lifetime", `<quota-by-key calls='7' renewal-period='0' counter-key='all' first-period-start='2026-01-01T00:00:00Z'/>`,
		[]string{"quota-by-key [global] quota 7/0mo0d0s 403"}, nil},
	{"ISO periods", `<quota calls="1" renewal-period="P0Y4M0DT0H0M0S"/><quota calls="2" renewal-period="P1DT24H"/>`,
		[]string{"quota [client] quota 1/4mo0d0s 403", "quota.2 [client] quota 2/0mo2d0s 403"}, nil},
	{"cost", byAddress(`increment-count="@(2)"`), []string{fiveByAddress + " cost=2"}, nil},
	{"header names", byAddress(`total-calls-header-name="X-All" remaining-calls-header-name="#Left" retry-after-header-name="null"`),
		[]string{fiveByAddress + " headers=X-All,#left,Null"}, nil},
	{"standard header names", byAddress(`retry-after-header-name="retry-after" total-calls-header-name="X-RateLimit-Limit"`), []string{fiveByAddress}, nil},
	{"shared key", byAddress("") + byAddress("") + byKey(`counter-key="@("other" + context.Request.IpAddress)"`), []string{
		fiveByAddress,
		"rate-limit-by-key.2 [ip] rate 5/1m0s sliding_window 429 counter=rate-limit-by-key",
		"rate-limit-by-key.3 [ip] rate 5/1m0s sliding_window 429"}, nil},
	{"among other policies", `<?xml version="1.0"?><policies><inbound><base/> ... <!-- <quota calls="1"/> -->
		<set-variable name="v" value="@{ // it's (
			return context.Request.Body.As<string>() + ")\"" + '"' + @"\"; }"/>
		<set-header name="X"><value>@(1 < 2 && "</value>" != "")</value></set-header>
		<set-body template="liquid"><br><quota/></set-body>` + byAddress("") + `</inbound></policies>`, []string{fiveByAddress},
		[]string{"4: <set-header>: it is not a limit", "5: <set-body>: it is not a limit"}},
	{"tokens", `<llm-token-limit counter-key="@(context.Subscription.Id)" tokens-per-minute="500" token-quota="9000" token-quota-period="Monthly"
		estimate-prompt-tokens="false" remaining-tokens-header-name="X-Minute" remaining-quota-tokens-header-name="X-Month" tokens-consumed-header-name="X-Used"/>
		<azure-openai-token-limit counter-key="@(context.Subscription.Id)" tokens-per-minute="500"/>` + byKey(`counter-key="@(context.Subscription.Id)"`), []string{
		"llm-token-limit [client] rate 500/1m0s sliding_window 429 headers=,X-Minute, tokens",
		"llm-token-limit-quota [client] quota 9000/1mo0d0s 403 headers=,X-Month, tokens",
		"azure-openai-token-limit [client] rate 500/1m0s sliding_window 429 counter=llm-token-limit tokens",
		"rate-limit-by-key [client] rate 5/1m0s sliding_window 429"}, nil},
	{"concurrency", `<backend><limit-concurrency key="all" max-count="3"><forward-request timeout="120"/></limit-concurrency></backend>`,
		[]string{"limit-concurrency [global] concurrency 3/0s concurrency 429"}, nil},
	{"a number from a variable", `<set-variable name="n" value="@(5)"/>
		<rate-limit-by-key calls="@((int)context.Variables["n"])" renewal-period="60" counter-key="@(context.Request.IpAddress)"/>`, []string{fiveByAddress}, nil},
	{"a variable that a branch sets", `<set-variable name="k" value="a"/><choose><when condition="@(a)"><set-variable name="k" value="b"/></when></choose>` +
		byKey(`counter-key="@((string)context.Variables["k"])"`), nil, []string{"1: <rate-limit-by-key>: counter-key="}},
	{"nested without a period", `<quota calls="9" renewal-period="3600"><api name="a" calls="5"/></quota>`, []string{
		"quota [client] quota 9/0mo0d1h0m0s 403", "quota-a [client] quota 5/0mo0d1h0m0s 403 path=[/REPLACE-ME/a/]",
	}, []string{"1: <api>: the policy does not say"}},
	{"nested and lost", `<quota calls="9" renewal-period="3600"><api name="a"/></quota>`,
		[]string{"quota [client] quota 9/0mo0d1h0m0s 403"}, []string{"1: <api>: it has no calls"}},
	{"retry", "<retry>" + byAddress("") + "</retry>", nil, []string{"1: <retry>: it is not a limit", "1: <rate-limit-by-key>: noren cannot tell when <retry>"}},
	{"no limits", `<policies><inbound><base/></inbound></policies>`, nil, nil},

	{"nested", "<rate-limit calls='9' renewal-period='1'>\n<api name='Not this' id='Orders' calls='8' renewal-period='2'>\n" +
		"<operation name='Get one' calls='7' renewal-period='3'/></api></rate-limit>", []string{
		"rate-limit [client] rate 9/1s sliding_window 429",
		"rate-limit-orders [client] rate 8/2s sliding_window 429 path=[/REPLACE-ME/orders/]",
		"rate-limit-orders-get-one [client] rate 7/3s sliding_window 429 path=[/REPLACE-ME/orders/get-one/]",
	}, []string{"2: <api>: the policy does not say", "3: <operation>: the policy does not say"}},
	{"nested quota", "<quota calls='9' renewal-period='0'><api name='a' bandwidth='8' renewal-period='300'/></quota>", []string{
		"quota [client] quota 9/0mo0d0s 403", "quota-a-bytes [client] bandwidth 8000/0mo0d5m0s 403 path=[/REPLACE-ME/a/]",
	}, []string{"1: <api>: the policy does not say"}},
	{"choose", "<choose><when condition=\"@(a < b)\">\n" + byAddress("") + "</when></choose>", nil, []string{"2: <rate-limit-by-key>: it depends on the condition of line 1"}},
	{"outbound", "<outbound>" + byAddress("") + "</outbound>", nil, []string{"1: <rate-limit-by-key>: inside <outbound>"}},
	{"other limits", "<token-limit/>\n<Rate-Limit/>\n<include-fragment fragment-id='f'/>", nil,
		[]string{"1: <token-limit>: no policy", "2: <Rate-Limit>: no policy", `3: <include-fragment>: put the text of the fragment "f"`}},
	{"unknown attribute", byAddress("\nburst='3'"), []string{fiveByAddress}, []string{"1: <rate-limit-by-key>: the attribute burst"}},
	{"unknown child", "<quota-by-key calls='1' renewal-period='0' counter-key='k'><api/></quota-by-key>",
		[]string{"quota-by-key [global] quota 1/0mo0d0s 403"}, []string{"1: <api>: it has no meaning"}},
	{"repeated attribute", byAddress("calls='3'"), nil, []string{"1: <rate-limit-by-key>: it has calls twice"}},
	{"missing attributes", "<quota/>", nil, []string{"1: <quota>: it has no renewal-period", "1: <quota>: it has no calls"}},
	{"named value", `<quota calls="{{n}}" renewal-period="0"/>`, nil, []string{`1: <quota>: calls="{{n}}" is not known here`}},
	{"endless rate", `<rate-limit calls="1" renewal-period="0"/>`, nil, []string{"1: <rate-limit>: renewal-period"}},
	{"months and days", `<quota calls="1" renewal-period="P1M1D"/>`, nil, []string{"1: <quota>: renewal-period"}},
	{"period too long", `<quota calls="1" renewal-period="P2Y"/>`, nil, []string{"1: <quota>: quota"}},
	{"computed cost", byAddress(`increment-count="@(1 + 1)"`), nil, []string{"1: <rate-limit-by-key>: increment-count"}},
	{"reserved header", byAddress(`total-calls-header-name="Date"`), []string{fiveByAddress}, nil},
	{"variable in use", byAddress(`retry-after-variable-name="wait"`) + `<set-header><value>@(context.Variables["wait"])</value></set-header>`,
		[]string{fiveByAddress}, []string{"1: <set-header>: it is not a limit"}},
	{"rewritten key", `<set-header name="x-a"/>` + byKey(`counter-key="@(context.Request.Headers.GetValueOrDefault("X-A"))"`),
		nil, []string{"1: <set-header>", "1: <rate-limit-by-key>: an earlier policy sets"}},
	{"shared key, other cost", byAddress("") + "\n" + byAddress(`increment-count="2"`),
		[]string{fiveByAddress, "rate-limit-by-key.2 [ip] rate 5/1m0s sliding_window 429 cost=2"}, []string{"2: <rate-limit-by-key>: Azure keeps one count"}},
	{"empty", "", nil, []string{"1: there is no policy"}},
	{"unclosed element", "<inbound>\n" + byAddress(""), []string{fiveByAddress}, []string{"1: <inbound> is never closed"}},
	{"unclosed expression", byAddress("") + "\n<a b=\"@(c\"/>", []string{fiveByAddress}, []string{"2: @( is never closed"}},
	{"unclosed comment", byAddress("") + "\n<!--\n" + byAddress(""), []string{fiveByAddress}, []string{"2: <!-- is never closed"}},
	{"unclosed value", "<quota\ncalls='1/><base/>", nil, []string{"2: unescaped < inside quoted string"}},
	{"typographic quotes", "<quota\ncalls=“1”/>", nil, []string{"2: invalid XML name"}},
	{"wrong end tag", "<inbound>\n</outbound>", nil, []string{"2: </outbound> does not close"}},
	{"as editors save it", `<?xml version="1.0" encoding="utf-16"?><!---- it's @( ---->` + byAddress(""), []string{fiveByAddress}, nil},
	{"too deep", strings.Repeat("<fragment>", 200), nil, []string{"1: elements are nested"}},
}

func TestTranslations(t *testing.T) {
	for _, test := range translations {
		t.Run(test.name, func(t *testing.T) {
			loaded, result := load(t, Options{}, test.document)
			expectLimits(t, loaded, test.limits)
			gaps := gapsOf(result)
			if len(gaps) != len(test.gaps) {
				t.Fatalf("the report is %q, want %q", result.Report(), test.gaps)
			}
			for i, gap := range gaps {
				if !strings.HasPrefix(gap.String(), "a.xml:"+test.gaps[i]) {
					t.Errorf("gap is %q, want %q", gap, test.gaps[i])
				}
			}
		})
	}
}

func TestCounterKeys(t *testing.T) {
	const token = `context.Request.Headers.GetValueOrDefault("Authorization","").AsJwt()?`
	const earlier = `<set-variable name="caller" value="@(context.Subscription?.Id ?? "none")"/>
		<validate-jwt header-name="Authorization" output-token-variable-name="jwt"/>`
	for expression, want := range map[string]string{
		`fixed`:                                  "global",
		`@("fixed")`:                             "global",
		`@{ return context.Request.IpAddress; }`: "ip",
		`@(context.Subscription.Id)`:             "client",
		`@(context.Subscription?.Key ?? "none")`: "client",
		`@(request.Headers.GetValueOrDefault("x-tenant",""))`:                                    "header:X-Tenant",
		`@(context.Request.Headers.GetValueOrDefault(&quot;A&quot;))`:                            "header:A",
		`@(context.Request.Headers.GetValueOrDefault("host"))`:                                   "host",
		`@(context.Request.Url.Query.GetValueOrDefault("${HOME}", ""))`:                          "query:${HOME}",
		`@((context.Subscription?.Id ?? "") + ")" + context.Request.Method)`:                     "client, method",
		`@(` + token + `.Subject)`:                                                               "user",
		`@(` + token + `.Claims.GetValueOrDefault("tid", ""))`:                                   "claim:tid",
		`@(context.Subscription?.Id ?? "" + context.Request.Method)`:                             "",
		`@(context.Request.Method + context.Subscription?.Id ?? "")`:                             "",
		`@(context.Request.IpAddress.Substring(0, 3))`:                                           "",
		`@(context.Request.Headers.GetValueOrDefault("A", context.User.Id))`:                     "",
		`@(context.Request.Headers.GetValueOrDefault("X").AsJwt()?.Subject)`:                     "",
		`@(context.Variables["k"])`:                                                              "",
		`@(context.Subscription != null ? context.Subscription.Id : "none")`:                     "client",
		`@(context.Subscription == null ? context.Request.IpAddress : context.Subscription.Key)`: "client",
		`@(context.Request.Headers.ContainsKey("A") ? context.Request.Headers["A"][0] : "")`:     "header:A",
		`@(context.User != null ? context.Subscription.Id : "none")`:                             "",
		`@("a" + (string)context.Variables["caller"])`:                                           "client",
		`@(context.Variables.GetValueOrDefault<string>("caller", "") + context.Request.Method)`:  "client, method",
		`@(((Jwt)context.Variables["jwt"]).Subject)`:                                             "user",
		`{{key}}`: "",
	} {
		loaded, result := load(t, Options{LimitsOnly: true}, earlier+byKey(`counter-key="`+expression+`"`))
		got := ""
		if len(loaded.Limits) == 1 {
			got = loaded.Limits[0].Key.String()
		}
		if wantGap := want == "" || loaded.JWT != nil; got != want || result.Failed() != wantGap {
			t.Errorf("%s: key %q and gaps %q, want key %q", expression, got, result.Report(), want)
		}
	}
}

func TestIncrementConditions(t *testing.T) {
	for condition, want := range map[string]string{
		`True`:                                 "[]",
		`@(S == 200)`:                          "[200]",
		`@(S >= 200 && S < 400)`:               "[200-399]",
		`@(S &gt;= 200 &amp;&amp; S &lt; 300)`: "[2xx]",
		`@(S != 429)`:                          "[100-428 430-599]",
		`@(S == 401 || S > 402 && 404 >= S)`:   "[401 403-404]",
		`@(!(S < 500) || (S == 401))`:          "[401 5xx]",
		`false`:                                "left out",
		`@(S == 200 && context.User != null)`:  "left out",
		`@(S + 1 == 200)`:                      "left out",
	} {
		loaded, result := load(t, Options{}, byAddress(`increment-condition="`+strings.ReplaceAll(condition, "S", "context.Response.StatusCode")+`"`))
		got := "left out"
		if len(loaded.Limits) == 1 {
			got = fmt.Sprint(loaded.Limits[0].CountIf)
		}
		if got != want || result.Failed() != (want == "left out") {
			t.Errorf("%s: %s with gaps %q, want %s", condition, got, result.Report(), want)
		}
	}
}

func TestQuotasStartWhereAzuresDo(t *testing.T) {
	for attribute, start := range map[string]string{"": "0001-01-01T00:00:00Z", `first-period-start="2026-01-31T09:00:00Z"`: "2026-01-31T09:00:00Z"} {
		loaded, _ := load(t, Options{}, `<quota-by-key calls="1" renewal-period="3000" counter-key="k" `+attribute+`/>`)
		want, err := config.Parse("", []byte("upstream: http://a\nlimits: [{name: a, quota: 1/3000s, starts: "+start+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := loaded.Limits[0].Calendar; got != want.Limits[0].Calendar {
			t.Errorf("%q: the calendar is %v, want a start at %s", attribute, got, start)
		}
	}
}

func TestOptionsAndSeveralFiles(t *testing.T) {
	upstream := &url.URL{Scheme: "https", Host: "api.example.com", Path: "/v1"}
	loaded, result := load(t, Options{Upstream: upstream, Tier: V2}, `<rate-limit calls="6" renewal-period="60"/>`, "\n<ip-filter/><forward-request timeout='90'/>")
	expectLimits(t, loaded, []string{"rate-limit [client] rate 6/1m0s token_bucket 429"})
	if burst := loaded.Limits[0].Resolve(loaded.Limits[0].Limit).Burst; burst != 6 {
		t.Errorf("burst is %d, want 6", burst)
	}
	if loaded.Upstream[0].String() != upstream.String() || loaded.APIKey[0].Header != "Ocp-Apim-Subscription-Key" {
		t.Errorf("upstream is %s and the key is in %v", loaded.Upstream, loaded.APIKey)
	}
	if loaded.UpstreamTimeout != 90*time.Second {
		t.Errorf("the upstream's timeout is %s, want 90s", loaded.UpstreamTimeout)
	}
	if gaps := gapsOf(result); len(gaps) != 1 || gaps[0].File != "b.xml" || gaps[0].Line != 2 {
		t.Errorf("gaps are %q, want one at b.xml:2", result.Report())
	}
}

func TestLimitsBeyondAConfigsBoundAreGaps(t *testing.T) {
	loaded, result := load(t, Options{}, strings.Repeat(byAddress(""), config.MaxLimits+1))
	if len(loaded.Limits) != config.MaxLimits || result.Report()[0] != "1000 of 1001 limits translated." {
		t.Errorf("%d limits, with the report %q", len(loaded.Limits), result.Report())
	}
}

func TestALongReportSaysWhereItStops(t *testing.T) {
	_, result := load(t, Options{}, strings.Repeat("<throttle/>\n", 1500))
	if report := result.Report(); report[len(report)-1] != "  and 500 more" {
		t.Errorf("the report ends with %q", report[len(report)-1])
	}
}

func TestAChoiceBecomesMatchAndExcept(t *testing.T) {
	const header = `context.Request.Headers.GetValueOrDefault("X-Tier", "")`
	for condition, want := range map[string]string{
		`context.Request.Method == "POST"`:                                      "match: {method: POST}",
		`context.Request.IpAddress != "10.0.0.1"`:                               `except: {ip: "10.0.0.1"}`,
		`context.Product?.Name == "Gold Plus"`:                                  "match: {plan: \"Gold Plus\"}",
		`context.Product.Name == "無料"`:                                          `match: {plan: "無料"}`,
		`context.Product.Id == "starter-plan-for-small-teams"`:                  "match: {plan: starter-plan-for-small-teams}",
		`context.Subscription == null`:                                          "match: {plan: anonymous}",
		`context.Request.Url.Path.StartsWith("/v1.0")`:                          `match: {path_regex: '^/v1\.0'}`,
		`!context.Request.Headers.ContainsKey("x-a")`:                           `except: {header: {X-A: "*"}}`,
		`"gold" == ` + header + ` && context.Request.Method.Equals("PUT")`:      "match: {method: PUT, header: {X-Tier: gold}}",
		`context.Request.Method == "PUT" || (context.Request.Method == "POST")`: "match:\n      - {method: PUT}\n      - {method: POST}",
		`context.Request.Headers.GetValueOrDefault("A", "b") == "b"`:            "",
		`context.Request.Method == "PUT" || context.Request.Method != "GET"`:    "",
		`context.Request.Method == "{{method}}"`:                                "",
		`context.User.Groups.Any(g => g.Name == "a")`:                           "",
	} {
		_, result := load(t, Options{}, `<choose><when condition="@(`+condition+`)">`+byAddress("")+`</when>
			<otherwise>`+byAddress(`increment-count="2"`)+`</otherwise></choose>`)
		if want == "" {
			if result.Report()[0] != "0 of 2 limits translated." {
				t.Errorf("%s: want both limits lost, got:\n%s", condition, result)
			}
			continue
		}
		opposite := strings.NewReplacer("match", "except", "except", "match").Replace(want)
		when, otherwise, _ := strings.Cut(result.YAML, "name: rate-limit-by-key.2")
		if result.Failed() || !strings.Contains(when, want) || !strings.Contains(otherwise, opposite) {
			t.Errorf("%s: want %s and its opposite, got:\n%s", condition, want, result)
		}
	}
}

func TestEncodingsMakeNoDifference(t *testing.T) {
	document := "<inbound>\n" + byAddress("\nextra='1'") + "\n<include-fragment fragment-id='żółw'/></inbound>\n"
	windows := strings.ReplaceAll(document, "\n", "\r\n")
	wide := func(text string, order binary.AppendByteOrder) string {
		var encoded []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return string(encoded)
	}
	_, want := load(t, Options{}, document)
	for name, saved := range map[string]string{
		"CRLF":              windows,
		"BOM":               "\ufeff" + document,
		"UTF-16LE":          wide("\ufeff"+windows, binary.LittleEndian),
		"UTF-16BE":          wide("\ufeff"+document, binary.BigEndian),
		"unmarked UTF-16LE": wide(document, binary.LittleEndian),
		"unmarked UTF-16BE": wide(document, binary.BigEndian),
	} {
		if _, got := load(t, Options{}, saved); got.String() != want.String() {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, test := range translations {
		f.Add(test.document, false)
	}
	f.Add(byKey(`counter-key="@(request.Url.Query.GetValueOrDefault("$${a}") + "b")" increment-condition="@(!(context.Response.StatusCode < 500))"`), true)
	f.Fuzz(func(t *testing.T, document string, v2 bool) {
		options := Options{Tier: Classic}
		if v2 {
			options.Tier = V2
		}
		_, result := load(t, options, document)
		for _, gap := range result.Notes {
			if gap.Line < 1 || gap.Line > len(document)+1 {
				t.Errorf("%q is not on a line of the file", gap)
			}
		}
	})
}
