package nginx

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// A listener is an address, with the servers that listen on it. noren has one.
type listener struct {
	*directive           // the first listen that names it
	address       string // see listenAddress
	servers       []*block
	defaultServer *block
	hasTLS        bool
	proxyProtocol bool
}

// listens returns a server's listen directives, or nginx's default of port 80.
func (b *block) listens() []*directive {
	if listens := b.settings["listen"]; listens != nil {
		return listens
	}
	return []*directive{{file: b.file, line: b.line, name: "listen", args: []string{"80"}}}
}

// listenAddress returns "HOST:PORT", or ":PORT" for every interface of either IP family.
func listenAddress(address string) string {
	if isNumber(address) {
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

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func withDefaultPort(address string) string {
	hasPort := strings.Contains(address, ":") && !strings.HasSuffix(address, "]")
	if hasPort {
		return address
	}
	return address + ":80"
}

// listeners returns the addresses that servers listen on, in the order of their first mention.
func (t *translator) listeners() (all []*listener) {
	byAddress := map[string]*listener{}
	for _, server := range t.servers {
		for _, listen := range server.listens() {
			address := listenAddress(listen.arg(0))
			if byAddress[address] == nil {
				byAddress[address] = &listener{directive: listen, address: address, defaultServer: server}
				all = append(all, byAddress[address])
			}
			byAddress[address].add(server, listen)
		}
	}
	return all
}

func (l *listener) add(server *block, listen *directive) {
	if len(l.servers) == 0 || l.servers[len(l.servers)-1] != server {
		l.servers = append(l.servers, server)
	}
	if listen.hasArg("default_server") || listen.hasArg("default") {
		l.defaultServer = server
	}
	if listen.hasArg("ssl") || server.isOn("ssl") {
		l.hasTLS = true
	}
	if listen.hasArg("proxy_protocol") {
		l.proxyProtocol = true
	}
}

func (l *listener) forwards() bool { return slices.ContainsFunc(l.servers, (*block).forwards) }

// rank is highest for the listener that is most likely the site: it forwards requests
// under limits, has the most of them, or else has TLS.
func (l *listener) rank() []int {
	limits := len(l.defaultServer.parent.ownLimits())
	for _, server := range l.servers {
		if !server.returnsEarly() {
			limits += len(limitsIn(server.directive))
		}
	}
	forwards := oneIf(l.forwards())
	return []int{min(forwards, limits), limits, forwards, oneIf(l.hasTLS)}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// chooseListener picks the listener to import, and reports the limits that are lost with the others.
func (t *translator) chooseListener() (*listener, error) {
	var chosen *listener
	var bestRank []int
	var addresses []string
	all := t.listeners()
	for _, l := range all {
		addresses = append(addresses, l.address)
		isWanted := t.Listen == "" || strings.HasSuffix(l.address, listenAddress(t.Listen))
		if rank := l.rank(); isWanted && slices.Compare(rank, bestRank) > 0 {
			chosen = l
			bestRank = rank
		}
	}
	if chosen == nil {
		return nil, fmt.Errorf("--listen %s: no server listens there; use one of %s", t.Listen, importer.Excerpt(strings.Join(addresses, ", ")))
	}

	isImported := map[*block]bool{}
	for _, server := range chosen.servers {
		isImported[server] = true
	}
	for _, l := range all {
		if l != chosen {
			t.reportOtherListener(l, chosen.address, isImported)
		}
	}
	return chosen, nil
}

func (t *translator) reportOtherListener(l *listener, chosenAddress string, isImported map[*block]bool) {
	only := "only the servers on " + chosenAddress + " are imported; "
	for _, server := range l.servers {
		switch {
		case isImported[server]:
		case server.returnsEarly():
			t.settleIdle(limitsIn(server.directive))
		default:
			t.lose(only+"import this one with --listen "+l.address, limitsIn(server.directive)...)
		}
	}
	if !t.LimitsOnly && l.forwards() {
		t.noteInFull(importer.Serving, l.directive, only+"for another address, run a second noren and import it with --listen")
	} else {
		t.noteInFull(importer.Remark, l.directive, only+"leave the others to nginx")
	}
}

// addListener gives the config nginx's address, but only if noren would speak the same
// protocol there. Without an address, noren listens on loopback.
func (t *translator) addListener(l *listener) {
	_, err := config.ParseListen(l.address)
	if err != nil || strings.HasPrefix(l.address, "unix:") {
		t.noteInFull(importer.Serving, l.directive, "noren listens on a TCP port only")
		return
	}
	if l.hasTLS && !t.addCertificate(l) {
		return
	}
	if l.servers[0].own("listen") != nil {
		t.listen = l.address
	}
}

// addCertificate gives the config the certificate of the first server that forwards
// requests, and reports whether it could.
func (t *translator) addCertificate(l *listener) bool {
	site := l.defaultServer
	if i := slices.IndexFunc(l.servers, (*block).forwards); i >= 0 {
		site = l.servers[i]
	}
	cert := cmp.Or(site.setting("ssl_certificate"), l.defaultServer.setting("ssl_certificate"))
	key := cmp.Or(site.setting("ssl_certificate_key"), l.defaultServer.setting("ssl_certificate_key"))
	for _, server := range l.servers {
		if other := server.setting("ssl_certificate"); other != nil && other.arg(0) != cert.arg(0) {
			t.note(importer.Serving, other, "noren has one certificate, so it must hold this server's names too")
		}
	}

	setting := "{cert: FILE, key: FILE}"
	if cert != nil && key != nil {
		certPath, _ := filepath.Abs(t.resolvePath(cert.arg(0)))
		keyPath, _ := filepath.Abs(t.resolvePath(key.arg(0)))
		setting = importer.Mapping("cert: "+importer.Quote(certPath), "key: "+importer.Quote(keyPath))
		areFiles := disk{}.checkRegular(certPath) == nil && disk{}.checkRegular(keyPath) == nil
		if areFiles && isValid("tls: "+setting) {
			t.tls = setting
			return true
		}
	}
	advice := fmt.Sprintf("add listen: %q and tls: %s", l.address, setting)
	t.noteInFull(importer.Serving, l.directive, "the certificate and its key cannot be read here, so noren stays on loopback; "+advice)
	return false
}
