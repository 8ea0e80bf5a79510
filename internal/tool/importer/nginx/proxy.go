package nginx

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// placeholderUpstream is written where the upstream is unknown. It never resolves.
const placeholderUpstream = "http://upstream.invalid"

// setForwarding says where the route's requests go, and how.
func (t *translator) setForwarding(r *route) {
	r.upstreams = []string{cmp.Or(t.Upstream, placeholderUpstream)}
	if _, status := r.closedBy(); status != 0 {
		return // a limit refuses them all
	}
	last := r.last()
	pass := last.pass()
	switch {
	case last.returnsEarly():
		t.note(importer.Serving, last.own("return"), "noren sends no answers of its own, so these requests need an upstream")
		return
	case pass == nil || (pass.name != "proxy_pass" && pass.name != "grpc_pass"):
		if t.Upstream == "" {
			t.noteInFull(importer.Serving, r.directive, "noren only forwards HTTP; say where these requests go with --upstream URL, or keep nginx and use --limits-only")
		}
		return
	}
	t.reviewTryFiles(r)
	t.setUpstreams(r, pass)
	module := strings.TrimSuffix(pass.name, "_pass")
	t.setTimeout(r, last.setting(module+"_read_timeout"))
	t.setHeaders(r, last.inherited(module+"_set_header"))
}

// reviewTryFiles reports the files that nginx looks for before it forwards a request.
func (t *translator) reviewTryFiles(r *route) {
	d := cmp.Or(r.own("try_files"), r.directive)
	switch {
	case r.own("try_files") == nil && (len(r.chain) == 1 || r.returnsEarly()):
	case r.last().kind != namedLocation:
		t.note(importer.Serving, d, "noren looks for no file, and forwards the path that the caller sent")
	case r.hasFiles():
		t.note(importer.Serving, d, "noren serves no files, so the upstream gets the requests for them too")
	}
}

// hasFiles reports whether the block names a folder to serve files from.
func (b *block) hasFiles() bool { return b.setting("root") != nil || b.setting("alias") != nil }

func (t *translator) setUpstreams(r *route, pass *directive) {
	target := pass.arg(0)
	if pass.name == "grpc_pass" {
		target = grpcAsHTTP(target)
	}
	scheme, hostAndPath, _ := strings.Cut(target, "://")
	host, path := splitHost(hostAndPath)
	hosts := []string{host}
	if group := t.upstreams[strings.ToLower(host)]; group != nil {
		hosts = t.serversOf(group)
	}
	origins := make([]string, len(hosts))
	for i, host := range hosts {
		origins[i] = scheme + "://" + host
		if strings.HasPrefix(host, "unix:") && scheme == "http" {
			origins[i] = host
		}
	}
	if hosts == nil || strings.Contains(target, "$") || !isValidRoute("upstream: "+importer.QuoteList(origins)) {
		t.note(importer.Serving, pass, "noren needs a fixed address, which no variable or script chooses")
		return
	}
	r.upstreams = origins
	if scheme == "https" && !isPublicName(hosts[0]) {
		t.note(importer.Serving, pass, "noren verifies the upstream's certificate, which nginx by default does not; name its authority in upstream_ca")
	}

	if path == "" || path == r.path {
		return // the request's path is sent unchanged
	}
	hasSocket := slices.ContainsFunc(hosts, func(host string) bool { return strings.HasPrefix(host, "unix:") })
	if len(r.chain) > 1 || !r.canReplacePathWith(path) || (hasSocket && path != "/") {
		t.note(importer.Serving, pass, "noren sends the path unchanged, since it only replaces whole segments, and for a socket only removes them")
		return
	}
	for i := range r.upstreams {
		r.upstreams[i] += strings.TrimSuffix(path, "/")
	}
	r.stripPrefix = strings.TrimSuffix(r.path, "/")
}

func grpcAsHTTP(target string) string {
	if address, ok := strings.CutPrefix(target, "grpcs://"); ok {
		return "https://" + address
	}
	return "http://" + strings.TrimPrefix(target, "grpc://")
}

// splitHost splits "HOST/PATH" or "unix:SOCKET:/PATH". The path may be empty.
func splitHost(hostAndPath string) (host, path string) {
	if socket, ok := strings.CutPrefix(hostAndPath, "unix:"); ok {
		socket, path, _ = strings.Cut(socket, ":")
		return "unix:" + socket, path
	}
	host, _, _ = strings.Cut(hostAndPath, "/")
	return host, hostAndPath[len(host):]
}

// isPublicName reports whether a public authority might have given the host a certificate.
func isPublicName(hostAndPort string) bool {
	host, _, _ := strings.Cut(hostAndPort, ":")
	_, err := netip.ParseAddr(host)
	return err != nil && strings.Contains(host, ".")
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

// serversOf returns the addresses of an upstream block, or nil if a script chooses them.
func (t *translator) serversOf(group *directive) (addresses []string) {
	for _, d := range group.body {
		if strings.HasPrefix(d.name, "balancer_by_") {
			return nil
		}
		if d.name != "server" || d.hasArg("down") {
			continue
		}
		if d.hasArg("backup") || d.hasOption("weight", "1") {
			t.note(importer.Remark, d, "noren has no weights and no backups; it sends each request to the least busy of the other servers")
		}
		if d.hasOption("max_conns", "0") {
			t.noteAs(importer.Serving, d, "max_conns", "noren does not bound the requests to one server; add a concurrency limit with key: global")
		}
		if !d.hasArg("backup") {
			addresses = appendNew(addresses, withDefaultPort(d.arg(0)))
		}
	}
	if len(addresses) > 1 { // the other directives are about the choice among them
		t.review(group)
	}
	return addresses
}

// setTimeout translates a proxy_read_timeout, which may be nil. Both default to a minute.
func (t *translator) setTimeout(r *route, d *directive) {
	if d == nil {
		return
	}
	timeout := d.arg(0)
	if isNumber(timeout) {
		timeout += "s"
	}
	if _, err := config.ParseDuration(timeout); err != nil {
		t.noteInFull(importer.Serving, d, "noren waits for a minute here; give the route an upstream_timeout of up to 366d")
		return
	}
	r.timeout = timeout
}

// gatewayHeaders are those that noren fills in by itself.
var gatewayHeaders = []string{"host", "upgrade", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-request-id"}

// setHeaders translates the proxy_set_header directives that apply to the route.
func (t *translator) setHeaders(r *route, directives []*directive) {
	seen := map[string]bool{}
	for _, d := range directives {
		name := strings.ToLower(d.arg(0))
		value := d.arg(1)
		subject := d.name + " " + d.arg(0)
		entry := importer.Quote(d.arg(0)) + ": " + importer.Quote(value)
		hasVariable := strings.Contains(value, "$")
		describesCaller := name == "x-real-ip" || name == "x-scheme" || strings.HasPrefix(name, "x-forwarded-")
		switch {
		case name == "connection", hasVariable && slices.Contains(gatewayHeaders, name):
			// noren sets this header by itself.
		case hasVariable && describesCaller && !strings.Contains(name, "user"):
			t.noteAs(importer.Remark, d, subject, "noren does not set it; the upstream has X-Forwarded-For, -Host and -Proto")
		case namedKeyPart(value) == "header:"+name:
			// The caller's own header is passed on.
		case hasVariable, seen[name], !isValidRoute("set_headers: {" + entry + "}"):
			t.noteAs(importer.Serving, d, subject, "noren sets a header to one fixed text only")
		default:
			r.headers = append(r.headers, entry)
		}
		seen[name] = true
	}
}
