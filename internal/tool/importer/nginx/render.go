package nginx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// output is what the config will say.
type output struct {
	listen        string
	trusted       []string
	addressHeader string
	apiKey        string
	clientMap     *directive
	clients       []client
	routes        []*route
	limits        []*limit
}

type page struct{ strings.Builder }

// set writes a setting, unless its value is empty.
func (p *page) set(name, value string) {
	if value != "" {
		p.WriteString(name + ": " + value + "\n")
	}
}

// comment writes each line that is not empty.
func (p *page) comment(indent string, lines ...string) {
	for _, line := range lines {
		if line != "" {
			p.WriteString(indent + "# " + importer.OneLine(line) + "\n")
		}
	}
}

func (t *translator) render() string {
	p := &page{}
	p.comment("", "Imported from nginx.")
	for chunk := range slices.Chunk(slices.Sorted(maps.Keys(t.passedOver)), 5) {
		p.comment("", "Passed over: "+strings.Join(chunk, ", "))
	}
	if t.listen != "" {
		p.set("\nlisten", quote(t.listen))
	}
	if t.trusted != nil {
		p.set("\ntrusted_proxies", list(t.trusted))
		p.set("client_ip_header", quote(t.addressHeader))
	}
	if slices.ContainsFunc(t.limits, func(l *limit) bool { return slices.Contains(l.zone.key.parts, "ip") }) {
		p.WriteString("\n")
		p.comment("", "An IPv6 caller counts by its /64. To count each address, as nginx does, add ipv6_prefix: 128.")
	}
	if t.clients != nil {
		p.set("\napi_key", quote(t.apiKey))
		p.comment("", "From "+t.clientMap.place()+". The keys are digests, and their letter case counts; to accept",
			"another spelling, as nginx does, list it too.")
		p.WriteString("clients:\n")
		for _, c := range t.clients {
			p.set("  "+quote(c.name), mapping("keys: "+list(c.keys)))
		}
	}

	p.WriteString("\n")
	p.comment("", "The first match wins, so the order is nginx's precedence. /x is not redirected to /x/.",
		"An http upstream gets the caller's Host. For another, add set_headers: {Host: NAME}.")
	p.WriteString("routes:\n")
	for _, r := range t.routes {
		p.route(r)
	}

	if t.limits == nil {
		p.set("\nlimits", "[]")
		return p.String()
	}
	p.WriteString("\n")
	if len(t.routes) > 1 {
		p.comment("", "A limit on a route also counts other spellings of its path, such as /Login/ for /login.",
			"To count as nginx does, replace its match with an except that names the other routes.")
	}
	p.WriteString("limits:\n")
	for _, l := range t.limits {
		p.limit(l, len(l.routes) == len(t.routes))
	}
	return p.String()
}

func (p *page) route(r *route) {
	p.comment("  ", r.place()+": "+r.String())
	p.set("  - name", quote(r.name))
	if r.match != nil {
		p.set("    match", mapping(r.match...))
	}
	p.set("    upstream", quote(r.upstream))
	if r.stripPrefix != "" {
		p.set("    strip_prefix", quote(r.stripPrefix))
	}
	p.comment("    ", r.notes...)
	if r.headers != nil {
		p.set("    set_headers", mapping(r.headers...))
	}
}

func (p *page) limit(l *limit, everywhere bool) {
	const indent = "    "
	key := l.zone.key
	p.comment("  ", l.source.place()+": "+l.source.String())
	p.set("  - name", quote(l.name))
	if key.parts == nil {
		p.set("    key", "global")
	} else {
		p.set("    key", list(key.parts))
	}
	if key.mayBeMissing && len(key.parts) == 1 {
		p.comment(indent, "A request without this key counts by address. To let it pass uncounted, add on_missing_key: skip.")
	} else if key.mayBeMissing {
		p.comment(indent, "A request that lacks a part counts by address. To count it by the other parts, add",
			"on_missing_key: skip, and a limit by those whose except asks for the missing one.")
	}

	if l.concurrency > 0 {
		p.set("    concurrency", strconv.Itoa(l.concurrency))
	} else {
		p.comment(indent, l.zone.roundingNote())
		p.set("    rate", fmt.Sprintf("%d/%s", l.zone.amount, l.zone.unit))
		p.set("    burst", strconv.Itoa(l.burst))
	}
	if l.queue > 0 {
		p.set("    queue", strconv.Itoa(l.queue))
	}
	if l.counter != "" {
		p.set("    counter", quote(l.counter))
	}

	match := key.match
	if !everywhere {
		match = append([]string{"route: " + list(l.routes)}, match...)
	}
	if match != nil {
		p.set("    match", mapping(match...))
	}
	var exceptions []string
	for _, field := range key.except {
		exceptions = append(exceptions, mapping(field))
	}
	if exceptions != nil {
		p.set("    except", oneOrList(exceptions))
	}

	if l.status != 0 {
		p.set("    status", strconv.Itoa(l.status))
	} else if l.concurrency == 0 || key.parts != nil { // a global concurrency answers 503 too
		p.comment(indent, "A refusal is 429, which tells callers to slow down. For nginx's default, add status: 503.")
	}
	if l.dryRun {
		p.set("    dry_run", "true")
	}
}
