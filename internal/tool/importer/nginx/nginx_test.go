package nginx

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// imported translates main, which may include conf.d/other.conf.
func imported(t *testing.T, main, other string) *importer.Result {
	t.Helper()
	return importedFrom(t, dump{"nginx.conf": main, "conf.d/other.conf": other}, Options{})
}

func importedWith(t *testing.T, main string, options Options) *importer.Result {
	t.Helper()
	return importedFrom(t, dump{"nginx.conf": main}, options)
}

func importedFrom(t *testing.T, files dump, options Options) *importer.Result {
	t.Helper()
	result, err := translate(files, []string{"nginx.conf"}, options)
	must(t, err)
	parsed(t, result)
	return result
}

func parsed(t *testing.T, result *importer.Result) *config.Config {
	t.Helper()
	c, err := config.Parse("noren.yaml", []byte(result.String()))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, result)
	}
	return c
}

func expectReport(t *testing.T, result *importer.Result, want string) {
	t.Helper()
	if got := strings.Join(result.Report(), "\n"); got != want {
		t.Errorf("the report is\n%s\nwant\n%s", got, want)
	}
}

// inServer puts text on line 2 of a config that has no note otherwise.
func inServer(text string) string {
	return slowZone + "server { location / { limit_req zone=z; proxy_pass http://api; }\n" + text + "\n}"
}

// keyedBy puts a zone with this key on line 2.
func keyedBy(key, tables string) string {
	return tables + "\nlimit_req_zone " + key + " zone=z:1m rate=1r/s;\nlocation / { limit_req zone=z; proxy_pass http://api; }"
}

var translations = map[string]string{
	keyedBy("$app", "map $http_x_api_key $app { secret-1 ann; }") + "proxy_set_header Authorization ours;": "allow_anonymous: true\n",

	inServer(""):                  "limit status: 503.",
	inServer("gzip on;"):          "# Passed over: gzip\n",
	inServer("listen [::]:8000;"): `listen: ":8000"`,
	inServer("limit_req zone=z burst=2 delay=9; location /a { proxy_pass http://b; }"):               "burst: 3\n    counter: z\n",
	inServer("location = /a/ { proxy_pass http://b/c/; }"):                                           "path_regex: \"^/a/$\"}\n    upstream: http://b/c\n    strip_prefix: /a\n",
	inServer(`location "/${HOME}: #" { proxy_pass http://b; }`):                                      `path_regex: '^/\$\{HOME\}: #'`,
	inServer(`location ~ "a${HOME}" { proxy_pass http://b; }`):                                       `"a$${HOME}"`,
	inServer("proxy_set_header X-From edge; proxy_set_header Host $host;"):                           "set_headers: {X-From: edge}",
	inServer("set_real_ip_from 10.1.2.3/8;"):                                                         "trusted_proxies: \"10.0.0.0/8\"\nclient_ip_header: X-Real-IP\n",
	slowZone + "limit_req zone=z; location / { proxy_pass http://b; }":                               "write rate: 16/1000s.",
	inServer("proxy_read_timeout 600;"):                                                              "upstream_timeout: 600s\n",
	inServer("client_max_body_size 0; proxy_redirect off; proxy_set_header X-A $http_x_a;"):          "upstream: http://api\n\n",
	inServer("include proxy_params;"):                                                                "upstream: http://api\n",
	inServer("location /g. { grpc_pass b:50051; grpc_read_timeout 1h; }"):                            "upstream: http://b:50051\n    upstream_timeout: 1h\n",
	inServer("") + "server { server_name b; location /b/ { proxy_pass http://b; } }":                 "match: {route: b-root}\n    status: 404",
	"upstream api { least_conn; server a; server b:81; server a:80; server c down; }" + inServer(""): "upstream: [http://a:80, http://b:81]\n",

	keyedBy("$http_x_tenant", ""):                                    "key: header:x-tenant\n    # A request without this key counts by address.",
	keyedBy("${remote_addr}:$cookie_Id$uri", ""):                     "key: [ip, cookie:Id, path]",
	keyedBy("$k", "map $request_method $k { POST $remote_addr; }"):   "match: {method: POST}",
	keyedBy("$k", "geo $k { 10.0.0.0/8 a; 10.0.0.0/9 ''; }"):         `match: {ip: "10.128.0.0/9"}`,
	keyedBy("$k", "map $http_authorization $k { 'Bearer a' acme; }"): "api_key: bearer",
	keyedBy("$k", "geo $k { default $remote_addr; }"):                "key: global",
	keyedBy("$k", "map $http_user_agent $k { Crawler bot; }"):        "key: global\n    rate: 1/s\n    burst: 1\n    match: {header: {user-agent: Crawler}}",
	keyedBy("$k", "map $arg_key $k { a no; }"):                       `"no": {keys: sha256:ca978112`,
}

