package nginx

import (
	"slices"
	"strings"
)

// A block is an http, server or location level.
type block struct {
	*directive
	parent    *block
	settings  map[string][]*directive
	locations []*location
}

// inherited returns the directives of the nearest level that has any: nginx
// never merges levels.
func (b *block) inherited(name string) []*directive {
	for ; b != nil; b = b.parent {
		if found := b.settings[name]; found != nil {
			return found
		}
	}
	return nil
}

// setting is inherited for a directive that appears once, or nil.
func (b *block) setting(name string) *directive {
	if found := b.inherited(name); found != nil {
		return found[0]
	}
	return nil
}

func (b *block) server() *block {
	for b.name != "server" {
		b = b.parent
	}
	return b
}

func (t *translator) readHTTP(start *directive, directives []*directive) {
	var level []*directive
	// What belongs in a server, in a file that is a part of one.
	implied := &directive{file: start.file, line: start.line, name: "server"}
	for _, d := range directives {
		switch d.name {
		case "http":
			level = append(level, d.body...)
		case "location", "listen", "server_name":
			implied.body = append(implied.body, d)
		default:
			level = append(level, d)
		}
	}
	if len(implied.body) > 0 || !slices.ContainsFunc(level, func(d *directive) bool { return d.name == "server" }) {
		level = append(level, implied)
	}
	t.readBlock(&directive{name: "http", body: level}, nil)
}

func (t *translator) readBlock(source *directive, parent *block) *block {
	b := &block{directive: source, parent: parent, settings: map[string][]*directive{}}
	for _, d := range source.body {
		switch d.name {
		case "server":
			t.servers = append(t.servers, t.readBlock(d, b))
		case "location":
			t.readLocation(d, b)
		case "upstream":
			t.upstreams[strings.ToLower(d.arg(0))] = d
		case "geo", "map":
			t.variables[strings.ToLower(d.arg(max(0, len(d.args)-1)))] = d
		case "limit_req_zone", "limit_conn_zone":
			t.readZone(d)
		case "limit_req", "limit_req_status", "limit_req_dry_run", "limit_conn", "limit_conn_status", "limit_conn_dry_run",
			"listen", "server_name", "proxy_pass", "proxy_set_header", "root",
			"set_real_ip_from", "real_ip_header", "real_ip_recursive":
			b.settings[d.name] = append(b.settings[d.name], d)
		case "return":
			b.settings[d.name] = append(b.settings[d.name], d)
			t.gap(d, "return: noren sends no answers of its own, and forwards these requests")
		default:
			t.passOver(d)
		}
	}
	return b
}

// passOver reports a directive whose loss would change which requests get through.
func (t *translator) passOver(d *directive) {
	switch {
	case slices.Contains([]string{"deny", "internal", "limit_except", "auth_basic", "auth_request", "auth_jwt", "ssl_verify_client", "secure_link", "secure_link_secret"}, d.name) && d.arg(0) != "off":
		t.gap(d, "%s: noren has no such access rule, and forwards the requests that it stops", d.name)
	case d.name == "rewrite", d.name == "if", d.name == "try_files", strings.Contains(d.name, "_by_lua"), d.name == "js_content":
		t.gap(d, "%s: it can change where a request goes, which noren decides by host and path alone", d.name)
	case d.name == "proxy_method", d.name == "proxy_set_body", d.name == "proxy_hide_header",
		strings.HasPrefix(d.name, "proxy_pass_request_") && d.arg(0) == "off":
		t.gap(d, "%s: noren forwards what this would hold back or replace", d.name)
	case d.name == "limit_rate" && d.arg(0) != "0":
		t.gap(d, "limit_rate: noren does not slow down a response; a bandwidth limit caps the bytes in a period")
	case d.name == "merge_slashes" && d.arg(0) == "off":
		t.gap(d, "merge_slashes off: noren always merges slashes to match a path")
	case d.name == "stream":
		t.gap(d, "stream: noren limits HTTP only")
	case d.name == "error_page" && (slices.Contains(d.args, "429") || slices.Contains(d.args, "503")):
		t.gap(d, "error_page: a refusal's answer is not translated; give the limit a status and a body")
	default:
		t.passedOver[d.name] = true
	}
}
