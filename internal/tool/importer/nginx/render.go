package nginx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

const indent = importer.Indent

// output is what the config will say.
type output struct {
	listen         string
	tls            string // a YAML map
	trustedProxies []string
	proxyProtocol  bool
	clientIPHeader string
	apiKeySource   string
	clientMap      *directive // the map block that the clients come from
	clients        []*client
	routes         []*route
	limits         []*limit
}

// renderValid returns a config that passes the check. A limit that does not is reported
// and left out, so that it does not cost the others.
func (t *translator) renderValid(root *directive) string {
	for {
		text := t.render()
		problems := importer.Problems(text)
		if problems == nil {
			return text
		}
		var invalid []*limit
		for _, problem := range problems {
			l := t.limitAt(problem.Line)
			if l == nil {
				t.lose("the result would not be a valid config: "+problem.Message, limitsIn(root)...)
				return emptyConfig
			}
			t.lose("noren would not accept it: "+problem.Message, l.sources...)
			invalid = append(invalid, l)
		}
		t.limits = slices.DeleteFunc(t.limits, func(l *limit) bool { return slices.Contains(invalid, l) })
	}
}

// limitAt returns the limit that a line of the config belongs to, or nil.
func (t *translator) limitAt(line int) *limit {
	for _, l := range slices.Backward(t.limits) {
		if l.line <= line {
			return l
		}
	}
	return nil
}

func (t *translator) render() string {
	w := &importer.Writer{}
	if t.LimitsOnly {
		w.Comment("", "Imported from nginx. Have nginx ask noren, as examples/nginx-auth-request.conf does, and remove the limits that are translated here.")
		w.Set("forward_auth", "{}")
	} else {
		t.renderGateway(w)
	}
	t.renderClients(w)
	t.renderLimits(w)
	return w.String()
}

func (t *translator) renderGateway(w *importer.Writer) {
	w.Comment("", "Imported from nginx.")
	if ignored := slices.Sorted(maps.Keys(t.ignoredDirectives)); ignored != nil {
		w.Comment("", "Passed over: "+strings.Join(ignored, ", "))
	}
	if t.listen != "" {
		w.Set("listen", importer.Quote(t.listen))
	}
	w.Set("tls", t.tls)
	w.Set("trusted_proxies", importer.QuoteList(t.trustedProxies))
	if t.proxyProtocol {
		w.Set("proxy_protocol", "true")
	}
	if t.trustedProxies != nil && t.clientIPHeader != "" {
		w.Set("client_ip_header", importer.Quote(t.clientIPHeader))
	}

	w.BlankLine()
	w.Comment("", "The first match wins, so the order is nginx's precedence. /x is not redirected to /x/. "+
		"An http upstream gets the caller's Host. For another, add set_headers: {Host: NAME}.")
	w.WriteString("routes:\n")
	for _, r := range t.routes {
		r.render(w)
		if t.setsKeyBesideClients(r) {
			w.Comment(indent, "Callers without a known key may use the key that this route sets. To keep them out, give a limit by client on_missing_key: reject.")
			w.Set(indent+"allow_anonymous", "true")
		}
	}
}

// setsKeyBesideClients reports whether the route is valid only with allow_anonymous.
func (t *translator) setsKeyBesideClients(r *route) bool {
	if t.clients == nil || r.headers == nil {
		return false
	}
	identity := "clients: {}\napi_key: " + importer.Quote(t.apiKeySource)
	return !isValid(identity + "\nroutes:\n  - set_headers: " + importer.Mapping(r.headers...))
}

func (t *translator) renderClients(w *importer.Writer) {
	if t.clients == nil {
		return
	}
	w.BlankLine()
	w.Set("api_key", importer.Quote(t.apiKeySource))
	w.Comment("", "From "+t.clientMap.position()+". The keys are digests, and their letter case counts; "+
		"to accept another spelling, as nginx does, list it too.")
	w.WriteString("clients:\n")
	for _, c := range t.clients {
		w.Set("  "+importer.Quote(c.name), importer.Mapping("keys: "+importer.QuoteList(c.keys)))
	}
}

