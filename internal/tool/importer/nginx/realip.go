package nginx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

var headerName = regexp.MustCompile(`^[\w-]+$`)

// addTrustedProxies translates the real IP module. noren has its settings once for all
// routes, so they are taken from the first route that has any.
func (t *translator) addTrustedProxies(l *listener) {
	i := slices.IndexFunc(t.routes, func(r *route) bool { return r.setting("set_real_ip_from") != nil })
	if i >= 0 {
		t.reportOtherRealIPSettings(t.routes[i].block)
		t.readRealIP(t.routes[i].block, l)
	}
	if !l.proxyProtocol {
		return
	}
	t.proxyProtocol = t.trustedProxies != nil
	if !t.proxyProtocol {
		t.noteInFull(importer.Serving, l.directive, "noren takes a PROXY header only from known balancers; add trusted_proxies and proxy_protocol: true")
	}
}

func (t *translator) readRealIP(b *block, l *listener) {
	setting := cmp.Or(b.setting("real_ip_header"), b.setting("set_real_ip_from"))
	header := cmp.Or(b.setting("real_ip_header").arg(0), "X-Real-IP")
	switch {
	case header == "proxy_protocol" && l.proxyProtocol:
		header = ""
	case header == "proxy_protocol":
		return // no connection has that header
	case strings.EqualFold(header, "Forwarded") || !headerName.MatchString(header):
		t.noteInFull(importer.Changed, setting, "noren cannot read the address this way, so it trusts no proxy")
		return
	case l.proxyProtocol:
		t.noteInFull(importer.Changed, setting, "noren reads this header only if the address in the PROXY header is trusted too")
	case strings.EqualFold(header, "X-Forwarded-For") && !b.isOn("real_ip_recursive"):
		t.noteInFull(importer.Remark, setting, "noren skips every trusted address at the header's end, as with real_ip_recursive on")
	}

	t.clientIPHeader = header
	for _, d := range b.inherited("set_real_ip_from") {
		if network, err := config.ParseNetwork(d.arg(0)); err == nil {
			t.trustedProxies = append(t.trustedProxies, network.String())
		} else {
			t.noteInFull(importer.Changed, d, "noren trusts addresses and ranges only")
		}
	}
}

// reportOtherRealIPSettings names each route whose settings differ from chosen's.
func (t *translator) reportOtherRealIPSettings(chosen *block) {
	cause := "it finds the caller's address in another way, but noren applies " + chosen.setting("set_real_ip_from").position() + " to every route"
	sameValue := func(a, b *directive) bool { return a.arg(0) == b.arg(0) }
	for _, r := range t.routes {
		for _, name := range []string{"set_real_ip_from", "real_ip_header", "real_ip_recursive"} {
			if r.forwards() && !slices.EqualFunc(r.inherited(name), chosen.inherited(name), sameValue) {
				t.noteInFull(importer.Changed, r.directive, cause)
			}
		}
	}
}