func TestTranslations(t *testing.T) {
	for conf, want := range translations {
		if result := imported(t, conf, ""); result.Notes != nil || !strings.Contains(result.YAML, want) {
			t.Errorf("want %q and no note from:\n%s\ngot:\n%s", want, conf, result)
		}
	}
}

// notes has, by kind, configs that get one note, and a part of that note.
var notes = map[importer.Kind]map[string]string{
	importer.Lost: {
		inServer("location /a { proxy_pass http://b; limit_req zone=y; }"):  "no limit_req_zone has",
		inServer("location /a { proxy_pass http://b; limit_req burst=0; }"): "not understood",
		inServer("location @unused { limit_req zone=z burst=2; }"):          "no host and path",
		inServer("location /a { internal; limit_req zone=z burst=2; }"):     "no host and path",
		inServer("Limit_Req zone=z;"):                                       "misspelt",
		inServer("location /a { proxy_pass http://b; limit_req zone=big; }") +
			"limit_req_zone a zone=big:1m rate=1r/h;": "a rate such as",
		keyedBy("$ssl_client_s_dn", ""):                                        "no key like",
		keyedBy("$k", "map $remote_addr $k { default $k; }"):                   "depends on itself",
		keyedBy("$k", "map $http_user_agent $k { ~bot a; }"):                   "has a pattern",
		keyedBy("$k", "map $request_method $k { 'P T' a; }"):                   "would not accept",
		keyedBy("$k", "map $uri $k { ~^/a/b ''; ~^/a x; }"):                    "both paths",
		keyedBy("$k", "geo $k { 10.0.0.0/8 a; default b; }"):                   "several keys",
		keyedBy("$k", "map $http_x_api_key $k { a acme; default anonymous; }"): "needs the default",
	},
	importer.Unread: {
		inServer("gzip on\nlimit_req zone=z;"): "nginx.conf:3: a ; is missing",
		inServer("include nginx.conf;"):        "includes itself",
		inServer("include missing.conf;"):      "does not exist",
		inServer("; limit_req zone=z;"):        "out of place",
	},
	importer.Changed: {
		inServer("location ~ (?!a) { }"):                                              "RE2",
		inServer("location /a { proxy_pass http://b; location ~ b { } }"):             "cannot confine",
		inServer("error_page 503 = @other; location @other { proxy_pass http://b; }"): "redirects or serves",
		inServer("limit_req_whitelist a;"):                                            "not applied",
		keyedBy("$k", "map $request_method $k { POST a; } set $k '';"):                "overrides a geo or map",
		keyedBy("$request_uri", ""):                                                   "differ in their query",
	},
	importer.Serving: {
		inServer("deny 192.0.2.1;"):                                   "no such access rule",
		inServer("proxy_pass_request_headers off;"):                   "nothing like it",
		inServer("rewrite ^ /a permanent;"):                           "where a request goes",
		inServer("access_by_lua_block { if a then b = {} end }"):      "where a request goes",
		inServer("proxy_intercept_errors on; error_page 404 = @old;"): "proxy_intercept_errors",
		"\nupstream api { ntlm; server a; server b; }" + inServer(""): "ntlm",
		inServer("modsecurity on;"):                                   "nothing like it",
		inServer("client_max_body_size 10m;"):                         "any size",
		inServer("add_header Access-Control-Allow-Origin *;"):         "browsers need it",
		inServer("listen 443 ssl;"):                                   "stays on loopback",
		inServer("listen 443; ssl on;"):                               "stays on loopback",
		inServer("listen 80 proxy_protocol;"):                         "add trusted_proxies",
		inServer("listen 80; listen 81;"):                             "a second noren",
		inServer("location /files/ { root /srv; }"):                   "--upstream",
		inServer("location /a { return 200 ok; }"):                    "no answers of its own",
		inServer("location /a { proxy_pass http://b/; }"):             "whole segments",
		inServer("location /a { proxy_pass http://$host; }"):          "a fixed address",
		inServer("location /a { proxy_pass https://10.0.0.1; }"):      "upstream_ca",
		inServer("location /a/ { try_files $uri /index; }"):           "forwards the path that the caller sent",
		inServer("proxy_read_timeout 10y;"):                           "waits for a minute",
		inServer("proxy_set_header X-User $remote_user;"):             "fixed text",
		inServer("location /a { proxy_pass http://lua; }") + "upstream lua { server 0.0.0.1; balancer_by_lua_block { } }": "a fixed address",
		"\nupstream api { ip_hash; server a; server b; }" + inServer(""):                                                  "one replica",
		inServer("location /a { root /srv; try_files $uri @a; } location @a { proxy_pass http://b; }"):                    "serves no files",
	},
	importer.Remark: {
		inServer("limit_req_status 444;"):                                                        "closes the connection",
		inServer("set_real_ip_from ::1; real_ip_header X-Forwarded-For;"):                        "real_ip_recursive",
		inServer("error_page 500 503 /50x.html; location = /50x.html { root html; }"):            "noren's own body",
		inServer("proxy_set_header X-Real-IP $remote_addr;"):                                     "does not set it",
		inServer("limit_req zone=z burst=2;"):                                                    "limits nothing in nginx",
		inServer("location /a { limit_req zone=z; limit_req_dry_run on; proxy_pass http://b; }"): "counts those apart",
		"\nupstream api { server a; server b backup; }" + inServer(""):                           "no backups",
	},
}

