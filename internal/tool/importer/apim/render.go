package apim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/importer"
)

const placeholderUpstream = "http://127.0.0.1:9001"

func (t *translator) render() string {
	w := &importer.Writer{}
	w.Comment("", "Imported from Azure API Management. A policy does not name the product, API or operation "+
		"that it is attached to, so a limit without a match applies to every request.")
	if t.Upstream == nil {
		w.Set("upstream", placeholderUpstream+" # replace it with your API, or import with --upstream")
	} else {
		w.Set("upstream", importer.Quote(t.Upstream.String()))
	}
	if t.timeoutSeconds > 0 {
		w.Set("upstream_timeout", formatSeconds(int64(t.timeoutSeconds)))
	}
	t.renderIdentity(w)
	w.BlankLine()
	if len(t.limits) == 0 {
		w.Set("limits", "[]")
		return w.String()
	}
	w.Comment("", "Unlike Azure, noren tells callers their allowance in RateLimit and X-RateLimit headers. To stop that, add headers: []")
	w.WriteString("limits:\n")
	for _, l := range t.limits {
		l.render(w, t.Tier)
	}
	return w.String()
}

// renderIdentity writes the settings that the limits need to identify callers.
func (t *translator) renderIdentity(w *importer.Writer) {
	if slices.ContainsFunc(t.limits, func(l limit) bool { return l.needsClients() }) {
		w.BlankLine()
		w.Comment("", "List your subscriptions as clients, each with its product as the plan:")
		w.WriteString(`#   acme: {keys: ["${ACME_PRIMARY_KEY}", "${ACME_SECONDARY_KEY}"], plan: gold, starts: 2026-01-31}` + "\n")
		w.Set("clients", "{}")
		w.Set("api_key", "[header:Ocp-Apim-Subscription-Key, query:subscription-key]")
	}
	if slices.ContainsFunc(t.limits, func(l limit) bool { return l.key.needsJWT() }) {
		w.BlankLine()
		w.Comment("", "AsJwt() believes any token, so a forged one gets a fresh allowance. noren verifies tokens. "+
			`To count unverified ones, use key: "header:Authorization".`)
		w.Set("jwt", "{jwks_url: https://replace-me.invalid/jwks, audience: REPLACE-ME}")
	}
	if slices.ContainsFunc(t.limits, func(l limit) bool { return l.key.hasPart("ip") }) {
		w.BlankLine()
		w.Comment("", "An IPv6 caller holds a whole /64, so noren counts that as one address. To count each address as Azure does, write 128.")
		w.Set("ipv6_prefix", "64")
	}
}

func (l *limit) render(w *importer.Writer, tier Tier) {
	const indent = importer.Indent
	w.Comment("  ", "From "+l.origin)
	w.Set("  - name", l.name)
	for _, note := range l.notes {
		w.Comment(indent, note)
	}
	if l.key.bySubscriptionKey {
		w.Comment(indent, "A client's keys share one count. To count each key as Azure does, make each a client.")
	}
	w.Comment(indent, l.missingKeyNote())
	w.Set(indent+"key", importer.QuoteList(l.key.parts))
	w.Set(indent+string(l.kind), l.amount)
	if l.kind == rule.Rate && tier == V2 {
		w.Set(indent+"algorithm", "token_bucket")
	}
	if l.starts != "" {
		w.Set(indent+"starts", importer.Quote(l.starts))
	}
	w.Set(indent+"counter", l.counter)
	w.Select(l.selection)
	if l.countsTokens {
		w.Set(indent+"cost", "tokens")
	} else if l.cost > 1 {
		w.Set(indent+"cost", strconv.FormatInt(l.cost, 10))
	}
	if len(l.statuses) > 0 {
		w.Comment(indent, "A request counts while it runs, and is refunded for any other status. So none slips past the limit, as one may in Azure.")
		w.Set(indent+"count_if", "{status: ["+strings.Join(l.statuses, ", ")+"]}")
	}
	w.Set(indent+"header_names", importer.Mapping(l.headerNames...))
	if l.status != 0 {
		w.Set(indent+"status", fmt.Sprintf("%d # as in Azure", l.status))
	}
}

// missingKeyNote explains what happens to requests that lack the key. It returns "" if
// no request can, or if Azure would treat them alike.
func (l *limit) missingKeyNote() string {
	key := l.key
	mayBeMissing := key.hasPart("client") || key.needsJWT() || key.hasPart("header:") || key.hasPart("query:")
	switch {
	case !mayBeMissing:
		return ""
	case l.countsTokens:
		return "Requests without this key get 401, so that strangers spend no tokens. To count them by address, add on_missing_key: ip"
	case !l.byKey:
		return "Requests without a known key are counted by address. To leave them uncounted as Azure does, add on_missing_key: skip"
	case key.fallsBackOnAddress && len(key.parts) == 1:
		return ""
	default:
		return "Requests without this key are counted by address. To give them one count in all as Azure does, " +
			"add on_missing_key: skip, and a limit with key: global that matches only them."
	}
}
