package nginx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var headerName = regexp.MustCompile(`^[\w-]+$`)

// addTrustedProxies translates the real IP module. noren has its settings once for all
// routes, so they are taken from the first route that has any.
func (t *translator) addTrustedProxies() {
	i := slices.IndexFunc(t.routes, func(r *route) bool { return r.setting("set_real_ip_from") != nil })
	if i < 0 {
		return
	}
	chosen := t.routes[i].block
	t.reportOtherRealIPSettings(chosen)

	headerSetting := chosen.setting("real_ip_header")
	header := cmp.Or(headerSetting.arg(0), "X-Real-IP")
	if header == "proxy_protocol" || strings.EqualFold(header, "Forwarded") || !headerName.MatchString(header) {
		t.addGap(headerSetting, "%s: noren cannot read the address this way, so it trusts no proxy", headerSetting)
		return
	}
	recursive := chosen.setting("real_ip_recursive").arg(0) == "on"
	if strings.EqualFold(header, "X-Forwarded-For") && !recursive {
		t.addGap(headerSetting, "%s: noren skips every trusted address at the header's end, as with real_ip_recursive on; nginx here takes the last", headerSetting)
	}

	t.clientIPHeader = header
	for _, d := range chosen.inherited("set_real_ip_from") {
		if network, ok := parseNetwork(d.arg(0)); ok {
			t.trustedProxies = append(t.trustedProxies, network.String())
		} else {
			t.addGap(d, "%s: noren trusts addresses and ranges only", d)
		}
	}
}

// reportOtherRealIPSettings adds a gap for each route whose settings differ from chosen's.
func (t *translator) reportOtherRealIPSettings(chosen *block) {
	position := chosen.setting("set_real_ip_from").position()
	sameValue := func(a, b *directive) bool { return a.arg(0) == b.arg(0) }
	for _, r := range t.routes {
		for _, name := range []string{"set_real_ip_from", "real_ip_header", "real_ip_recursive"} {
			if !slices.EqualFunc(r.inherited(name), chosen.inherited(name), sameValue) {
				t.addGap(r.directive, "%s: its %s differs, but noren applies the proxies of %s to every route", r.directive, name, position)
			}
		}
	}
}
