package apim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/importer"
)

const placeholderUpstream = "http://127.0.0.1:9001"

// A page is YAML being written.
type page struct{ strings.Builder }

func (p *page) line(parts ...string) { p.WriteString(strings.Join(parts, "") + "\n") }

// comment wraps text at spaces.
func (p *page) comment(indent, text string) {
	const width = 96
	line := indent + "#"
	for i, word := range strings.Fields(importer.OneLine(text)) {
		if i > 0 && len(line)+len(word) >= width {
			p.line(line)
			line = indent + "#"
		}
		line += " " + word
	}
	p.line(line)
}

// quote keeps imported text from being read as YAML or as a variable.
func quote(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }

var plainKeyPart = regexp.MustCompile(`^[a-z]+$`)

func (t *translator) render() string {
	var p page
	p.comment("", "Imported from Azure API Management. A policy does not name the product, API or operation "+
		"that it is attached to, so a limit without a match applies to every request.")
	if len(t.passedOver) > 0 {
		names := slices.Compact(slices.Sorted(slices.Values(t.passedOver)))
		p.comment("", "These policies are not limits, and noren does not do their work: "+strings.Join(names, ", ")+".")
	}
	p.line()
	if t.Upstream == nil {
		p.line("upstream: ", placeholderUpstream, " # replace it with your API, or import with --upstream")
	} else {
		p.line("upstream: ", quote(t.Upstream.String()))
	}
	if len(t.limits) == 0 {
		p.line("\nlimits: []")
		return p.String()
	}
	t.renderIdentity(&p)
	p.line()
	p.comment("", "Unlike Azure, noren tells callers their allowance in RateLimit and X-RateLimit headers. To stop that, add headers: []")
	p.line("limits:")
	for i, l := range t.limits {
		if i > 0 {
			p.line()
		}
		l.render(&p, t.Tier)
	}
	return p.String()
}

func (t *translator) renderIdentity(p *page) {
	anyKey := func(test func(counterKey) bool) bool {
		return slices.ContainsFunc(t.limits, func(l limit) bool { return test(l.key) })
	}
	if anyKey(func(k counterKey) bool { return k.has("client") }) {
		p.line()
		p.comment("", "List your subscriptions as clients. Until you do, every caller is counted by address.")
		p.line("#   clients:")
		p.line(`#     acme: {keys: ["${ACME_PRIMARY_KEY}", "${ACME_SECONDARY_KEY}"], starts: 2026-01-31}`)
		p.line("clients: {}")
		p.comment("", "Azure also takes the key from the query. noren reads one place: this, or query:subscription-key.")
		p.line("api_key: header:Ocp-Apim-Subscription-Key")
	}
	if anyKey(counterKey.needsToken) {
		p.line()
		p.comment("", "AsJwt() believes any token, so a forged one gets a fresh allowance. noren verifies tokens. "+
			`To count unverified ones, use key: "header:Authorization".`)
		p.line("jwt: {jwks_url: https://replace-me.invalid/jwks}")
	}
	if anyKey(func(k counterKey) bool { return k.has("ip") }) {
		p.line()
		p.comment("", "An IPv6 caller holds a whole /64, so noren counts that as one address. To count each address as Azure does, write 128.")
		p.line("ipv6_prefix: 64")
	}
}

func (l *limit) render(p *page, tier Tier) {
	const indent = "    "
	p.comment("  ", "From "+l.origin)
	p.line("  - name: ", l.name)
	for _, note := range l.notes {
		p.comment(indent, note)
	}
	if l.path != "" {
		p.line(indent, "match: {path: ", l.path, "}")
	}
	for _, note := range l.keyNotes() {
		p.comment(indent, note)
	}
	p.line(indent, "key: ", l.key.yaml())
	p.line(indent, l.kind, ": ", l.amount)
	if l.kind == string(rule.Rate) && tier == V2 {
		p.line(indent, "algorithm: token_bucket")
	}
	if l.starts != "" {
		p.line(indent, "starts: ", quote(l.starts))
	}
	if l.counter != "" {
		p.line(indent, "counter: ", l.counter)
	}
	if l.cost > 1 {
		p.line(indent, "cost: ", strconv.FormatInt(l.cost, 10))
	}
	if len(l.statuses) > 0 {
		p.comment(indent, "A request counts while it runs, and is refunded for any other status. So none slips past the limit, as one may in Azure.")
		p.line(indent, "count_if: {status: [", strings.Join(l.statuses, ", "), "]}")
	}
	if len(l.headerNames) > 0 {
		p.line(indent, "header_names: {", strings.Join(l.headerNames, ", "), "}")
	}
	if l.isQuota {
		p.line(indent, "status: 403 # as in Azure; remove it for 429")
	}
}

// keyNotes say where noren tells callers apart otherwise than Azure.
func (l *limit) keyNotes() (notes []string) {
	const keyless = "Requests without this key are counted by address. "
	k := l.key
	if k.bySubscriptionKey {
		notes = append(notes, "A client's keys share one count. To count each key as Azure does, make each a client.")
	}
	if !l.byKey {
		return append(notes, "Requests without a known key are counted by address. To leave them uncounted as Azure does, add on_missing_key: skip")
	}
	header, isHeader := strings.CutPrefix(k.parts[0], "header:")
	const shared = keyless + "To give them one count in all as Azure does, add on_missing_key: skip and a copy of this limit with key: global and "
	switch alone := len(k.parts) == 1; {
	case alone && k.fallsBackOnAddress:
	case alone && isHeader:
		notes = append(notes, shared+"except: {header: {"+header+`: "*"}}`)
	case alone && (k.has("client") || k.has("user")):
		notes = append(notes, shared+"match: {plan: anonymous}")
	case k.has("client") || k.needsToken() || k.has("header:") || k.has("query:"):
		notes = append(notes, keyless+"Azure lets them share a count; on_missing_key can refuse or skip them instead.")
	}
	return notes
}

func (k counterKey) yaml() string {
	parts := slices.Clone(k.parts)
	for i, part := range parts {
		if !plainKeyPart.MatchString(part) {
			parts[i] = quote(part)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
