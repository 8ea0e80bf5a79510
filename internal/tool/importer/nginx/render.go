package nginx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// output is what the config will say.
type output struct {
	listen         string
	trustedProxies []string
	clientIPHeader string
	apiKeySource   string
	clientMap      *directive // the map block that the clients come from
	clients        []*client
	routes         []*route
	limits         []*limit
}

func (t *translator) render() string {
	w := &yamlWriter{}
	t.renderOpeningComment(w)
	t.renderAddresses(w)
	t.renderClients(w)
	t.renderRoutes(w)
	t.renderLimits(w)
	return w.String()
}

func (t *translator) renderOpeningComment(w *yamlWriter) {
	const namesPerLine = 5
	w.comment("", "Imported from nginx.")
	ignored := slices.Sorted(maps.Keys(t.ignoredDirectives))
	for names := range slices.Chunk(ignored, namesPerLine) {
		w.comment("", "Passed over: "+strings.Join(names, ", "))
	}
}

// renderAddresses writes where noren listens, and how it finds a caller's address.
func (t *translator) renderAddresses(w *yamlWriter) {
	if t.listen != "" {
		w.blankLine()
		w.set("listen", quote(t.listen))
	}
	if t.trustedProxies != nil {
		w.blankLine()
		w.set("trusted_proxies", quoteList(t.trustedProxies))
		w.set("client_ip_header", quote(t.clientIPHeader))
	}
	countsByAddress := func(l *limit) bool { return slices.Contains(l.zone.key.parts, "ip") }
	if slices.ContainsFunc(t.limits, countsByAddress) {
		w.blankLine()
		w.comment("", "An IPv6 caller counts by its /64. To count each address, as nginx does, add ipv6_prefix: 128.")
	}
}

func (t *translator) renderClients(w *yamlWriter) {
	if t.clients == nil {
		return
	}
	w.blankLine()
	w.set("api_key", quote(t.apiKeySource))
	w.comment("", "From "+t.clientMap.position()+". The keys are digests, and their letter case counts; to accept",
		"another spelling, as nginx does, list it too.")
	w.WriteString("clients:\n")
	for _, c := range t.clients {
		w.set("  "+quote(c.name), mapping("keys: "+quoteList(c.keys)))
	}
}

func (t *translator) renderRoutes(w *yamlWriter) {
	w.blankLine()
	w.comment("", "The first match wins, so the order is nginx's precedence. /x is not redirected to /x/.",
		"An http upstream gets the caller's Host. For another, add set_headers: {Host: NAME}.")
	w.WriteString("routes:\n")
	for _, r := range t.routes {
		r.render(w)
	}
}

func (t *translator) renderLimits(w *yamlWriter) {
	w.blankLine()
	if t.limits == nil {
		w.set("limits", "[]")
		return
	}
	if len(t.routes) > 1 {
		w.comment("", "A limit on a route also counts other spellings of its path, such as /Login/ for /login.",
			"To count as nginx does, replace its match with an except that names the other routes.")
	}
	w.WriteString("limits:\n")
	for _, l := range t.limits {
		l.render(w, len(t.routes))
	}
}

// indent starts each setting of a route or a limit, after its first.
const indent = "    "

func (r *route) render(w *yamlWriter) {
	w.comment("  ", r.position()+": "+r.String())
	w.set("  - name", quote(r.name))
	if r.match != nil {
		w.set(indent+"match", mapping(r.match...))
	}
	w.set(indent+"upstream", quote(r.upstream))
	if r.stripPrefix != "" {
		w.set(indent+"strip_prefix", quote(r.stripPrefix))
	}
	w.comment(indent, r.notes...)
	if r.headers != nil {
		w.set(indent+"set_headers", mapping(r.headers...))
	}
}

// render writes the limit for a config that has routeCount routes in all.
func (l *limit) render(w *yamlWriter, routeCount int) {
	w.comment("  ", l.source.position()+": "+l.source.String())
	w.set("  - name", quote(l.name))
	l.zone.key.render(w)
	l.renderAmounts(w)
	if l.counter != "" {
		w.set(indent+"counter", quote(l.counter))
	}
	l.renderConditions(w, routeCount)
	l.renderStatus(w)
	if l.dryRun {
		w.set(indent+"dry_run", "true")
	}
}

func (k *zoneKey) render(w *yamlWriter) {
	if k.parts == nil {
		w.set(indent+"key", "global")
	} else {
		w.set(indent+"key", quoteList(k.parts))
	}
	if !k.mayBeMissing {
		return
	}
	if len(k.parts) == 1 {
		w.comment(indent, "A request without this key counts by address. To let it pass uncounted, add on_missing_key: skip.")
	} else {
		w.comment(indent, "A request that lacks a part counts by address. To count it by the other parts, add",
			"on_missing_key: skip, and a limit by those whose except asks for the missing one.")
	}
}

func (l *limit) renderAmounts(w *yamlWriter) {
	if l.concurrency > 0 {
		w.set(indent+"concurrency", strconv.Itoa(l.concurrency))
		return
	}
	w.comment(indent, l.zone.roundingNote())
	w.set(indent+"rate", fmt.Sprintf("%d/%s", l.zone.requests, l.zone.unit))
	w.set(indent+"burst", strconv.Itoa(l.burst))
	if l.queue > 0 {
		w.set(indent+"queue", strconv.Itoa(l.queue))
	}
}

func (l *limit) renderConditions(w *yamlWriter, routeCount int) {
	var match []string
	if onEveryRoute := len(l.routes) == routeCount; !onEveryRoute {
		match = append(match, "route: "+quoteList(l.routes))
	}
	match = append(match, l.zone.key.match...)
	if match != nil {
		w.set(indent+"match", mapping(match...))
	}

	var exceptions []string
	for _, entry := range l.zone.key.except {
		exceptions = append(exceptions, mapping(entry))
	}
	if exceptions != nil {
		w.set(indent+"except", oneOrList(exceptions))
	}
}

func (l *limit) renderStatus(w *yamlWriter) {
	if l.status != 0 {
		w.set(indent+"status", strconv.Itoa(l.status))
		return
	}
	// noren answers 503 for a global concurrency limit, as nginx does, so that needs no note.
	isGlobalConcurrency := l.concurrency > 0 && l.zone.key.parts == nil
	if !isGlobalConcurrency {
		w.comment(indent, "A refusal is 429, which tells callers to slow down. For nginx's default, add status: 503.")
	}
}
