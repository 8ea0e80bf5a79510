package test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

const customLogFormat = `log_format custom '$msec\t$remote_addr:$remote_port\t$http_x_forwarded_for\t$request\t$status';`

const loggingNginx = `daemon off; master_process off; pid nginx.pid; events {}
http {
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	log_format main '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';
	log_format first '$http_x_forwarded_for - $remote_user [$time_local] "$request" $status $body_bytes_sent';
	log_format json '{"timestamp":"$time_iso8601","remoteAddr":"$remote_addr","xff":"$http_x_forwarded_for","uri":"$uri","status":$status,"agent":"$http_user_agent"}';
	` + customLogFormat + `
	access_log main.log main; access_log first.log first; access_log json.log json; access_log custom.log custom;
	server { listen 127.0.0.1:%s; location / { proxy_pass http://%s; } }
}`

const loggingHAProxy = `global
  log stdout format rfc3164 local0
defaults
  mode http
  log global
  option httplog
  option dontlognull
  timeout connect 30s
  timeout client 30s
  timeout server 30s
frontend web
  bind 127.0.0.1:%s
  http-request set-src req.hdr_ip(x-forwarded-for,1)
  capture request header user-agent len 40
  default_backend api
backend api
  server one %s
`

func TestTheLogsOfRealServersReplayToTheCountThatWasSent(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: it needs nginx and HAProxy")
	}
	for program, server := range map[string]struct {
		config     string
		args, logs []string
	}{
		"nginx":   {loggingNginx, []string{"-p", ".", "-e", "stderr", "-c", "server.conf"}, []string{"main.log", "first.log", "json.log", "custom.log"}},
		"haproxy": {loggingHAProxy, []string{"-db", "-n", "100", "-f", "server.conf"}, []string{"stdout.log"}},
	} {
		t.Run(program, func(t *testing.T) {
			r := newRig(t)
			r.handler = func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Query().Has("wrong") {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}
			const requests = 120
			want := r.sendToBeLogged(r.startLoggingServer(program, server.config, server.args), requests)
			for _, name := range server.logs {
				var log []byte
				r.eventually(name, func() bool {
					log, _ = os.ReadFile(r.path(name))
					return strings.Count(string(log), "\n") >= requests
				})
				report := r.replayServersLog(name, string(log))
				equal(r, name+": requests", report.Requests, requests)
				equal(r, name+": notes", append(report.Notes, limitNotes(report)...), nil)
				equal(r, name+": refusals", [2]int64{report.Limits[0].Rejected, report.Limits[1].Rejected}, want)
			}
		})
	}
}

// startLoggingServer returns the server's URL.
func (r *rig) startLoggingServer(program, configText string, args []string) string {
	r.upstream.Start()
	port := redistest.FreePort()
	r.write("server.conf", fmt.Sprintf(configText, port, r.upstream.Listener.Addr()))
	stdout, err := os.Create(r.path("stdout.log"))
	r.must(err)
	defer stdout.Close()
	cmd := exec.CommandContext(r.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, stdout, &r.stderr
	r.must(cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	r.Cleanup(r.client.CloseIdleConnections)
	r.eventually(program, func() bool {
		conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return "http://127.0.0.1:" + port
}

const limitsOnServersLogs = proxied + `upstream: http://127.0.0.1
limits:
  - {name: goods, rate: 10/1h, match: {path: /商品}}
  - {name: logins, rate: 4/1h, match: {path: /login}, count_if: {status: [401]}}`

// sendToBeLogged returns how many requests each of limitsOnServersLogs would refuse.
func (r *rig) sendToBeLogged(base string, requests int) (refused [2]int64) {
	random := rand.New(rand.NewPCG(7, 7))
	goods, failures := map[string]int{}, map[string]int{}
	for range requests {
		caller := pick(random, "192.0.2.1", "192.0.2.1", "192.0.2.2", "2001:db8::1")
		target := pick(random, "/%E5%95%86%E5%93%81", "/%e5%95%86%e5%93%81?q=1", "/login", "/login?wrong", "/other")
		req, err := http.NewRequestWithContext(r.Context(), http.MethodGet, base+target, nil)
		r.must(err)
		req.Header.Set("X-Forwarded-For", caller+pick(random, "", ", 10.0.0.5"))
		req.Header.Set("User-Agent", `a "quoted" [agent] \`)
		r.do(req)

		switch {
		case target == "/other":
		case !strings.HasPrefix(target, "/login") && goods[caller] == 10:
			refused[0]++
		case !strings.HasPrefix(target, "/login"):
			goods[caller]++
		case failures[caller] == 4:
			refused[1]++
		case target == "/login?wrong":
			failures[caller]++
		}
	}
	equal(r, "both limits refuse some", min(refused[0], refused[1]) > 0, true)
	return refused
}

func (r *rig) replayServersLog(name, log string) *replay.Report {
	c, err := config.Parse("test", []byte(limitsOnServersLogs))
	r.must(err)
	options := replay.Options{Inputs: []logread.Input{{Name: name, Reader: strings.NewReader(log)}}}
	if name == "custom.log" {
		options.Format, err = logread.ParseFormat(customLogFormat)
		r.must(err)
	}
	report, err := replay.Run(r.Context(), c, options)
	r.must(err)
	return report
}
