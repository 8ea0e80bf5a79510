package nginx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
)

func (b *block) listens() []*directive {
	if listens := b.settings["listen"]; listens != nil {
		return listens
	}
	return []*directive{{file: b.file, line: b.line, name: "listen", args: []string{"80"}}}
}

// listenAddress spells every interface, in either family, as ":PORT".
func listenAddress(listen *directive) string {
	address := listen.arg(0)
	if address != "" && strings.Trim(address, "0123456789") == "" {
		return ":" + address
	}
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		address += ":80"
	}
	for _, everywhere := range []string{"*:", "0.0.0.0:", "[::]:"} {
		if port, ok := strings.CutPrefix(address, everywhere); ok {
			return ":" + port
		}
	}
	return address
}

func (b *block) hasLimits() bool {
	return b.settings["return"] == nil && (b.setting("limit_req") != nil || b.setting("limit_conn") != nil ||
		slices.ContainsFunc(b.locations, (*location).hasLimits))
}

// chooseListener picks the address of the first server with limits, for noren
// has one listener. It returns the servers there, and the default among them.
func (t *translator) chooseListener() (servers []*block, byDefault *block) {
	first := t.servers[max(0, slices.IndexFunc(t.servers, (*block).hasLimits))]
	chosen := first.listens()[0]
	address := listenAddress(chosen)
	usable := first.settings["listen"] != nil
	if _, err := config.ParseListen(address); err != nil || strings.HasPrefix(address, "unix:") {
		t.gap(chosen, "%s: noren listens on a TCP port only", chosen)
		usable = false
	}
	for _, server := range t.servers {
		here := false
		for _, listen := range server.listens() {
			if listenAddress(listen) != address {
				t.gap(listen, "%s: noren has one listener, here %s; run another noren for this one", listen, address)
				continue
			}
			here = true
			if slices.Contains(listen.args, "default_server") || slices.Contains(listen.args, "default") {
				byDefault = server
			}
			if slices.Contains(listen.args, "ssl") {
				t.gap(listen, "%s: add tls: {cert: FILE, key: FILE} with files that noren may read, and listen: %q", listen, address)
				usable = false
			}
			if slices.Contains(listen.args, "proxy_protocol") {
				t.gap(listen, "%s: noren does not speak the PROXY protocol", listen)
			}
		}
		if here {
			servers = append(servers, server)
		}
	}
	if usable {
		t.listen = address
	}
	return servers, cmp.Or(byDefault, servers[0])
}

// A site is a server under some of its names; without names it takes any host.
type site struct {
	server *block
	hosts  []string
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// sites lists the servers in nginx's order: exact names, the longest wildcard,
// and then the default.
func (t *translator) sites(servers []*block, byDefault *block) []site {
	if len(servers) == 1 {
		return []site{{server: byDefault}}
	}
	var exact, wild []site
	taken := map[string]bool{"": true, "_": true}
	for _, server := range servers {
		named := site{server: server}
		for _, d := range server.settings["server_name"] {
			for _, name := range d.args {
				hosts := []string{strings.ToLower(name)}
				if domain, ok := strings.CutPrefix(hosts[0], "."); ok {
					hosts = []string{domain, "*." + domain}
				}
				for _, host := range hosts {
					switch {
					case taken[host]:
					case !hostName.MatchString(host) || !isValidRoute("match: {host: "+quote(host)+"}"):
						t.gap(d, "server_name %s: noren matches whole names and *.DOMAIN only, so this name is left out", name)
					case host[0] == '*':
						wild = append(wild, site{server, []string{host}})
					default:
						named.hosts = append(named.hosts, host)
					}
					taken[host] = true
				}
			}
		}
		if named.hosts != nil {
			exact = append(exact, named)
		}
	}
	slices.SortStableFunc(wild, func(a, b site) int { return cmp.Compare(len(b.hosts[0]), len(a.hosts[0])) })
	sites := slices.Concat(exact, wild)
	isDefault := func(s site) bool { return s.server == byDefault }
	if !slices.ContainsFunc(wild, func(s site) bool { return !isDefault(s) }) {
		sites = slices.DeleteFunc(sites, isDefault) // no wildcard can take its names
	}
	return append(sites, site{server: byDefault})
}
