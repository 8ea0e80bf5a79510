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

// A yamlWriter builds the config's text.
type yamlWriter struct{ strings.Builder }

func (w *yamlWriter) line(parts ...string) { w.WriteString(strings.Join(parts, "") + "\n") }

// comment writes text as a comment, wrapped at spaces.
func (w *yamlWriter) comment(indent, text string) {
	const width = 96
	line := indent + "#"
	for i, word := range strings.Fields(importer.OneLine(text)) {
		if i > 0 && len(line)+len(word) >= width {
			w.line(line)
			line = indent + "#"
		}
		line += " " + word
	}
	w.line(line)
}

// quote keeps imported text from being read as YAML or as an environment variable.
func quote(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }

var needsNoQuotes = regexp.MustCompile(`^[a-z]+$`)

func (t *translator) render() string {
	var w yamlWriter
	w.comment("", "Imported from Azure API Management. A policy does not name the product, API or operation "+
		"that it is attached to, so a limit without a match applies to every request.")
	if len(t.ignoredPolicies) > 0 {
		names := slices.Sorted(slices.Values(t.ignoredPolicies))
		names = slices.Compact(names)
		w.comment("", "These policies are not limits, and noren does not do their work: "+strings.Join(names, ", ")+".")
	}
	w.line()
	if t.Upstream == nil {
		w.line("upstream: ", placeholderUpstream, " # replace it with your API, or import with --upstream")
	} else {
		w.line("upstream: ", quote(t.Upstream.String()))
	}
	if len(t.limits) == 0 {
		w.line("\nlimits: []")
		return w.String()
	}
	t.renderIdentity(&w)
	w.line()
	w.comment("", "Unlike Azure, noren tells callers their allowance in RateLimit and X-RateLimit headers. To stop that, add headers: []")
	w.line("limits:")
	for i, l := range t.limits {
		if i > 0 {
			w.line()
		}
		l.render(&w, t.Tier)
	}
	return w.String()
}

// renderIdentity writes the settings that the limits' keys need to identify callers.
func (t *translator) renderIdentity(w *yamlWriter) {
	if t.anyKeyHasPart("client") {
		w.line()
		w.comment("", "List your subscriptions as clients. Until you do, every caller is counted by address.")
		w.line("#   clients:")
		w.line(`#     acme: {keys: ["${ACME_PRIMARY_KEY}", "${ACME_SECONDARY_KEY}"], starts: 2026-01-31}`)
		w.line("clients: {}")
		w.comment("", "Azure also takes the key from the query. noren reads one place: this, or query:subscription-key.")
		w.line("api_key: header:Ocp-Apim-Subscription-Key")
	}
	if t.anyKeyNeedsJWT() {
		w.line()
		w.comment("", "AsJwt() believes any token, so a forged one gets a fresh allowance. noren verifies tokens. "+
			`To count unverified ones, use key: "header:Authorization".`)
		w.line("jwt: {jwks_url: https://replace-me.invalid/jwks}")
	}
	if t.anyKeyHasPart("ip") {
		w.line()
		w.comment("", "An IPv6 caller holds a whole /64, so noren counts that as one address. To count each address as Azure does, write 128.")
		w.line("ipv6_prefix: 64")
	}
}

func (l *limit) render(w *yamlWriter, tier Tier) {
	const indent = "    "
	w.comment("  ", "From "+l.origin)
	w.line("  - name: ", l.name)
	for _, note := range l.notes {
		w.comment(indent, note)
	}
	if l.path != "" {
		w.line(indent, "match: {path: ", l.path, "}")
	}
	for _, note := range l.keyNotes() {
		w.comment(indent, note)
	}
	w.line(indent, "key: ", l.key.yaml())
	w.line(indent, string(l.kind), ": ", l.amount)
	if l.kind == rule.Rate && tier == V2 {
		w.line(indent, "algorithm: token_bucket")
	}
	if l.starts != "" {
		w.line(indent, "starts: ", quote(l.starts))
	}
	if l.counter != "" {
		w.line(indent, "counter: ", l.counter)
	}
	if l.cost > 1 {
		w.line(indent, "cost: ", strconv.FormatInt(l.cost, 10))
	}
	if len(l.statuses) > 0 {
		w.comment(indent, "A request counts while it runs, and is refunded for any other status. So none slips past the limit, as one may in Azure.")
		w.line(indent, "count_if: {status: [", strings.Join(l.statuses, ", "), "]}")
	}
	if len(l.headerNames) > 0 {
		w.line(indent, "header_names: {", strings.Join(l.headerNames, ", "), "}")
	}
	if l.isQuota {
		w.line(indent, "status: 403 # as in Azure; remove it for 429")
	}
}

// keyNotes explain where noren tells callers apart differently from Azure.
func (l *limit) keyNotes() (notes []string) {
	if l.key.bySubscriptionKey {
		notes = append(notes, "A client's keys share one count. To count each key as Azure does, make each a client.")
	}
	if note := l.missingKeyNote(); note != "" {
		notes = append(notes, note)
	}
	return notes
}

// missingKeyNote explains what happens to requests that lack the key. It returns "" if
// no request can, or if Azure would treat them alike.
func (l *limit) missingKeyNote() string {
	if !l.byKey {
		return "Requests without a known key are counted by address. To leave them uncounted as Azure does, add on_missing_key: skip"
	}
	const (
		byAddress  = "Requests without this key are counted by address. "
		howToShare = "To give them one count in all as Azure does, add on_missing_key: skip and a copy of this limit with key: global and "
	)
	key := l.key
	if len(key.parts) == 1 {
		header, isHeader := strings.CutPrefix(key.parts[0], "header:")
		switch {
		case key.fallsBackOnAddress:
			return ""
		case isHeader:
			return byAddress + howToShare + "except: {header: {" + header + `: "*"}}`
		case key.hasPart("client") || key.hasPart("user"):
			return byAddress + howToShare + "match: {plan: anonymous}"
		}
	}
	mayBeMissing := key.hasPart("client") || key.needsJWT() || key.hasPart("header:") || key.hasPart("query:")
	if mayBeMissing {
		return byAddress + "Azure lets them share a count; on_missing_key can refuse or skip them instead."
	}
	return ""
}

func (k counterKey) yaml() string {
	parts := slices.Clone(k.parts)
	for i, part := range parts {
		if !needsNoQuotes.MatchString(part) {
			parts[i] = quote(part)
		}
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
