package logread

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/engine"
)

const (
	afterCaller = ` [01/Mar/2030:13:00:05 +0100] "GET /a?b=1 HTTP/1.1" 200 5`
	common      = `192.0.2.1 - -` + afterCaller
	combined    = common + ` "-" "curl"`

	haproxy = `192.0.2.1:40112 [01/Mar/2030:12:00:05.000] www~ app/one 1/0/2/247/250 200 5 - - --NI 3/3/1/1/0 0/0 {shop.test|} "GET /a?b=1 HTTP/1.1"`
)

// samples are all of one request.
var samples = map[string]string{
	"combined":          combined,
	"trailing fields":   combined + ` "-" 0.003 upstream=a`,
	"virtual host":      "example.com:443 " + combined,
	"wide spacing":      strings.ReplaceAll(combined, " ", " \t"),
	"ingress-nginx":     `192.0.2.1 - [192.0.2.1] - -` + afterCaller + ` "-" "curl" 80 0.002 [shop-80] 10.1.0.7:80 5 0.002 200`,
	"nginx JSON":        `{"time_iso8601":"2030-03-01T13:00:05+01:00","remote_addr":"192.0.2.1","request":"GET /a?b=1 HTTP/2.0","status":"200","http_user_agent":"curl"}`,
	"JSON with a limit": `{"started_at":1898596805000,"ip":"192.0.2.1","method":"GET","url":"/a?b=1","status":200,"user_agent":"curl","limit":20,"duration_ms":3}`,
	"Python":            `192.0.2.1 - - [01/Mar/2030 12:00:05] "GET /a?b=1 HTTP/1.1" 200 - "-" "curl"`,
	"Caddy":             `{"ts":1898596805.25,"duration":0.25,"status":200,"request":{"remote_ip":"192.0.2.1","method":"GET","uri":"/a?b=1","headers":{"User-Agent":["curl"]}}}`,
	"Traefik":           `{"ClientHost":"192.0.2.1","StartUTC":"2030-03-01T12:00:05.000Z","Duration":250000000,"RequestMethod":"GET","RequestPath":"/a?b=1","DownstreamStatus":200,"request_User-Agent":"curl","time":"2030-03-01T12:00:06Z"}`,

	"W3C":            "#Version: 1.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status\n2030-03-01 12:00:05 10.0.0.1 GET /a b=1 192.0.2.1 curl 200",
	"W3C, quoted":    "#Fields: date time c-ip cs(Referer) cs-method cs-uri-stem cs(User-Agent) sc-status\n" + `2030-03-01 12:00:05 192.0.2.1 "a ""b"" c" GET "/a?b=1" "curl" 200`,
	"W3C, with tabs": "#Fields: date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(User-Agent) cs-uri-query time-taken\n2030-03-01\t12:00:05\tNRT1\t192.0.2.1\tGET\t/a\t200\tcurl\tb=1\t0.250",

	"AWS ALB": `h2 2030-03-01T12:00:05.250000Z app/lb/01 192.0.2.1:40112 10.1.0.7:80 0.000 0.249 0.001 200 200 90 5 "GET https://shop.test:443/a?b=1 HTTP/2.0" "curl" ` +
		`TLS_AES_128_GCM_SHA256 TLSv1.3 arn:group "Root=1" "shop.test" "arn:certificate" 1 2030-03-01T12:00:05.000000Z "forward" "-"`,
	"AWS ELB":         `2030-03-01T12:00:05.250000Z lb 192.0.2.1:40112 10.1.0.7:80 0.00004 0.25 0.00002 200 200 0 5 "GET http://shop.test:80/a?b=1 HTTP/1.1" "curl" - -`,
	"AWS API Gateway": `{"ip":"192.0.2.1","requestTime":"01/Mar/2030:12:00:05 +0000","httpMethod":"GET","resourcePath":"/{id}","path":"/a?b=1","status":"200","userAgent":"curl"}`,
	"Cloudflare":      `{"EdgeStartTimestamp":1898596805000000000,"ClientIP":"192.0.2.1","ClientRequestMethod":"GET","ClientRequestURI":"/a?b=1","EdgeResponseStatus":200,"OriginResponseStatus":0,"ClientRequestUserAgent":"curl"}`,
	"Google Cloud":    `{"timestamp":"2030-03-01T12:00:05.000Z","httpRequest":{"serverIp":"10.1.0.7","remoteIp":"192.0.2.1","requestMethod":"GET","requestUrl":"https://shop.test/a?b=1","status":200,"latency":"0.25s","userAgent":"curl"}}`,
	"Envoy":           `[2030-03-01T12:00:05.000Z] "GET /a?b=1 HTTP/2" 200 - 0 5 250 249 "192.0.2.1" "curl" "7f" "shop.test" "10.1.0.7:80"`,
	"Istio":           `[2030-03-01T12:00:05.000Z] "GET /a?b=1 HTTP/1.1" 200 - via_upstream - "-" 0 5 250 249 "-" "curl" "7f" "shop.test" "10.1.0.7:80" outbound|80||shop 10.1.0.2:5000 10.1.0.2:8080 192.0.2.1:40112 - -`,
	"Istio, old":      `[2030-03-01T12:00:05.000Z] "GET /a?b=1 HTTP/1.1" 200 - "-" "-" 0 5 250 249 "-" "curl" "7f" "shop.test" "10.1.0.7:80" inbound|80 - 10.1.0.2:8080 192.0.2.1:40112 -`,
	"Envoy JSON":      `{"start_time":"2030-03-01T12:00:05.000Z","duration":250,"downstream_local_address":"10.1.0.2:80","downstream_remote_address":"192.0.2.1:40112","x_forwarded_for":null,"method":"GET","path":"/a?b=1","response_code":200,"user_agent":"curl"}`,
	"HAProxy":         haproxy,
	"plain names":     `{"@timestamp":"2030-03-01T12:00:05.250Z","duration_ms":250,"client":{"ip":"192.0.2.1"},"server":{"ip":"10.1.0.7"},"http":{"request":{"method":"GET"},"response":{"status_code":200}},"url":{"path":"/a","query":"b=1"},"userAgent":"curl"}`,
}

