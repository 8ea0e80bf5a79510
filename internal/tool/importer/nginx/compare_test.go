package nginx

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/server"
)

// A beat is the time between two requests at 2r/s. Delays are compared in beats.
const beat = 500 * time.Millisecond

// A volley is some equal requests sent at once. Each answer reads as its
// status, then +BEATS if it was late; the upstream's adds the path that it got.
type volley struct {
	after  time.Duration // from the end of the volley before
	path   string
	header string
	want   string
}

const (
	behindProxy = "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For; real_ip_recursive on;"
	slowZone    = "limit_req_zone $binary_remote_addr zone=z:1m rate=1r/m;"
	quickZone   = "limit_req_zone $binary_remote_addr zone=z:1m rate=2r/s;"
)

var shapes = map[string]struct {
	http    string
	volleys []volley
}{
	"no burst, refill": {quickZone + `server { LISTEN location / { limit_req zone=z; PASS; } }`, []volley{
		{0, "/", "", "200/ 429 429"}, {beat * 3 / 2, "/", "", "200/ 429"},
	}},
	"queue": {quickZone + `server { LISTEN location / { limit_req zone=z burst=2; PASS; } }`, []volley{
		{0, "/", "", "200+1/ 200+2/ 200/ 429"},
	}},
	"two stages": {quickZone + `server { LISTEN location / { limit_req zone=z burst=3 delay=1; PASS; } }`, []volley{
		{0, "/", "", "200+1/ 200+2/ 200/ 200/ 429"},
	}},
	"longest delay": {quickZone + `limit_req_zone $host zone=h:1m rate=1r/s;
		server { LISTEN location / { limit_req zone=z burst=5; limit_req zone=h burst=1; PASS; } }`, []volley{
		{0, "/", "", "200+2/ 200/ 429"},
	}},
	"inheritance and dry run": {slowZone + `limit_req_zone $uri zone=u:1m rate=1r/m; limit_req_zone all zone=d:1m rate=1r/m;
		limit_req zone=z burst=1 nodelay;
		server { LISTEN location / { PASS; }
			location /own/ { limit_req zone=u; limit_req_status 418; PASS; }
			location /dry/ { limit_req zone=d burst=1; limit_req_dry_run on; PASS; } }`, []volley{
		{0, "/", "", "200/ 200/ 429"}, {0, "/own/a", "", "200/own/a 418"}, {0, "/own/b", "", "200/own/b"},
		{0, "/dry/", "", "200/dry/ 200/dry/ 200/dry/"},
	}},
	"one zone, two bursts": {slowZone + `server { LISTEN
		location /a/ { limit_req zone=z burst=1 nodelay; PASS; }
		location /b/ { limit_req zone=z burst=3 nodelay; PASS; } }`, []volley{
		{0, "/a/", "", "200/a/ 200/a/ 429"}, {0, "/b/", "", "200/b/ 200/b/ 429"}, {0, "/a/", "", "429"}, {0, "/c", "", "404"},
	}},
	"a refusal charges no zone": {slowZone + `limit_req_zone $arg_id zone=q:1m rate=1r/m;
		server { LISTEN location / { limit_req zone=z burst=1 nodelay; limit_req zone=q; PASS; } }`, []volley{
		{0, "/?id=1", "", "200/ 429 429"}, {0, "/?id=2", "", "200/"}, {0, "/?id=3", "", "429"},
	}},
	"precedence": {slowZone + `server { LISTEN limit_req zone=z;
		location / { PASS; }
		location /api { limit_req_status 410; PASS; }
		location ~* \.PHP$ { limit_req_status 411; PASS; }
		location ~ ^/api/.*\.(php|js)$ { limit_req_status 412; PASS; }
		location ^~ /static/ { limit_req_status 413; PASS; }
		location /static/live/ { limit_req_status 414; PASS; }
		location = /x.php { limit_req_status 415; PASS; }
		location /shop/ { limit_req_status 416; PASS;
			location ~ cart { limit_req_status 417; PASS; }
			location /shop/old/ { limit_req_status 418; PASS; } } }`, []volley{
		{0, "/", "", "200/ 429"}, {0, "/apiary", "", "410"}, {0, "/api/a.php", "", "411"}, {0, "/api/a.js", "", "412"},
		{0, "/static/a.php", "", "413"}, {0, "/static/live/a", "", "414"}, {0, "/static/live/a.php", "", "411"},
		{0, "/x.php", "", "415"}, {0, "/shop/a", "", "416"}, {0, "/shop/cart.php", "", "417"}, {0, "/shop/old/cart", "", "417"},
		{0, "/shop/old/a", "", "418"}, {0, "/shop/old/a.php", "", "411"}, {0, "/cart", "", "429"},
	}},
	"allow list": {behindProxy + `geo $out { default 1; 10.0.0.0/8 0; 10.1.0.0/16 1; }
		map $out $key { 0 ""; 1 $binary_remote_addr; } limit_req_zone $key zone=z:1m rate=1r/m;
		server { LISTEN location / { limit_req zone=z; PASS; } }`, []volley{
		{0, "/", "X-Forwarded-For:10.2.0.1", "200/ 200/"}, {0, "/", "X-Forwarded-For:10.1.0.1", "200/ 429"},
		{0, "/", "X-Forwarded-For:192.0.2.1", "200/ 429"}, {0, "/", "X-Forwarded-For:10.2.0.1, 192.0.2.1, 127.0.0.1", "429"},
	}},
	"clients": {`map $http_x_api_key $client { default $binary_remote_addr; k1 acme; k2 acme; k3 other; }
		limit_req_zone $client zone=z:1m rate=1r/m; server { LISTEN location / { limit_req zone=z; PASS; } }`, []volley{
		{0, "/", "X-API-Key:k1", "200/ 429"}, {0, "/", "X-API-Key:k2", "429"}, {0, "/", "X-API-Key:k3", "200/"},
		{0, "/", "X-API-Key:guess", "200/"}, {0, "/", "", "429"},
	}},
	"servers and rewriting": {`limit_req_zone $server_name zone=z:1m rate=1r/m; limit_req zone=z; upstream api { server BACKEND; }
		server { LISTEN server_name *.example.com; location / { proxy_pass http://api/wild/; } }
		server { LISTEN server_name a.example.com b.example.com; location / { PASS; } location /v1/ { proxy_pass http://api/; } }
		server { listen FRONT default_server; server_name other; location / { PASS; } location = /old { proxy_pass http://api/new; } }`, []volley{
		{0, "/v1/x", "Host:a.example.com", "200/x 429"}, {0, "/", "Host:b.example.com", "429"},
		{0, "/x", "Host:c.example.com", "200/wild/x 429"}, {0, "/old", "", "200/new 429"},
	}},
	"connections": {`limit_conn_zone $binary_remote_addr zone=c:1m; limit_conn_status 409;
		server { LISTEN location / { limit_conn c 2; PASS; } }`, []volley{
		{0, "/slow", "", "200+2/slow 200+2/slow 409"}, {beat / 5, "/", "", "200/"},
	}},
}

func TestNorenAnswersAsNginxDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: it needs nginx")
	}
	program, err := exec.LookPath("nginx")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			t.Fatal("this test needs nginx; scripts/test-tools installs it")
		}
	}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(2 * beat)
		}
		w.Header().Set("Got-Path", r.URL.Path)
	}))
	defer backend.Close()

	var all sync.WaitGroup // not t.Parallel, which would make sleepers wait for a CPU
	for name, shape := range shapes {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				// A stalled machine shifts an answer by a beat, but not on every attempt.
				const attempts = 4
				var differences []string
				for range attempts {
					if differences = compare(t, program, backend, shape.http, shape.volleys); differences == nil {
						return
					}
					t.Logf("differences: %q", differences)
				}
				t.Error(strings.Join(differences, "\n"))
			})
		})
	}
	all.Wait()
}

func compare(t *testing.T, program string, backend *httptest.Server, httpBlock string, volleys []volley) (differences []string) {
	listener, err := server.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	folder, front := t.TempDir(), listener.Addr().String()
	text := "daemon off; master_process off; pid nginx.pid; error_log stderr emerg; events {}\nhttp { access_log off; limit_req_status 429;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		text += kind + "_temp_path temp;\n"
	}
	text += strings.NewReplacer("LISTEN", "listen "+front+";", "FRONT", front,
		"PASS", "proxy_pass "+backend.URL, "BACKEND", backend.Listener.Addr().String()).Replace(httpBlock) + "\n}"
	path := filepath.Join(folder, "nginx.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	gateway := importedGateway(t, path)
	running.Go(func() { _ = gateway.Run(ctx) })
	listener.Close()
	nginx := exec.CommandContext(ctx, program, "-p", folder, "-c", path)
	nginx.Stderr = t.Output()
	running.Go(func() { _ = nginx.Run() })
	// nginx writes its process ID once it holds the port.
	for deadline := time.Now().Add(3 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(folder, "nginx.pid")); err == nil {
			break
		} else if time.Now().After(deadline) {
			return []string{"nginx did not start"}
		}
	}

	for _, v := range volleys {
		time.Sleep(v.after)
		var fromNginx, fromNoren string
		var both sync.WaitGroup
		both.Go(func() { fromNginx = v.send(ctx, "http://"+front) })
		both.Go(func() { fromNoren = v.send(ctx, gateway.URL()) })
		both.Wait()
		if fromNginx != v.want || fromNoren != v.want {
			differences = append(differences, fmt.Sprintf("%s %s: nginx %s, noren %s, want %s", v.path, v.header, fromNginx, fromNoren, v.want))
		}
	}
	return differences
}

func importedGateway(t *testing.T, path string) *server.Server {
	result, err := Import([]string{path}, "")
	if err != nil || result.Gaps != nil {
		t.Fatalf("%v\n%s", err, result)
	}
	c, err := config.Parse("noren.yaml", []byte(result.String()))
	if err != nil {
		t.Fatal(err)
	}
	c.Listen = net.JoinHostPort("127.0.0.1", "0")
	gateway, err := server.New(server.Options{Load: func() (*config.Config, error) { return c, nil }, Stdout: io.Discard, Stderr: io.Discard})
	if err != nil {
		t.Fatal(err)
	}
	return gateway
}

// send returns the answers, sorted.
func (v volley) send(ctx context.Context, origin string) string {
	answers := make([]string, len(strings.Fields(v.want)))
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() {
			var err error
			if answers[i], err = v.ask(ctx, origin); err != nil {
				answers[i] = err.Error()
			}
		})
	}
	all.Wait()
	slices.Sort(answers)
	return strings.Join(answers, " ")
}

func (v volley) ask(ctx context.Context, origin string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+v.path, nil)
	if err != nil {
		return "", err
	}
	if name, value, ok := strings.Cut(v.header, ":"); ok {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), "localhost")
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 6 * beat}
	sent := time.Now()
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	late := ""
	if beats := (time.Since(sent) + beat/3) / beat; beats > 0 { // a busy machine errs late
		late = fmt.Sprintf("+%d", beats)
	}
	return fmt.Sprint(response.StatusCode, late, response.Header.Get("Got-Path")), nil
}