func TestWhatIsNotExactHasANoteOfItsKind(t *testing.T) {
	for kind, configs := range notes {
		for conf, want := range configs {
			result := imported(t, conf, "")
			found := result.Notes
			if len(found) != 1 || found[0].Kind != kind || !strings.Contains(found[0].String(), want) {
				t.Errorf("want one note of kind %d with %q from:\n%s\ngot %q", kind, want, conf, result.Report())
			}
			if result.Failed() == (kind == importer.Remark) || (result.Translated < result.Found) != (kind == importer.Lost) {
				t.Errorf("failed is %t, with %q, from:\n%s", result.Failed(), result.Report(), conf)
			}
		}
	}
}

func TestLimitsOnlyMindsOnlyWhatChangesALimit(t *testing.T) {
	for conf := range notes[importer.Serving] {
		if result := importedWith(t, conf, Options{LimitsOnly: true}); result.Failed() {
			t.Errorf("got %q from:\n%s", result.Report(), conf)
		}
	}
	conf := "limit_conn_zone $uri zone=c:1m;" + inServer("limit_conn c 2;\nrewrite ^/old / last;")
	expectReport(t, importedWith(t, conf, Options{LimitsOnly: true}), `1 of 2 limits translated.
Lost limits:
  nginx.conf:2: limit_conn c 2: forward auth cannot tell when a request ends; keep this limit in nginx
Changed limits:
  nginx.conf:3: rewrite: nginx applies the limits of the rewritten path, and noren those of the path that the caller sent`)
}

func TestTheSiteIsImportedAndNotTheServerThatRedirects(t *testing.T) {
	certificate, _ := writeCertificate(t)
	conf := certificate + `limit_conn_zone $binary_remote_addr zone=c:1m;
		limit_req_zone $binary_remote_addr zone=login:1m rate=5r/m;
		limit_conn c 50;
		server { listen 80; location /.well-known/ { root /srv; } location / { return 301 https://$host$request_uri; } }
		server { listen 443 ssl; location /login { limit_req zone=login; proxy_pass http://127.0.0.1:9001; } }`
	result := imported(t, conf, "")
	expectReport(t, result, `2 of 2 limits translated.
Remarks:
  nginx.conf:4: listen 80: only the servers on :443 are imported; leave the others to nginx`)
	if c := parsed(t, result); c.Listen != ":443" || c.Certificate == nil {
		t.Errorf("it does not listen with TLS on :443:\n%s", result)
	}

	report := importedWith(t, conf, Options{Listen: "80"}).Report()
	const lost = "  nginx.conf:5: limit_req zone=login: only the servers on :80 are imported; import this one with --listen :443"
	if report[0] != "1 of 2 limits translated." || report[2] != lost {
		t.Errorf("with --listen 80, the report is %q", report)
	}
}