func expectTheSample(t *testing.T, what, log string) {
	t.Helper()
	want := "12:00:05.000 192.0.2.1 GET /a?b=1 200 [curl]\n"
	if strings.HasPrefix(what, "HAProxy") {
		want = strings.Replace(want, "curl", "", 1)
	}
	if got, skips, err := read(nil, log); err != nil || skips != nil || !slices.Equal(got, []string{want}) {
		t.Errorf("%s: got %q, %v, %v", what, got, skips, err)
	}
}

func TestEveryFormatGivesTheSameRequestHoweverItIsSaved(t *testing.T) {
	for name, log := range samples {
		for saved, text := range map[string]string{
			"plain": log + "\n", "unended": log, "gzip": gzipped(log),
			"BOM, CRLF and empty lines": "\ufeff\r\n" + strings.ReplaceAll(log, "\n", "\r\n\r\n") + " \r\n",
		} {
			expectTheSample(t, name+", "+saved, text)
		}
	}
}

func TestEveryFormatIsReadInsideEveryWrapper(t *testing.T) {
	inJSON := func(before, after string) func(string) string {
		return func(line string) string {
			quoted, _ := json.Marshal(line + "\n")
			return before + string(quoted) + after
		}
	}
	wrappers := []func(string) string{
		inJSON(`{"log":`, `,"stream":"stdout","time":"2031-01-01T00:00:00.5Z"}`),
		inJSON(`{"PRIORITY":"6","MESSAGE":`, `}`),
	}
	for _, prefix := range []string{
		"2031-01-01T00:00:00.5Z stderr F ", "shop_1   | ", "\x1b[36mshop-1  | \x1b[0m", "[pod/shop-7d/proxy] ",
		"[pod/shop-7d/proxy] 2031-01-01T00:00:00.5+09:00 ", "Jan  1 00:00:00 edge1 proxy: ", "<134>Jan 11 00:00:00 proxy[7]: ",
		"2031-01-01T00:00:00+00:00 edge1 proxy[7]: ", "<134>1 2031-01-01T00:00:00Z edge1 proxy 7 - - ",
	} {
		wrappers = append(wrappers, func(line string) string { return prefix + line })
	}
	for name, log := range samples {
		for _, wrap := range wrappers {
			var wrapped strings.Builder
			for line := range strings.SplitSeq(log, "\n") {
				wrapped.WriteString(wrap(line) + "\n")
			}
			expectTheSample(t, name+" in "+wrap("LINE"), wrapped.String())
		}
	}
}

