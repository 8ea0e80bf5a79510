package cli

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// limitedByNginx runs an API behind limit_req at 25 a second, and counts its
// refusals, which a proxy's retries would hide from the callers.
func limitedByNginx(t *testing.T) (url string, refusals *atomic.Int64) {
	if testing.Short() {
		t.Skip("-short: it needs nginx")
	}
	refusals = new(atomic.Int64)
	backend := norentest.Upstream(t, func(r *http.Request) {
		if r.URL.Path == "/refused" {
			refusals.Add(1)
		}
	})
	dir, address := t.TempDir(), "127.0.0.1:"+redistest.FreePort()
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	access_log off; limit_req_zone $binary_remote_addr zone=api:1m rate=25r/s; limit_req_status 429;
	server {
		listen %s;
		location / { limit_req zone=api burst=8 nodelay; error_page 429 /refused; proxy_pass %s; }
		location /refused { proxy_pass %[2]s; }
	}
}`, address, backend)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	nginx := exec.CommandContext(t.Context(), "nginx", "-e", "stderr", "-p", dir, "-c", "nginx.conf")
	if err := nginx.Start(); err != nil {
		t.Fatalf(`%v; "make test" installs it`, err)
	}
	t.Cleanup(func() { _ = nginx.Wait() })
	redistest.Eventually(t, "nginx", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address, refusals
}

// sendAtOnce sends so many requests through each proxy, all at the same time.
func sendAtOnce(requests int, proxies ...*norentest.Server) {
	var workers sync.WaitGroup
	for _, proxy := range proxies {
		for range requests {
			workers.Go(func() { proxy.Expect("200", "/") })
		}
	}
	workers.Wait()
}

func TestAGivenRateDrawsNo429FromNginx(t *testing.T) {
	t.Parallel()
	api, refusals := limitedByNginx(t)
	proxy := norentest.Launch(t, "pace", api, "--rate", "25/s")
	sendAtOnce(30, proxy)
	proxy.ReadUntil("keeping to the given rate")
	if refusals.Load() != 0 {
		t.Errorf("nginx refused %d", refusals.Load())
	}
}

func TestThreeProxiesSharingARateDrawNo429FromNginxEvenWithoutRedis(t *testing.T) {
	t.Parallel()
	api, refusals := limitedByNginx(t)
	redis := redistest.Start(t)
	var proxies []*norentest.Server
	for range 3 {
		proxies = append(proxies, norentest.Launch(t, "pace", api, "--rate", "25/s", "--redis", "redis://"+redis.Addr))
	}
	norentest.Launch(t, "pace", norentest.Upstream(t, func(*http.Request) {}), "--rate", "25/s", "--redis", "redis://"+redis.Addr) // takes no share
	allStarted, err := redis.Client.Time(t.Context()).Result()
	if err != nil {
		t.Fatal(err)
	}
	sendAtOnce(25, proxies...)
	if refusals.Load() != 0 {
		t.Errorf("nginx refused %d", refusals.Load())
	}

	// Heartbeats come each second, so by now each proxy knows of the others.
	redistest.Eventually(t, "the heartbeats", func() bool { return redis.Client.Time(t.Context()).Val().Sub(allStarted) > 2*time.Second })
	redis.Kill()
	sendAtOnce(15, proxies...)
	if refusals.Load() != 0 {
		t.Errorf("without Redis, nginx refused %d", refusals.Load())
	}
	proxies[0].ReadUntil("Redis is unavailable, so this proxy keeps to 1/3 of the rate")

	redis.Restart()
	proxies[0].ReadUntil("Redis answers, and the rate is shared")
}

func TestPaceNeverShowsRedissPassword(t *testing.T) {
	t.Parallel()
	api := norentest.Upstream(t, func(*http.Request) {})
	redis := redistest.Start(t, "requirepass right-secret")
	args := func(password string) []string {
		return []string{"pace", api, "--rate", "25/s", "--redis", "redis://:" + password + "@" + redis.Addr}
	}
	refusal, err := norentest.Run(t, append(args("wrong-secret"), "--listen", "127.0.0.1:0")...)
	if err == nil || !strings.Contains(refusal, "--redis: its username or password is wrong") {
		t.Errorf("got %v after:\n%s", err, refusal)
	}
	served := norentest.Launch(t, args("right-secret")...).Startup
	redis.Kill()
	alone := norentest.Launch(t, args("right-secret")...)
	alone.Expect("200", "/")

	output := refusal + served + alone.Startup
	if strings.Contains(output, "-secret") || !strings.Contains(served, "Redis answers") || !strings.Contains(alone.Startup, "Redis is unavailable") {
		t.Errorf("it printed:\n%s", output)
	}
}

func TestWorkersShareOneBudgetThroughPace(t *testing.T) {
	t.Parallel()
	gateway := norentest.Launch(t, "serve", "--upstream", norentest.Upstream(t, func(*http.Request) {}), "--rate", "20/2s")
	proxy := norentest.Launch(t, "pace", gateway.URL)
	proxy.Expect("200", "/")
	var workers sync.WaitGroup
	for range 20 {
		workers.Go(func() { proxy.Expect("200 200", "/") })
	}
	workers.Wait()
	proxy.ReadUntil("the server's headers say that the limit is used up")
	proxy.Expect("200", "/last")
	if log := gateway.ReadUntil("/last"); strings.Contains(log, "REJECTED") {
		t.Errorf("the gateway refused some:\n%s", log)
	}
	proxy.Signal(syscall.SIGTERM)
	if err := proxy.Wait(); err != nil {
		t.Errorf("the exit: %v", err)
	}
}
