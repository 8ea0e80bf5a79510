package nginx

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// imported translates main, which may include conf.d/other.conf.
func imported(t *testing.T, main, other string) importer.Result {
	t.Helper()
	files := fstest.MapFS{"nginx.conf": {Data: []byte(main)}, "conf.d/other.conf": {Data: []byte(other)}}
	result, err := translate(files, []string{"nginx.conf"}, "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := config.Parse("noren.yaml", []byte(result.String())); err != nil {
		t.Fatalf("%v\nin:\n%s", err, result)
	}
	return result
}

// inServer puts text on line 2 of a config that has no gap otherwise.
func inServer(text string) string {
	return slowZone + "server { location / { limit_req zone=z; proxy_pass http://api; }\n" + text + "\n}"
}

// keyedBy puts a zone with this key on line 2.
func keyedBy(key, tables string) string {
	return tables + "\nlimit_req_zone " + key + " zone=z:1m rate=1r/s;\nlocation / { limit_req zone=z; proxy_pass http://api; }"
}

var translations = map[string]string{
	inServer(""):                  "add status: 503.",
	inServer("gzip on;"):          "# Passed over: gzip\n",
	inServer("listen [::]:8000;"): `listen: ":8000"`,
	inServer("limit_req zone=z burst=2 delay=9; location /a { proxy_pass http://b; }"): "burst: 3\n    counter: z\n",
	inServer("location = /a/ { proxy_pass http://b/c/; }"):                             "path_regex: \"^/a/$\"}\n    upstream: http://b/c\n    strip_prefix: /a\n",
	inServer(`location "/${HOME}: #" { proxy_pass http://b; }`):                        `path_regex: '^/\$\{HOME\}: #'`,
	inServer(`location ~ "a${HOME}" { proxy_pass http://b; }`):                         `"a$${HOME}"`,
	inServer("proxy_set_header X-From edge; proxy_set_header Host $host;"):             "set_headers: {X-From: edge}",
	inServer("set_real_ip_from 10.1.2.3/8;"):                                           "trusted_proxies: \"10.0.0.0/8\"\nclient_ip_header: X-Real-IP\n",
	slowZone + "limit_req zone=z; location / { proxy_pass http://b; }":                 "write rate: 16/1000s.",

	keyedBy("$http_x_tenant", ""):                                    "key: header:x-tenant\n    # A request without this key counts by address.",
	keyedBy("${remote_addr}:$cookie_Id$uri", ""):                     "key: [ip, cookie:Id, path]",
	keyedBy("$k", "map $request_method $k { POST $remote_addr; }"):   "match: {method: POST}",
	keyedBy("$k", "geo $k { 10.0.0.0/8 a; 10.0.0.0/9 ''; }"):         `match: {ip: "10.128.0.0/9"}`,
	keyedBy("$k", "map $http_authorization $k { 'Bearer a' acme; }"): "api_key: bearer",
	keyedBy("$k", "geo $k { default $remote_addr; }"):                "key: global",
	keyedBy("$k", "map $arg_key $k { a no; }"):                       `"no": {keys: sha256:ca978112`,
}

func TestTranslations(t *testing.T) {
	for conf, want := range translations {
		if result := imported(t, conf, ""); result.Gaps != nil || !strings.Contains(result.YAML, want) {
			t.Errorf("want %q and no gap from:\n%s\ngot:\n%s", want, conf, result)
		}
	}
}