func TestDurationsAreReadInEachFormatsUnit(t *testing.T) {
	for _, name := range []string{"Caddy", "Traefik", "W3C, with tabs", "AWS ELB", "Google Cloud", "Envoy", "Istio", "Envoy JSON", "HAProxy"} {
		got, _, err := readWith(func(e *Entry) string { return e.Duration.String() }, nil, samples[name])
		if err != nil || got[0] != "250ms" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	const unknownUnit = `{"time":"2030-03-01T12:00:05.5Z","ip":"192.0.2.1","path":"/","duration":250}`
	if got, _, err := readWith(func(e *Entry) string { return fmt.Sprint(e.Timed) }, nil, unknownUnit); err != nil || got[0] != "false" {
		t.Errorf("a duration without a unit: got %v, %v", got, err)
	}
}

func TestTheCallerIsToldFromProxiesAndServers(t *testing.T) {
	const inJSON = `{"time":"2030-03-01T12:00:05Z","path":"/","remote_addr":"10.0.0.5",%s}`
	describe := func(e *Entry) string {
		return fmt.Sprintf("%s host=%s user=%s for=%s", cmp.Or(e.CallerName, e.Addr.String()), e.Host, e.User, strings.Join(e.Header.Values("X-Forwarded-For"), ""))
	}
	for line, want := range map[string]string{
		"192.0.2.1, 10.0.0.5 - -" + afterCaller:                 "192.0.2.1 host= user= for=",
		"192.0.2.7,192.0.2.1, 10.0.0.5 - jo" + afterCaller:      "192.0.2.1 host= user=jo for=192.0.2.7",
		"10.0.0.9, 10.0.0.5 - -" + afterCaller:                  "10.0.0.9 host= user= for=",
		"2001:db8::1:80 192.0.2.1 - -" + afterCaller:            "192.0.2.1 host=2001:db8::1:80 user= for=",
		"[2001:db8::1]:80 192.0.2.1 - -" + afterCaller:          "192.0.2.1 host=[2001:db8::1]:80 user= for=",
		"2001:db8::1:80 - Jo Doe" + afterCaller:                 "2001:db8::1:80 host= user=Jo Doe for=",
		"10.0.0.5 192.0.2.1 - -" + afterCaller:                  "192.0.2.1 host= user= for=",
		"192.0.2.1 10.0.0.5 - -" + afterCaller:                  "192.0.2.1 host= user= for=",
		"shop.test 192.0.2.1, 10.0.0.5 - -" + afterCaller:       "192.0.2.1 host=shop.test user= for=",
		"[pod/shop/proxy] " + common:                            "192.0.2.1 host= user= for=",
		"Dial-7.example.net - -" + afterCaller:                  "dial-7.example.net host= user= for=",
		"shop.test:80 gateway - jo" + afterCaller:               "gateway host=shop.test:80 user=jo for=",
		combined + ` "192.0.2.7, 192.0.2.8" 0.003`:              "192.0.2.1 host= user= for=192.0.2.7, 192.0.2.8",
		combined + ` 0.003 192.0.2.7, 192.0.2.8`:                "192.0.2.1 host= user= for=192.0.2.7, 192.0.2.8",
		combined + ` rt=0.003 xff="192.0.2.7"`:                  "192.0.2.1 host= user= for=192.0.2.7",
		common + ` 192.0.2.7`:                                   "192.0.2.1 host= user= for=192.0.2.7",
		combined + ` 0.003 10.1.0.7:80`:                         "192.0.2.1 host= user= for=",
		fmt.Sprintf(inJSON, `"x_forwarded_for":"192.0.2.7"`):    "10.0.0.5 host= user= for=192.0.2.7",
		fmt.Sprintf(inJSON, `"forwardedFor":["192.0.2.7"]`):     "10.0.0.5 host= user= for=192.0.2.7",
		fmt.Sprintf(inJSON, `"upstream":{"host":"10.1.0.7"}`):   "10.0.0.5 host= user= for=",
		strings.Replace(haproxy, "192.0.2.1", "2001:db8::7", 1): "2001:db8::7 host= user= for=",

		strings.Replace(samples["Envoy"], "192.0.2.1", "192.0.2.7, 192.0.2.1, 10.0.0.5", 1):                       "192.0.2.1 host=shop.test user= for=192.0.2.7",
		"#Fields: date time c-ip cs-uri-stem X-Forwarded-For\n2030-03-01 12:00:05 10.0.0.5 / 192.0.2.7,+10.0.0.9": "10.0.0.5 host= user= for=192.0.2.7, 10.0.0.9",
	} {
		if got, _, err := readWith(describe, nil, line); err != nil || got[0] != want {
			t.Errorf("%s: got %q, %v, want %q", line, got, err, want)
		}
	}
}

func TestALogThatCannotBeReadSaysWhy(t *testing.T) {
	for log, want := range map[string]error{
		"noise": errFormat,
		`2030/03/01 12:00:05 [error] 7#7: *1 open() "/a" failed, client: 192.0.2.1`: errFormat,
		`{"log":"starting\n","time":"2030-03-01T12:00:05Z"}`:                        errFormat,
		`192.0.2.1 - - [01/Mar/2030:13:00:05 +0100] "GET /a`:                        errCutShort,
		strings.Replace(common, "Mar", "Mrz", 1):                                    errNoTime,
		strings.Replace(common, "GET /a?b=1 HTTP/1.1", `\x16\x03`, 1):               errNoRequest,
		strings.Replace(common, "GET", "ＧＥＴ", 1):                                    errMethod,
		"192.0.2.999 - -" + afterCaller:                                             errNoAddress,
		"unknown prefix " + common:                                                  errNoAddress,
		"192.0.2.7 " + common:                                                       errTwoAddresses,
		combined + "\r" + combined:                                                  errBareCR,
		"BZh91AY\x00\r\x02":                                                         errBinary,
		"[\n  {\n    \"ip\": \"192.0.2.1\"\n  }\n]":                                 errJSONPart,
		`{"when":1898596805,"ip":"192.0.2.1","path":"/"}`:                           errNoTimeField,
		`{"time":1898596805,"who":"192.0.2.1","path":"/"}`:                          errNoAddressField,
		`{"time":1898596805,"ip":"192.0.2.1","what":"/"}`:                           errNoRequestField,
	} {
		if _, _, err := read(nil, log); err == nil || !strings.Contains(err.Error(), want.Error()) {
			t.Errorf("%q: got %v, want %q", log, err, want)
		}
	}
}

func TestACustomFormatIsAStringADirectiveOrTheNamesOfMembers(t *testing.T) {
	const (
		piped  = `01/Mar/2030:12:00:05 +0000|2001:db8::1|"PUT /a|b HTTP/1.1"|201|x y`
		spaced = `01/Mar/2030:12:00:05 +0000 192.0.2.7, 192.0.2.8 2001:db8::1:443 PUT https://shop.test/a|b 201 x y`
		object = `{"code":201,"ip":"10.1.0.7","who":{"at":"2001:db8::1"},"when":1898596805,"method":"PUT","what":"/a|b","user_agent":"x y"}`
	)
	for text, line := range map[string]string{
		`$time_local|$remote_addr|"$request"|$status|$http_user_agent`:                         piped,
		`log_format mine '$time_local|$remote_addr|' '"$request"|$status|$http_user_agent';`:   "web-1 | " + piped,
		`log_format mine "$time_local|$remote_addr|\"$request\"|" '$status|$http_user_agent';`: piped,
		`$time_local|$http_cf_connecting_ip|"$request"|$status|$http_user_agent`:               piped,

		`$time_local $http_x_forwarded_for $remote_addr:$remote_port $request_method $scheme://$host$request_uri $status $http_user_agent`: spaced,
		`{"when":"$msec","who":{"at":"$remote_addr"},"what":"$request_uri","code":$status}`:                                                object,
	} {
		format, err := ParseFormat(text)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := read(format, line)
		if want := []string{"12:00:05.000 2001:db8::1 PUT /a|b 201 [x y]\n"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	if _, err := ParseFormat(` - [] ""`); err == nil || !strings.Contains(err.Error(), "single quotes") {
		t.Errorf("a format that the shell has emptied: %v", err)
	}
}

func TestNorensOwnLogIsRecognisedWhateverTheResult(t *testing.T) {
	const line = `{"time":"2030-03-01T12:00:05Z","ip":"192.0.2.1","method":"GET","path":"/","limit":%q}`
	for _, result := range []engine.Result{
		engine.Passed, engine.Delayed, engine.Rejected, engine.Shed,
		engine.DelayedDryRun, engine.RejectedDryRun, engine.ShedDryRun,
	} {
		_, summaries, err := readWith(describeRequest, nil, fmt.Sprintf(line, result))
		if err != nil || !slices.Equal(summaries[0].Formats, []string{"noren"}) {
			t.Errorf("%s: got %+v, %v", result, summaries, err)
		}
	}
}
