package nginx

import (
	"strings"
	"sync"
	"testing"
	"time"
)

// A beat is the time between two requests at 2r/s. Delays are compared in beats.
const beat = 500 * time.Millisecond

// A volley is some equal requests sent at once. Each answer reads as its
// status, then +BEATS if quickZone made it late; the upstream's adds the path that it got, and
// one in plain JSON its body.
type volley struct {
	after  time.Duration // from the end of the volley before
	path   string
	header string // or a PROXY line, or a method
	want   string
}

const (
	behindProxy = "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For; real_ip_recursive on;"
	slowZone    = "limit_req_zone $binary_remote_addr zone=z:1m rate=1r/m;"
	quickZone   = "limit_req_zone $binary_remote_addr zone=z:1m rate=2r/s;"
)

// meanwhile, as a volley's after, sends it while the volleys before it are still being answered.
const meanwhile = -1

// A shape is the inside of an http block, with requests and the answers that they must get.
type shape struct {
	http    string
	volleys []volley
}

func (s shape) isTimed() bool { return strings.Contains(s.http, quickZone) }

// shapes are also imported with only their limits, and asked through forward auth.
var shapes = map[string]shape{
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
	"a limit behind try_files": {slowZone + `limit_req_zone $uri zone=u:1m rate=1r/m; server { LISTEN
		location / { try_files $uri @app; }
		location /own/ { limit_req zone=u burst=1 nodelay; try_files $uri @app; }
		location /missing/ { error_page 404 = @app; }
		location /teapot/ { error_page 418 = @app; return 418; }
		location @app { limit_req zone=z; PASS; } }`, []volley{
		{0, "/a", "", "200/a 429"}, {0, "/own/", "", "200/own/ 200/own/ 429"}, {0, "/missing/a", "", "429"}, {0, "/teapot/", "", "429"},
	}},
	"error pages": {slowZone + `server { LISTEN limit_req zone=z; default_type application/json;
		location / { error_page 429 = @too_many; PASS; }
		location /kept/ { limit_req_status 503; error_page 503 @too_many; PASS; }
		location /path/ { error_page 429 =402 /page; PASS; }
		location /dry/ { limit_req_dry_run on; PASS; }
		location = /page { internal; return 200 '["pay"]'; }
		location @too_many { add_header Retry-After 60 always; return 429 '{"error":"slow"}'; } }`, []volley{
		{0, "/", "", `200/ 429{"error":"slow"}`}, {0, "/kept/", "", `503{"error":"slow"}`}, {0, "/path/", "", `402["pay"]`},
		{0, "/dry/", "", "200/dry/ 200/dry/"},
	}},
	"maps": {`map $request_method $write { ~^(POST|PUT)$ $binary_remote_addr; } limit_req_zone $write zone=w:1m rate=1r/m;
		map $uri $page { default all; ~\.css$ ""; /page/free ""; } limit_req_zone $page zone=p:1m rate=1r/m;
		map $http_x_pass $guest { default all; secret ""; } limit_req_zone $guest zone=g:1m rate=1r/m;
		map $http_x_key $who { "" $remote_addr; default $http_x_key; } limit_req_zone $who zone=k:1m rate=1r/m;
		server { LISTEN location /write { limit_req zone=w; PASS; } location /page/ { limit_req zone=p; PASS; }
			location /guest { limit_req zone=g; PASS; } location /who { limit_req zone=k; PASS; } }`, []volley{
		{0, "/write", "PUT", "200/write 429"}, {0, "/write", "", "200/write"},
		{0, "/page/a", "", "200/page/a 429"}, {0, "/page/a.css", "", "200/page/a.css"}, {0, "/page/free", "", "200/page/free"},
		{0, "/guest", "X-Pass:guess", "200/guest 429"}, {0, "/guest", "X-Pass:secret", "200/guest"},
		{0, "/who", "", "200/who 429"}, {0, "/who", "X-Key:a", "200/who 429"},
	}},
}

