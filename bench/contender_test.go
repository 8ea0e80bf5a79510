package bench

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

const (
	reference = "nginx" // every ratio is to this contender
	ours      = "noren"
	slowLane  = "noren-slow" // with fast_lane: false
)

var contenderNames = flag.String("contenders", "haproxy,traefik,noren,noren-slow", "the gateways to run beside nginx")

// A setup fills in the configs in testdata. With no more than its addresses, it is one limit
// of 100 a second for each key.
type setup struct {
	Address, Backend string
	Connections      int        // to leave room for
	Spent            bool       // the limit is one request for as long as the gateway can express
	Roomy            bool       // the limit is a million a second
	Certificate      string     // a file that also has the key; turns on TLS and HTTP/2
	Layered          bool       // three rates, a quota and the access log
	Redis            string     // the address of noren's store
	OtherRoutes      []struct{} // each with a limit of its own
	Example          string     // replaces noren's limits
	Capacity         bool
	NoFastLane       bool
}

func (s setup) render(b *testing.B, names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		var text strings.Builder
		config, err := template.ParseFiles(filepath.Join("testdata", name))
		if err == nil {
			err = config.Execute(&text, s)
		}
		if err != nil {
			b.Fatal(err)
		}
		files[name] = text.String()
	}
	return files
}

// A field is the contenders of a run, and what they share.
type field struct {
	names   []string // the reference first
	noren   string   // the binary
	backend string
}

func newField(b *testing.B) field {
	f := field{names: []string{reference}, noren: norentest.StaticBinary(b), backend: startBackend(b)}
	for name := range strings.SplitSeq(*contenderNames, ",") {
		if _, err := exec.LookPath(name); err != nil && name == "traefik" {
			note("there is no traefik on the PATH, so the gateways are compared without it.")
		} else if !slices.Contains(f.names, name) {
			f.names = append(f.names, name)
		}
	}
	return f
}

// only leaves out the contenders that are neither named nor other builds of noren.
func (f field) only(names ...string) field {
	f.names = slices.DeleteFunc(slices.Clone(f.names), func(name string) bool {
		return !slices.Contains(names, name) && !filepath.IsAbs(name)
	})
	return f
}

// note speaks up where a benchmark's log would show only with -v.
func note(text string) { fmt.Fprintln(os.Stderr, "NOTE:", text) }

func startBackend(b *testing.B) (address string) {
	const body = `{"id":12345,"status":"ok","items":[1,2]}` // 40 bytes
	address = freeAddress()
	block := fmt.Sprintf("access_log off; server { listen %s; default_type application/json; return 200 '%s'; }", address, body)
	nginx(4096, block).start(b, loadCore, func() bool { return status(b, address, "ready") == http.StatusOK })
	return address
}

// startReadingBackend answers only once it has a request's whole body. nginx does that as a proxy.
func startReadingBackend(b *testing.B, behind string) (address string) {
	address = freeAddress()
	block := fmt.Sprintf(`access_log off; client_max_body_size 0; client_body_buffer_size 2m;
upstream behind { server %s; keepalive 16; }
server { listen %s; location / {
	proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Content-Length ""; proxy_pass_request_body off;
	proxy_pass http://behind;
} }`, behind, address)
	nginx(4096, block).start(b, loadCore, func() bool { return status(b, address, "ready") == http.StatusOK })
	return address
}

func startRedis(b *testing.B) (address string) {
	server := redistest.Start(b)
	pid := server.Client.InfoMap(b.Context(), "server").Item("Server", "process_id")
	if output, err := anyCore.command(b, "taskset", "-a", "-p", "-c", string(loadCore), pid).CombinedOutput(); err != nil {
		b.Fatalf("pinning Redis: %v\n%s", err, output)
	}
	return server.Addr
}

// A gateway is a running contender.
type gateway struct {
	process
	name, address string
	counted       time.Duration // CPU time, up to its last round
}

func (f field) start(b *testing.B, name string, s setup) *gateway {
	s.Address, s.Backend, s.NoFastLane = freeAddress(), f.backend, name == slowLane
	s.Connections = max(s.Connections, 1024)
	var p program
	switch name {
	case reference:
		p = nginx(s.Connections, s.render(b, "nginx.conf")["nginx.conf"])
	case "haproxy":
		p = program{[]string{"haproxy", "-db", "-f", "haproxy.cfg"}, s.render(b, "haproxy.cfg")}
	case "traefik":
		p = program{[]string{"traefik", "--configFile=traefik.yaml"}, s.render(b, "traefik.yaml", "traefik-routes.yaml")}
	case ours, slowLane:
		p = program{[]string{f.noren, "serve", "-c", "noren.yaml"}, s.render(b, "noren.yaml")}
	default:
		if !filepath.IsAbs(name) {
			b.Fatalf("-contenders: %q is neither an absolute path nor one of %s", name, flag.Lookup("contenders").DefValue)
		}
		p = program{[]string{name, "serve", "-c", "noren.yaml"}, s.render(b, "noren.yaml")}
	}
	running := p.start(b, gatewayCore, func() bool {
		if s.Certificate != "" {
			return isListening(b, s.Address)
		}
		return status(b, s.Address, "ready") == http.StatusOK
	})
	return &gateway{process: running, name: name, address: s.Address}
}

func (f field) startAll(b *testing.B, s setup) (gateways []*gateway) {
	for _, name := range f.names {
		gateways = append(gateways, f.start(b, name, s))
	}
	return gateways
}

// spent returns g's CPU time since the last call, so that work put off until after a round
// counts in the next.
func (g *gateway) spent(b *testing.B) time.Duration {
	before := g.counted
	g.counted = g.cpu(b)
	return g.counted - before
}
