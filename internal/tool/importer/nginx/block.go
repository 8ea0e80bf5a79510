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

// holder returns the nearest level that has a directive of this name, or nil.
func (b *block) holder(name string) *block {
	for b != nil && b.settings[name] == nil {
		b = b.parent
	}
	return b
}

// inherited returns the directives of the nearest level that has any: nginx
// never merges levels.
func (b *block) inherited(name string) []*directive {
	if holder := b.holder(name); holder != nil {
		return holder.settings[name]
	}
	return nil
}

// setting is like inherited, for a directive that appears once. It returns nil if no
// level has the directive.
func (b *block) setting(name string) *directive { return first(b.inherited(name)) }

// own is like setting, for a directive that is not inherited.
func (b *block) own(name string) *directive { return first(b.settings[name]) }

func first(directives []*directive) *directive {
	if len(directives) == 0 {
		return nil
	}
	return directives[0]
}

// isOn reports whether a flag such as ssl is set to on.
func (b *block) isOn(name string) bool { return strings.EqualFold(b.setting(name).arg(0), "on") }

// server returns the server block that b is, or lies in.
func (b *block) server() *block {
	for b.parent.parent != nil {
		b = b.parent
	}
	return b
}

// returnsEarly reports whether every request to the block meets a return of its own.
// nginx then answers before it applies any limit.
func (b *block) returnsEarly() bool {
	return b.own("return") != nil && b.own("if") == nil && b.own("rewrite") == nil
}

// pass returns the block's proxy_pass, fastcgi_pass or the like, or nil.
func (b *block) pass() *directive {
	for _, name := range []string{"proxy_pass", "grpc_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass"} {
		if d := b.own(name); d != nil {
			return d
		}
	}
	return nil
}

// forwards reports whether any request in the block is passed to another server.
func (b *block) forwards() bool {
	if b.returnsEarly() {
		return false
	}
	return b.pass() != nil || slices.ContainsFunc(b.locations, (*location).forwards)
}

// ownLimits returns the limits of this level alone.
func (b *block) ownLimits() []*directive {
	return slices.Concat(b.settings["limit_req"], b.settings["limit_conn"])
}

// limitsInScope returns the limits of this level and those around it, overridden or not.
func (b *block) limitsInScope() (limits []*directive) {
	for ; b != nil; b = b.parent {
		limits = append(limits, b.ownLimits()...)
	}
	return limits
}

// readHTTP reads the top level of the files as one http block. A file may be only a
// part of an http or a server block, so the levels that are missing are supplied.
func (t *translator) readHTTP(root *directive) *block {
	http := &directive{name: "http"}
	impliedServer := &directive{file: root.file, line: root.line, name: "server"}
	for _, d := range root.body {
		switch d.name {
		case "http":
			http.body = append(http.body, d.body...)
		case "location", "listen", "server_name", "proxy_pass", "return", "set", "try_files":
			impliedServer.body = append(impliedServer.body, d)
		default:
			http.body = append(http.body, d)
		}
	}
	hasServer := slices.ContainsFunc(http.body, func(d *directive) bool { return d.name == "server" })
	if len(impliedServer.body) > 0 || !hasServer {
		http.body = append(http.body, impliedServer)
	}
	return t.readBlock(http, nil)
}

// readBlock reads the directives of one level, and the levels inside it.
func (t *translator) readBlock(source *directive, parent *block) *block {
	b := &block{directive: source, parent: parent, settings: map[string][]*directive{}}
	isHTTP := parent == nil
	for _, d := range source.body {
		switch {
		case d.name == "server" && isHTTP:
			t.servers = append(t.servers, t.readBlock(d, b))
		case d.name == "location" && !isHTTP:
			b.addLocation(newLocation(t.readBlock(d, b)))
		case d.name == "upstream":
			t.upstreams[strings.ToLower(d.arg(0))] = d
		case d.name == "geo" || d.name == "map":
			t.variables[strings.ToLower(d.lastArg())] = d
		case d.name == "limit_req_zone" || d.name == "limit_conn_zone":
			t.readZone(d)
		default:
			b.settings[d.name] = append(b.settings[d.name], d)
		}
	}
	return b
}
