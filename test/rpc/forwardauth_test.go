package rpc

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/noren/noren/internal/redistest"
)

// A proxy is a program, and what the manual says to change in its shipped examples for gRPC.
type proxy struct {
	examples, args, edits []string
	optional              bool
}

var proxies = map[string]proxy{
	"nginx": {
		examples: []string{"nginx-auth-request.conf"},
		args:     []string{"-p", ".", "-e", "stderr", "-c", "nginx.conf"},
		edits:    []string{"listen 127.0.0.1:8080", "listen 127.0.0.1:8080 http2", "proxy_pass http://127.0.0.1:9001", "grpc_pass 127.0.0.1:9001"},
	},
	"caddy": {
		examples: []string{"Caddyfile"},
		args:     []string{"run", "--config", "Caddyfile"},
		edits:    []string{"admin off", "admin off\n\tservers {\n\t\tprotocols h1 h2c\n\t}", "reverse_proxy ", "reverse_proxy h2c://"},
		optional: true,
	},
	"traefik": {
		examples: []string{"traefik.yml", "traefik-dynamic.yml"},
		args:     []string{"--configFile", "traefik.yml"},
		edits:    []string{"url: http://", "url: h2c://"},
		optional: true,
	},
}

const nginxAroundTheExample = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	include nginx-auth-request.conf;
}`

func (r *rig) startProxy(program string) {
	if testing.Short() {
		r.Skip("-short: it needs " + program)
	}
	p := proxies[program]
	if _, err := exec.LookPath(program); errors.Is(err, exec.ErrNotFound) && p.optional {
		r.Skip(program + " is not installed") // "make test" announces it
	}
	port := redistest.FreePort()
	addresses := strings.NewReplacer(":8080", ":"+port,
		"127.0.0.1:8082", strings.TrimPrefix(r.gateway.ForwardAuthURL(), "http://"),
		"127.0.0.1:9001", strings.TrimPrefix(r.startUpstream(), "http://"))
	dir := r.TempDir()
	for _, name := range p.examples {
		edited := strings.NewReplacer(p.edits...).Replace(readFile(r.T, "examples/"+name))
		must(r.T, os.WriteFile(filepath.Join(dir, name), []byte(addresses.Replace(edited)), 0o600))
	}
	must(r.T, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(nginxAroundTheExample), 0o600))

	cmd := exec.CommandContext(r.Context(), program, p.args...)
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir}
	must(r.T, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	r.url = "http://127.0.0.1:" + port
}

func TestARefusalThroughARealProxy(t *testing.T) {
	t.Parallel()
	for program := range proxies {
		t.Run(program, func(t *testing.T) {
			r := newRig(t, plainGateway, connectGRPC)
			r.run("forward_auth: {listen: \"127.0.0.1:0\"}\nlimits: [{name: api, rate: 1/s}]")
			r.startProxy(program)
			r.client = connectGRPC.dial(t, r.url)
			r.eventually("the first call to pass", func() bool { return r.call(unary, "a") == success("A") })

			refusal := result{Code: codes.ResourceExhausted, Message: "The limit is used up. Try again in 1 s.", Delay: time.Second}
			overHTTP2 := grpcWeb
			overHTTP2.http1 = false // nginx speaks one version on a port without TLS
			for _, k := range kinds {
				equal(t, "to grpc-go", grpcGo.dial(t, r.url)(t.Context(), k, "a"), refusal)
			}
			equal(t, "to Connect", connectJSON.dial(t, r.url)(t.Context(), unary, "a"), refusal)
			equal(t, "to a stream of Connect", connectJSON.dial(t, r.url)(t.Context(), bidiStream, "a").Code, codes.Unavailable)

			toWeb := overHTTP2.dial(t, r.url)(t.Context(), unary, "a")
			toGRPC := r.call(unary, "a")
			if program == "nginx" {
				equal(t, "to gRPC-Web", toWeb, refusal)
				equal(t, "to connect-go in gRPC", toGRPC.Code, codes.Unknown)
			} else {
				equal(t, "to gRPC-Web", toWeb.Code, codes.Unavailable)
				equal(t, "to connect-go in gRPC", toGRPC.Code, codes.Unavailable)
			}
			equal(t, "calls that reached the service", r.service.calls.Load(), 1)
		})
	}
}
