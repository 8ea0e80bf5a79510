package nginx

import (
	"cmp"
	"slices"
	"strings"
)

// placeholderUpstream is written where a gap leaves the upstream unknown. It never resolves.
const placeholderUpstream = "http://upstream.invalid"

// setUpstream translates the route's proxy_pass, which nginx does not inherit.
func (t *translator) setUpstream(r *route) {
	r.upstream = cmp.Or(t.fallbackUpstream, placeholderUpstream)
	if r.settings["proxy_pass"] == nil {
		if t.fallbackUpstream == "" {
			t.addGap(r.directive, "%s: some requests here reach no proxy_pass; say where they go with --upstream URL", r.directive)
		}
		return
	}

	d := r.setting("proxy_pass")
	scheme, hostAndPath, _ := strings.Cut(d.arg(0), "://")
	host, path, hasPath := strings.Cut(hostAndPath, "/")
	if group := t.upstreams[strings.ToLower(host)]; group != nil {
		host = t.firstServerOf(group)
	}
	origin := scheme + "://" + host
	hasVariable := strings.Contains(hostAndPath, "$")
	if hasVariable || strings.HasPrefix(host, "unix:") || !isValidRoute("upstream: "+quote(origin)) {
		t.addGap(d, "proxy_pass: noren needs a fixed http or https address, without variables or a Unix socket")
		return
	}
	r.upstream = origin

	path = "/" + path
	if !hasPath || path == r.path {
		return // the request's path is sent unchanged
	}
	if !r.canReplacePathWith(path) {
		t.addGap(d, "proxy_pass: noren replaces whole segments, so it cannot turn %s into %s and sends the path unchanged; end both with /", r.path, path)
		return
	}
	r.upstream += strings.TrimSuffix(path, "/")
	r.stripPrefix = strings.TrimSuffix(r.path, "/")
}

// canReplacePathWith reports whether noren would rewrite paths as nginx does. nginx
// replaces the text that the location matched, while noren replaces whole segments.
func (l *location) canReplacePathWith(replacement string) bool {
	if !plainPath.MatchString(l.path) || !plainPath.MatchString(replacement) {
		return false
	}
	pathHasSlash := strings.HasSuffix(l.path, "/")
	replacementHasSlash := strings.HasSuffix(replacement, "/")
	switch l.kind {
	case prefixLocation:
		return pathHasSlash && replacementHasSlash
	case exactLocation:
		return pathHasSlash == replacementHasSlash || replacement == "/"
	default:
		return false
	}
}

// firstServerOf returns the address of the first working server of an upstream block.
func (t *translator) firstServerOf(group *directive) (address string) {
	for _, d := range group.body {
		if d.name != "server" || d.hasArg("down") {
			continue
		}
		if address != "" || d.hasArg("backup") {
			t.addGap(d, "%s: noren does not balance load, and uses only the first server of %s", d, group)
			continue
		}
		address = withDefaultPort(d.arg(0))
		if slices.ContainsFunc(d.args, limitsConnections) {
			t.addGap(d, "max_conns is not translated; add a concurrency limit with key: global")
		}
	}
	return address
}

func limitsConnections(arg string) bool {
	return strings.HasPrefix(arg, "max_conns=") && arg != "max_conns=0"
}

// gatewayHeaders are those that noren fills in by itself.
var gatewayHeaders = []string{"host", "connection", "upgrade", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}

// setHeaders translates the proxy_set_header directives that apply to the route.
func (t *translator) setHeaders(r *route) {
	seen := map[string]bool{}
	for _, d := range r.inherited("proxy_set_header") {
		name := strings.ToLower(d.arg(0))
		value := d.arg(1)
		entry := quote(d.arg(0)) + ": " + quote(value)
		hasVariable := strings.Contains(value, "$")
		switch {
		case name == "connection", hasVariable && slices.Contains(gatewayHeaders, name):
			// noren sets this header by itself.
		case name == "x-real-ip" && value == "$remote_addr":
			r.notes = append(r.notes, "noren does not set X-Real-IP. The upstream finds the caller's address in X-Forwarded-For.")
		case hasVariable, seen[name], !isValidRoute("set_headers: {" + entry + "}"):
			t.addGap(d, "proxy_set_header %s: noren sets a header to one fixed text only", d.arg(0))
		default:
			r.headers = append(r.headers, entry)
		}
		seen[name] = true
	}
}