func TestOneZoneMayAllowTwoNumbersOfConnections(t *testing.T) {
	result := imported(t, `limit_conn_zone $binary_remote_addr zone=c:1m;
		location / { limit_conn c 20; proxy_pass http://api; }
		location /download/ { limit_conn c 2; proxy_pass http://api; }`, "")
	expectReport(t, result, "2 of 2 limits translated.")
	limits := parsed(t, result).Limits
	if len(limits) != 2 || limits[0].Limit.Rate != 2 || limits[1].Limit.Rate != 20 || limits[0].CounterName != limits[1].CounterName {
		t.Errorf("want 2 and 20 on one counter, got:\n%s", result)
	}
}

func TestTheReportHasLostLimitsFirstAndFoldsTheRest(t *testing.T) {
	main := inServer("deny ::1;\ndeny ::2;\nauth_basic staff;\ninclude conf.d/*.conf;")
	other := "deny ::3;\nlocation /a { proxy_pass http://b;\nlimit_req zone=x;\nlimit_req zone=y; }"
	expectReport(t, imported(t, main, other), `1 of 3 limits translated.
Lost limits:
  conf.d/other.conf:3: limit_req zone=x: no limit_req_zone has this name; name the file that holds it too
  conf.d/other.conf:4: limit_req zone=y: no limit_req_zone has this name; name the file that holds it too
Would break or expose something:
  conf.d/other.conf:1: deny: noren has no such access rule, and forwards the requests that it stops
    also nginx.conf:2, line 3, line 4 (auth_basic)`)
}

func TestALimitThatAConfigCannotHoldCostsOnlyItself(t *testing.T) {
	conf := `map $http_a $k { default all; "two\nlines" ""; } limit_req_zone $k zone=k:1m rate=1r/s;` +
		inServer("location /a { proxy_pass http://b; limit_req zone=k; }")
	if result := imported(t, conf, ""); result.Translated != 1 || result.Found != 2 || len(parsed(t, result).Routes) != 2 {
		t.Errorf("got:\n%s", result)
	}
}

func TestIncludesThatMultiplyComeToAnEnd(t *testing.T) {
	files := dump{"nginx.conf": "include 0;"}
	for i := range 30 {
		files[fmt.Sprint(i)] = fmt.Sprintf("include %d; include %[1]d;", i+1)
	}
	if result := importedFrom(t, files, Options{}); !strings.Contains(result.String(), "too many includes") {
		t.Errorf("got:\n%s", result)
	}
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	main := inServer("include conf.d/other.conf; # more")
	other := "location /a/ {\ndeny ::1;\nproxy_pass\nhttp://b/\n;\n}\n"
	want := imported(t, main, other).String()
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	dumped := "nginx: the configuration file nginx.conf syntax is ok\n" +
		"# configuration file nginx.conf:\n" + main + "\n# configuration file conf.d/other.conf:\n" + other
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(dumped)
	must(t, err)
	for name, result := range map[string]*importer.Result{
		"BOM and CRLF":       imported(t, windows(main), windows(other)),
		"no-break spaces":    imported(t, strings.ReplaceAll(main, " ", "\u00a0"), other),
		"nginx -T":           imported(t, dumped, "not this file"),
		"nginx -T in UTF-16": imported(t, wide, ""),
	} {
		if got := result.String(); got != want {
			t.Errorf("%s: got:\n%s\nwant:\n%s", name, got, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, seeds := range append(slices.Collect(maps.Values(notes)), translations) {
		for conf := range seeds {
			f.Add(conf, "include conf.d/*;", false)
		}
	}
	for _, shape := range shapes {
		f.Add("http { include conf.d/*.conf; }", strings.NewReplacer("LISTEN", "", "PASS", "proxy_pass http://api").Replace(shape.http), true)
	}
	f.Fuzz(func(t *testing.T, main, other string, limitsOnly bool) {
		result := importedFrom(t, dump{"nginx.conf": main, "conf.d/other.conf": other}, Options{LimitsOnly: limitsOnly})
		if result.YAML == emptyConfig {
			t.Errorf("one fault cost the whole translation:\n%s", result)
		}
		if result.Translated < result.Found && !result.Failed() {
			t.Errorf("a limit is lost in silence:\n%s", result)
		}
	})
}