// gatewayShapes need more of noren than forward auth gives.
var gatewayShapes = map[string]shape{
	"a redirect server before the site": {`limit_conn_zone $binary_remote_addr zone=c:1m;
		limit_req_zone $binary_remote_addr zone=login:1m rate=5r/m; limit_conn c 2; limit_conn_status 409;
		server { listen unix:FOLDER/plain.sock; location /.well-known/ { root /srv; } location / { return 301 https://$host$request_uri; } }
		server { listen FRONT ssl; CERTIFICATE location /login { limit_req zone=login; PASS; } location /slow { PASS; } }`, []volley{
		{0, "/login", "", "200/login 429"}, {0, "/slow", "", "200/slow 200/slow 409"}, {beat / 5, "/", "", "404"},
	}},
	"connections": {`limit_conn_zone $binary_remote_addr zone=c:1m; limit_conn_status 409;
		server { LISTEN location / { limit_conn c 2; PASS; } }`, []volley{
		{0, "/slow", "", "200/slow 200/slow 409"}, {beat / 5, "/", "", "200/"},
	}},
	"one zone, two numbers of connections": {`limit_conn_zone $binary_remote_addr zone=c:1m; limit_conn_status 409;
		server { LISTEN location / { limit_conn c 4; PASS; } location /few/ { limit_conn c 2; PASS; } }`, []volley{
		{0, "/few/slow", "", "200/few/slow 200/few/slow 409"},
		{beat / 5, "/slow", "", "200/slow 200/slow 200/slow"},
		{meanwhile, "/few/", "", "409"}, {meanwhile, "/slow", "", "200/slow 409"},
	}},
	"an allow list": {behindProxy + `geo $out { default 1; 10.0.0.0/8 0; 10.1.0.0/16 1; }
		map $out $key { 0 ""; 1 $binary_remote_addr; } limit_req_zone $key zone=z:1m rate=1r/m;
		server { LISTEN location / { limit_req zone=z; PASS; } }`, []volley{
		{0, "/", "X-Forwarded-For:10.2.0.1", "200/ 200/"}, {0, "/", "X-Forwarded-For:10.1.0.1", "200/ 429"},
		{0, "/", "X-Forwarded-For:192.0.2.1", "200/ 429"}, {0, "/", "X-Forwarded-For:10.2.0.1, 192.0.2.1, 127.0.0.1", "429"},
	}},
	"the PROXY protocol": {slowZone + `set_real_ip_from 127.0.0.1; real_ip_header proxy_protocol;
		server { listen FRONT proxy_protocol; location / { limit_req zone=z; PASS; } }`, []volley{
		{0, "/", "PROXY TCP4 192.0.2.1 127.0.0.1 1 2", "200/ 429"}, {0, "/", "PROXY TCP4 192.0.2.2 127.0.0.1 1 2", "200/"},
	}},
	"sockets, replicas and timeouts": {slowZone + `upstream both { server BACKEND; server unix:SOCKET; }
		server { LISTEN location / { limit_req zone=z burst=1 nodelay; proxy_pass http://both; }
			location /socket/ { proxy_pass http://unix:SOCKET:/; }
			location /hasty/ { proxy_read_timeout 500ms; PASS; } }`, []volley{
		{0, "/a", "", "200/a 200/a 429"}, {0, "/socket/a", "", "200/a"}, {0, "/hasty/slow", "", "504"},
	}},
	"a server without a location for the path": {slowZone + `server { LISTEN location / { limit_req zone=z; PASS; } }
		server { LISTEN server_name b.test; location /b/ { PASS; } }`, []volley{
		{0, "/b/", "Host:b.test", "200/b/"}, {0, "/a", "Host:b.test", "404 404"}, {0, "/a", "", "200/a 429"},
	}},
	"a map of user agents": {`map $http_user_agent $bot { Crawler bot; Spider bot; } limit_req_zone $bot zone=b:1m rate=1r/m;
		server { LISTEN location / { limit_req zone=b; PASS; } }`, []volley{
		{0, "/", "", "200/ 200/"}, {0, "/", "User-Agent:Crawler", "200/ 429"}, {0, "/", "User-Agent:spider", "429"},
	}},
	"closed locations": {slowZone + `server { LISTEN location / { limit_req zone=z; PASS; }
		location ~ /\.git { deny all; PASS; } location /inner/ { internal; PASS; } location /gone { return 410; } }`, []volley{
		{0, "/.git/HEAD", "", "403"}, {0, "/inner/", "", "404"}, {0, "/gone", "", "410"}, {0, "/", "", "200/ 429"},
	}},
}

func TestNorenAnswersAsNginxDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: it needs nginx")
	}
	lab := newLab(t)
	var all sync.WaitGroup // not t.Parallel, which would make sleepers wait for a CPU
	try := func(name string, s shape, withForwardAuth bool) {
		t.Run(name, func(t *testing.T) {
			// A stalled machine shifts an answer by a beat, but not on every attempt.
			const attempts = 4
			var differences []string
			for range attempts {
				if differences = lab.compare(t, s, withForwardAuth); differences == nil {
					return
				}
				t.Logf("differences: %q", differences)
			}
			t.Error(strings.Join(differences, "\n"))
		})
	}
	// Those that are timed run by themselves, so that the others do not delay them.
	for _, timed := range []bool{false, true} {
		for name, s := range shapes {
			if s.isTimed() == timed {
				all.Go(func() { try(name, s, true) })
			}
		}
		all.Wait()
	}
	for name, s := range gatewayShapes {
		all.Go(func() { try(name, s, false) })
	}
	all.Wait()
}