func (t *translator) renderLimits(w *importer.Writer) {
	w.BlankLine()
	if len(t.limits) == 0 {
		w.Set("limits", "[]")
		return
	}
	if len(t.routes) > 1 {
		w.Comment("", "A limit also counts other spellings of its paths, such as /Login/ for /login.")
	}
	if slices.ContainsFunc(t.limits, func(l *limit) bool { return slices.Contains(l.zone.key.parts, "ip") }) {
		w.Comment("", "An IPv6 caller counts by its /64. To count each address, as nginx does, add ipv6_prefix: 128.")
	}
	if slices.ContainsFunc(t.limits, (*limit).changesStatus) {
		w.Comment("", "A refusal is 429, which tells callers to slow down. For nginx's default, give the limit status: 503.")
	}
	w.WriteString("limits:\n")
	lines := strings.Count(w.String(), "\n")
	for _, l := range t.limits {
		start := w.Len()
		l.line = lines + 1
		l.render(w)
		lines += strings.Count(w.String()[start:], "\n")
	}
}

func (r *route) render(w *importer.Writer) {
	w.Comment("  ", r.position()+": "+r.String())
	w.Set("  - name", importer.Quote(r.name))
	w.Set(indent+"match", r.match.String())
	w.Set(indent+"upstream", importer.QuoteList(r.upstreams))
	w.Set(indent+"upstream_timeout", r.timeout)
	if r.stripPrefix != "" {
		w.Set(indent+"strip_prefix", importer.Quote(r.stripPrefix))
	}
	w.Set(indent+"set_headers", importer.Mapping(r.headers...))
}

func (l *limit) render(w *importer.Writer) {
	w.Comment("  ", l.sources[0].position()+": "+l.sources[0].String())
	w.Set("  - name", importer.Quote(l.name))
	l.zone.key.render(w)
	l.renderAmounts(w)
	if l.counter != "" {
		w.Set(indent+"counter", importer.Quote(l.counter))
	}
	w.Select(l.selection)
	if l.status != 0 {
		w.Set(indent+"status", strconv.Itoa(l.status))
	}
	if l.body != "" {
		w.Set(indent+"body", importer.Quote(l.body))
	}
	if l.dryRun {
		w.Set(indent+"dry_run", "true")
	}
}

// changesStatus reports whether noren refuses with 429 where nginx does with 503.
func (l *limit) changesStatus() bool {
	isGlobalConcurrency := l.concurrency > 0 && l.zone.key.parts == nil // noren answers 503 too
	return l.status == 0 && !isGlobalConcurrency
}

func (k *zoneKey) render(w *importer.Writer) {
	if k.parts == nil {
		w.Set(indent+"key", "global")
	} else {
		w.Set(indent+"key", importer.QuoteList(k.parts))
	}
	if !k.mayBeMissing {
		return
	}
	if len(k.parts) == 1 {
		w.Comment(indent, "A request without this key counts by address. To let it pass uncounted, add on_missing_key: skip.")
	} else {
		w.Comment(indent, "A request that lacks a part counts by address. To count it by the other parts, add "+
			"on_missing_key: skip, and a limit by those whose except asks for the missing one.")
	}
}

func (l *limit) renderAmounts(w *importer.Writer) {
	if l.concurrency > 0 {
		w.Set(indent+"concurrency", strconv.Itoa(l.concurrency))
		return
	}
	w.Comment(indent, l.zone.roundingNote())
	w.Set(indent+"rate", fmt.Sprintf("%d/%s", l.zone.requests, l.zone.unit))
	if l.burst > 0 {
		w.Set(indent+"burst", strconv.Itoa(l.burst))
	}
	if l.queue > 0 {
		w.Set(indent+"queue", strconv.Itoa(l.queue))
	}
}
