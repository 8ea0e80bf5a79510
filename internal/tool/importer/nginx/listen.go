package nginx

import (
	"cmp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
)

// listens returns a server's listen directives, or nginx's default of port 80.
func (b *block) listens() []*directive {
	if listens := b.settings["listen"]; listens != nil {
		return listens
	}
	return []*directive{{file: b.file, line: b.line, name: "listen", args: []string{"80"}}}
}

// listenAddress returns "HOST:PORT", or ":PORT" for every interface of either IP family.
func listenAddress(listen *directive) string {
	address := listen.arg(0)
	isPort := address != "" && strings.Trim(address, "0123456789") == ""
	if isPort {
		return ":" + address
	}
	address = withDefaultPort(address)
	for _, wildcard := range []string{"*:", "0.0.0.0:", "[::]:"} {
		if port, ok := strings.CutPrefix(address, wildcard); ok {
			return ":" + port
		}
	}
	return address
}

func withDefaultPort(address string) string {
	hasPort := strings.Contains(address, ":") && !strings.HasSuffix(address, "]")
	if hasPort {
		return address
	}
	return address + ":80"
}

// chooseListener picks the address of the first server with limits, because noren has
// one listener. It returns the servers on that address, and the default among them.
func (t *translator) chooseListener() (servers []*block, defaultServer *block) {
	first := t.servers[0]
	if i := slices.IndexFunc(t.servers, (*block).hasLimits); i >= 0 {
		first = t.servers[i]
	}
	chosen := first.listens()[0]
	address := listenAddress(chosen)

	// The config gets the address only if nginx states it, and noren can use it as it is.
	usable := first.settings["listen"] != nil
	if _, err := config.ParseListen(address); err != nil || strings.HasPrefix(address, "unix:") {
		t.addGap(chosen, "%s: noren listens on a TCP port only", chosen)
		usable = false
	}

	for _, server := range t.servers {
		listensHere := false
		for _, listen := range server.listens() {
			if listenAddress(listen) != address {
				t.addGap(listen, "%s: noren has one listener, here %s; run another noren for this one", listen, address)
				continue
			}
			listensHere = true
			if listen.hasArg("default_server") || listen.hasArg("default") {
				defaultServer = server
			}
			if listen.hasArg("ssl") {
				t.addGap(listen, "%s: add tls: {cert: FILE, key: FILE} with files that noren may read, and listen: %q", listen, address)
				usable = false
			}
			if listen.hasArg("proxy_protocol") {
				t.addGap(listen, "%s: noren does not speak the PROXY protocol", listen)
			}
		}
		if listensHere {
			servers = append(servers, server)
		}
	}
	if usable {
		t.listen = address
	}
	return servers, cmp.Or(defaultServer, servers[0])
}
