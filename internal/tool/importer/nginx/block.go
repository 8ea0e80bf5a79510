package nginx

import (
	"slices"
	"strings"
)

// A block is an http, server or location level.
type block struct {
	*directive
	parent    *block
	settings  map[string][]*directive // this level's own directives, by name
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

// setting is like inherited, for a directive that appears once. It returns nil if no
// level has the directive.
func (b *block) setting(name string) *directive {
	if found := b.inherited(name); found != nil {
		return found[0]
	}
	return nil
}

// server returns the server block that b is, or lies in.
func (b *block) server() *block {
	for b.name != "server" {
		b = b.parent
	}
	return b
}

// returnsEarly reports whether the block has a return of its own. nginx then answers
// before it applies any limit.
func (b *block) returnsEarly() bool { return b.settings["return"] != nil }

// hasLimits reports whether a limit applies to any request in the block.
func (b *block) hasLimits() bool {
	if b.returnsEarly() {
		return false
	}
	if b.setting("limit_req") != nil || b.setting("limit_conn") != nil {
		return true
	}
	return slices.ContainsFunc(b.locations, (*location).hasLimits)
}

// readHTTP reads the top level of the files as one http block. A file may be only a
// part of an http or a server block, so the levels that are missing are supplied.
func (t *translator) readHTTP(start *directive, directives []*directive) {
	http := &directive{name: "http"}
	impliedServer := &directive{file: start.file, line: start.line, name: "server"}
	for _, d := range directives {
		switch d.name {
		case "http":
			http.body = append(http.body, d.body...)
		case "location", "listen", "server_name":
			impliedServer.body = append(impliedServer.body, d)
		default:
			http.body = append(http.body, d)
		}
	}
	hasServer := slices.ContainsFunc(http.body, func(d *directive) bool { return d.name == "server" })
	if len(impliedServer.body) > 0 || !hasServer {
		http.body = append(http.body, impliedServer)
	}
	t.readBlock(http, nil)
}

// readBlock reads the directives of one level, and the levels inside it.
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
			variable := d.arg(max(0, len(d.args)-1)) // the last argument
			t.variables[strings.ToLower(variable)] = d
		case "limit_req_zone", "limit_conn_zone":
			t.readZone(d)
		case "limit_req", "limit_req_status", "limit_req_dry_run", "limit_conn", "limit_conn_status", "limit_conn_dry_run",
			"listen", "server_name", "proxy_pass", "proxy_set_header", "root",
			"set_real_ip_from", "real_ip_header", "real_ip_recursive":
			b.settings[d.name] = append(b.settings[d.name], d)
		case "return":
			b.settings[d.name] = append(b.settings[d.name], d)
			t.addGap(d, "return: noren sends no answers of its own, and forwards these requests")
		default:
			t.skipDirective(d)
		}
	}
	return b
}