var gaps = map[string]string{
	inServer("deny all;"):                                                  "no such access rule",
	inServer("proxy_pass_request_headers off;"):                            "hold back or replace",
	inServer("proxy_method GET;"):                                          "hold back or replace",
	inServer("rewrite ^ /a;"):                                              "where a request goes",
	inServer("access_by_lua_block { if a then b = {} end }"):               "where a request goes",
	inServer("listen 443 ssl;"):                                            "add tls",
	inServer("listen 80; listen 81;"):                                      "one listener",
	inServer("location ~ (?!a) { }"):                                       "RE2",
	inServer("location @named { }"):                                        "internal redirects",
	inServer("location /files/ { root /srv; }"):                            "--upstream",
	inServer("location /a { proxy_pass http://b/; }"):                      "whole segments",
	inServer("location /a { proxy_pass http://$host; }"):                   "without variables",
	inServer("location /a { proxy_pass http://b; location ~ b { } }"):      "cannot confine",
	inServer("location /a { proxy_pass http://b; limit_req zone=y; }"):     "no usable limit_req_zone",
	inServer("location /a { proxy_pass http://b; limit_req burst=0; }"):    "not understood",
	inServer("limit_req_status 444;"):                                      "closes the connection",
	inServer("proxy_set_header X-User $remote_user;"):                      "fixed text",
	inServer("set_real_ip_from ::1; real_ip_header X-Forwarded-For;"):      "real_ip_recursive",
	inServer("include nginx.conf;"):                                        "includes itself",
	inServer("include missing.conf;"):                                      "does not exist",
	inServer("include missing/*.conf;"):                                    "does not exist",
	inServer("include conf.d;"):                                            "not a regular file",
	inServer("") + "\nupstream api { server a; server b; }":                "balance load",
	inServer("; limit_req zone=z;"):                                        "out of place",
	keyedBy("$request_uri", ""):                                            "holds the query",
	keyedBy("$ssl_client_s_dn", ""):                                        "no key like",
	keyedBy("$k", "map $remote_addr $k { default $k; }"):                   "depends on itself",
	keyedBy("$k", "map $http_user_agent $k { ~bot a; }"):                   "has a pattern",
	keyedBy("$k", "geo $k { 10.0.0.0/8 a; default b; }"):                   "several keys",
	keyedBy("$k", "map $http_x_api_key $k { a acme; default anonymous; }"): "needs the default",
}

func TestWhatIsNotExactIsAGapAtItsLine(t *testing.T) {
	for conf, want := range gaps {
		line := 2
		if strings.Contains(conf, "upstream api") {
			line = 4
		}
		found := imported(t, conf, "").Gaps
		if len(found) != 1 || found[0].File != "nginx.conf" || found[0].Line != line || !strings.Contains(found[0].What, want) {
			t.Errorf("want one gap on line %d with %q from:\n%s\ngot %q", line, want, conf, found)
		}
	}
}

func TestAGapInAnIncludedFileNamesThatFile(t *testing.T) {
	found := imported(t, inServer("include conf.d/*.conf;"), "\n\ndeny all;").Gaps
	if len(found) != 1 || !strings.HasPrefix(found[0].String(), "conf.d/other.conf:3: ") {
		t.Errorf("got %q", found)
	}
}

func TestIncludesThatMultiplyComeToAnEnd(t *testing.T) {
	files := fstest.MapFS{}
	for i := range 30 {
		files[fmt.Sprint(i)] = &fstest.MapFile{Data: fmt.Appendf(nil, "include %d; include %[1]d;", i+1)}
	}
	result, err := translate(files, []string{"0"}, "")
	if err != nil || !strings.Contains(result.String(), "too many includes") {
		t.Errorf("%v\n%s", err, result)
	}
}

func TestBOMAndCRLFChangeNothing(t *testing.T) {
	main := inServer("include conf.d/other.conf; # more")
	other := "location /a/ {\ndeny all;\nproxy_pass\nhttp://b/\n;\n}\n"
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	if want, got := imported(t, main, other).String(), imported(t, windows(main), windows(other)).String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func FuzzImport(f *testing.F) {
	for _, seeds := range []map[string]string{translations, gaps} {
		for conf := range seeds {
			f.Add(conf, "include conf.d/*;")
		}
	}
	for _, shape := range shapes {
		f.Add("http { include conf.d/*.conf; }", strings.NewReplacer("LISTEN", "", "PASS", "proxy_pass http://api").Replace(shape.http))
	}
	f.Fuzz(func(t *testing.T, main, other string) {
		if result := imported(t, main, other); strings.Contains(result.String(), "would not be a valid config") {
			t.Errorf("one fault cost the whole translation:\n%s", result)
		}
	})
}
