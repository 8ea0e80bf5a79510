package nginx

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var headerName = regexp.MustCompile(`^[\w-]+$`)

// addProxies translates the real IP module, whose settings noren has once for all routes.
func (t *translator) addProxies() {
	i := slices.IndexFunc(t.routes, func(r *route) bool { return r.setting("set_real_ip_from") != nil })
	if i < 0 {
		return
	}
	model := t.routes[i].block
	from := model.setting("set_real_ip_from")
	for _, r := range t.routes {
		for _, name := range []string{"set_real_ip_from", "real_ip_header", "real_ip_recursive"} {
			if !slices.EqualFunc(r.inherited(name), model.inherited(name), func(a, b *directive) bool { return a.arg(0) == b.arg(0) }) {
				t.gap(r.directive, "%s: its %s differs, but noren applies the proxies of %s to every route", r.directive, name, from.place())
			}
		}
	}
	named := model.setting("real_ip_header")
	header := cmp.Or(named.arg(0), "X-Real-IP")
	if header == "proxy_protocol" || strings.EqualFold(header, "Forwarded") || !headerName.MatchString(header) {
		t.gap(named, "%s: noren cannot read the address this way, so it trusts no proxy", named)
		return
	}
	if strings.EqualFold(header, "X-Forwarded-For") && model.setting("real_ip_recursive").arg(0) != "on" {
		t.gap(named, "%s: noren skips every trusted address at the header's end, as with real_ip_recursive on; nginx here takes the last", named)
	}
	for _, d := range model.inherited("set_real_ip_from") {
		if network, ok := parseNetwork(d.arg(0)); ok {
			t.trusted, t.addressHeader = append(t.trusted, network.String()), header
		} else {
			t.gap(d, "%s: noren trusts addresses and ranges only", d)
		}
	}
}

func parseNetwork(text string) (netip.Prefix, bool) {
	network, err := netip.ParsePrefix(text)
	if address, notAnAddress := netip.ParseAddr(text); notAnAddress == nil {
		network, err = address.Prefix(address.BitLen())
	}
	return network.Masked(), err == nil
}
