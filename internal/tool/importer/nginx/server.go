package nginx

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// A virtualHost is a server under some of its names.
type virtualHost struct {
	server *block
	names  []string // nil for any host
}

// virtualHosts lists the servers in the order in which nginx matches them: exact
// names, then wildcards from the longest, and then the default server.
func (t *translator) virtualHosts(servers []*block, defaultServer *block) []virtualHost {
	anyHost := virtualHost{server: defaultServer}
	if len(servers) == 1 {
		return []virtualHost{anyHost}
	}

	var exact, wildcards []virtualHost
	taken := map[string]bool{"": true, "_": true} // these two are placeholders, not names
	for _, server := range servers {
		var exactNames []string
		for _, name := range t.claimServerNames(server, taken) {
			if strings.HasPrefix(name, "*") {
				wildcards = append(wildcards, virtualHost{server: server, names: []string{name}})
			} else {
				exactNames = append(exactNames, name)
			}
		}
		if exactNames != nil {
			exact = append(exact, virtualHost{server: server, names: exactNames})
		}
	}
	slices.SortStableFunc(wildcards, func(a, b virtualHost) int {
		return cmp.Compare(len(b.names[0]), len(a.names[0]))
	})
	hosts := slices.Concat(exact, wildcards)

	// The default server gets every request that is left, so its names need routes of
	// their own only if another server's wildcard could take them.
	isDefault := func(host virtualHost) bool { return host.server == defaultServer }
	isOther := func(host virtualHost) bool { return host.server != defaultServer }
	if !slices.ContainsFunc(wildcards, isOther) {
		hosts = slices.DeleteFunc(hosts, isDefault)
	}
	return append(hosts, anyHost)
}

// claimServerNames returns the server's names that are not taken and that noren can
// match. It marks all of the server's names as taken.
func (t *translator) claimServerNames(server *block, taken map[string]bool) (names []string) {
	for _, d := range server.settings["server_name"] {
		for _, arg := range d.args {
			for _, name := range expandServerName(arg) {
				if taken[name] {
					continue
				}
				taken[name] = true
				if isMatchableHost(name) {
					names = append(names, name)
				} else {
					t.noteAs(importer.Changed, d, "server_name "+arg, "noren matches whole names and *.DOMAIN only, so another server takes its requests")
				}
			}
		}
	}
	return names
}

// expandServerName turns ".example.com" into "example.com" and "*.example.com".
func expandServerName(name string) []string {
	name = strings.ToLower(name)
	if domain, ok := strings.CutPrefix(name, "."); ok {
		return []string{domain, "*." + domain}
	}
	return []string{name}
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

func isMatchableHost(name string) bool {
	return hostName.MatchString(name) && isValidRoute("match: {host: "+importer.Quote(name)+"}")
}
