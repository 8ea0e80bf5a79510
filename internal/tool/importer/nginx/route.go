package nginx

import (
	"cmp"
	"slices"
	"strings"
)

// placeholder stands where a gap leaves the upstream unknown. It never resolves.
const placeholder = "http://upstream.invalid"

type route struct {
	*location
	name        string
	match       []string
	upstream    string
	stripPrefix string
	headers     []string
	notes       []string
}

func (t *translator) addRoutes(servers []*block, byDefault *block) {
	taken := names{}
	for _, site := range t.sites(servers, byDefault) {
		var choices, reached precedence
		choices.add(&location{block: site.server, path: "/"}, nil)
		for _, c := range choices {
			if len(t.routes) == maxRoutes || len(reached) == maxRoutes {
				t.gap(c.directive, "%s: there are too many routes, so the rest are left out", c)
				return
			}
			if slices.ContainsFunc(reached, func(earlier choice) bool { return earlier.hides(c) }) {
				continue
			}
			reached = append(reached, c)
			match, ok := c.condition()
			if !ok {
				t.gap(c.directive, "%s: noren cannot confine the expression to paths that start with %s, so it does not apply there", c, c.within)
				continue
			}
			if c.block == site.server && site.hosts == nil && t.fallback == "" && len(t.routes) > 0 && c.setting("root") == nil {
				continue // both answer 404
			}
			name := cmp.Or(slug(strings.TrimPrefix(c.path, "(?i)")), "root")
			if site.hosts != nil {
				match, name = append([]string{"host: " + list(site.hosts)}, match...), slug(site.hosts[0])+"-"+name
			}
			r := &route{location: c.location, name: taken.claim(name), match: match}
			t.setUpstream(r)
			t.setHeaders(r)
			t.routes = append(t.routes, r)
		}
	}
}

func (t *translator) setUpstream(r *route) {
	r.upstream = cmp.Or(t.fallback, placeholder)
	if r.settings["proxy_pass"] == nil {
		if t.fallback == "" {
			t.gap(r.directive, "%s: some requests here reach no proxy_pass; say where they go with --upstream URL", r.directive)
		}
		return
	}
	d := r.setting("proxy_pass")
	scheme, rest, _ := strings.Cut(d.arg(0), "://")
	host, path, hasPath := strings.Cut(rest, "/")
	if group := t.upstreams[strings.ToLower(host)]; group != nil {
		host = t.addressOf(group)
	}
	origin := scheme + "://" + host
	if strings.Contains(rest, "$") || strings.HasPrefix(host, "unix:") || !isValidRoute("upstream: "+quote(origin)) {
		t.gap(d, "proxy_pass: noren needs a fixed http or https address, without variables or a Unix socket")
		return
	}
	r.upstream = origin
	if path = "/" + path; !hasPath || path == r.path {
		return
	}
	// nginx swaps text, noren whole segments. They agree if both ends have a slash or, for one path, neither.
	sameEnding := strings.HasSuffix(r.path, "/") == strings.HasSuffix(path, "/")
	agree := r.kind == prefixKind && isSubtree(r.path) && sameEnding || r.kind == exactKind && (sameEnding || path == "/")
	if !agree || !plainPath.MatchString(r.path) || !plainPath.MatchString(path) {
		t.gap(d, "proxy_pass: noren replaces whole segments, so it cannot turn %s into %s and sends the path unchanged; end both with /", r.path, path)
		return
	}
	r.upstream, r.stripPrefix = origin+strings.TrimSuffix(path, "/"), strings.TrimSuffix(r.path, "/")
}

// addressOf returns the first working server of an upstream block.
func (t *translator) addressOf(group *directive) (address string) {
	for _, d := range group.body {
		switch {
		case d.name != "server" || slices.Contains(d.args, "down"):
		case address != "" || slices.Contains(d.args, "backup"):
			t.gap(d, "%s: noren does not balance load, and uses only the first server of %s", d, group)
		default:
			if address = d.arg(0); !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
				address += ":80"
			}
			if slices.ContainsFunc(d.args, func(arg string) bool { return strings.HasPrefix(arg, "max_conns=") && arg != "max_conns=0" }) {
				t.gap(d, "max_conns is not translated; add a concurrency limit with key: global")
			}
		}
	}
	return address
}

// gatewayHeaders are those that noren fills in by itself.
var gatewayHeaders = []string{"host", "connection", "upgrade", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"}

func (t *translator) setHeaders(r *route) {
	seen := map[string]bool{}
	for _, d := range r.inherited("proxy_set_header") {
		name, value := strings.ToLower(d.arg(0)), d.arg(1)
		field := quote(d.arg(0)) + ": " + quote(value)
		switch variable := strings.Contains(value, "$"); {
		case name == "connection", variable && slices.Contains(gatewayHeaders, name):
		case name == "x-real-ip" && value == "$remote_addr":
			r.notes = append(r.notes, "noren does not set X-Real-IP. The upstream finds the caller's address in X-Forwarded-For.")
		case variable, seen[name], !isValidRoute("set_headers: {" + field + "}"):
			t.gap(d, "proxy_set_header %s: noren sets a header to one fixed text only", d.arg(0))
		default:
			r.headers = append(r.headers, field)
		}
		seen[name] = true
	}
}
