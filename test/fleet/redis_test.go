package fleet

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestOneGatewayAndThreeAdmitTheSame(t *testing.T) {
	forEachProgram(t, func(t *testing.T, program redistest.Program) {
		url := "redis://" + program.Start(t).Addr
		launchFleet(t, 1, url).admitsExactlyFifty("one")
		launchFleet(t, 3, url).admitsExactlyFifty("three")
	})
}

func TestAShardedRedisBehindOneAddressCountsExactly(t *testing.T) {
	for _, shards := range []int{1, 3} { // as behind a proxy, and as a cluster's endpoint
		f := launchFleet(t, 2, "redis://"+redistest.Redis.StartCluster(t, shards).Addrs[0])
		f.admitsExactlyFifty("sharded")
		f.expectStatuses(f.crowd(10, 3, "/paid?customer=a"), map[int]int{200: paidQuota, 429: 30 - paidQuota})
		f.neverSawAnOutage()
	}
}

func TestASlotIsSharedAndADeadGatewayLosesIt(t *testing.T) {
	t.Parallel()
	f := launchFleet(t, 3, "redis://"+redistest.Start(t).Addr)
	var holder sync.WaitGroup
	holder.Go(func() { f.status(0, "/hold?forever") })
	redistest.Eventually(t, "the request", func() bool { return f.held.Load() == 1 })
	f.nodes[1].Expect("429", "/hold")
	f.nodes[0].Signal(os.Kill)
	holder.Wait()
	redistest.Eventually(t, "the lease to end", func() bool { return f.status(2, "/hold") == http.StatusOK })
	for i := range 10 {
		f.nodes[1+i%2].Expect("200", "/hold")
	}
}

func TestAGatewayStartsWithoutRedisAndWarnsOfItsSettings(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nstore: {redis: 'redis://"+server.Addr+`', wait: 10ms}
limits:
  - {name: quota, quota: 1/day, match: {path: /quota}}
  - {name: local, rate: 1/h, match: {path: /local}}
  - {name: allow, rate: 1/h, match: {path: /allow}, on_store_error: allow}
  - {name: refuse, rate: 1/h, match: {path: /refuse}, on_store_error: refuse}`)
	p := norentest.Launch(t, "serve", "-c", config)
	p.Expect("200 429", "/local")
	p.Expect("200 200", "/allow")
	p.Expect("503", "/refuse")
	p.Expect("503", "/quota")
	server.Restart()
	p.ReadUntil("set appendonly yes")
	if files, _ := os.ReadDir(filepath.Dir(config)); len(files) != 1 || !strings.Contains(p.Startup, "connection refused") {
		t.Errorf("files %v, after:\n%s", files, p.Startup)
	}
}

func documentedACL(t *testing.T) string {
	manual, _ := os.ReadFile(filepath.Join(norentest.Checkout(t), "docs", "redis.md"))
	return string(regexp.MustCompile(`(?m)^user noren .*$`).Find(manual))
}

// startWithTLS returns a server, and the settings that reach it as the manual's user.
func startWithTLS(t *testing.T, settings ...string) (*redistest.Server, string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	private, _ := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	cert := norentest.WriteConfig(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	key := norentest.WriteConfig(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))

	port := redistest.FreePort()
	server := redistest.Start(t, append(settings, "tls-port "+port, "tls-auth-clients no", "tls-cert-file "+cert, "tls-key-file "+key, documentedACL(t))...)
	return server, fmt.Sprintf("{url: 'rediss://127.0.0.1:%s/2', username: noren, password: PASSWORD, tls: {ca: %q}}", port, cert)
}

func TestRedisClosesIdleConnectionsOverTLS(t *testing.T) {
	t.Parallel()
	server, settings := startWithTLS(t, "timeout 1")
	f := launchFleet(t, 1, settings)
	connections := func() int { return strings.Count(server.Do("CLIENT", "LIST"), "user=noren") }
	for round := range 2 {
		f.expectStatuses(f.crowd(paidQuota, 1, fmt.Sprint("/paid?customer=", round)), map[int]int{200: paidQuota})
		busy := connections()
		redistest.Eventually(t, "Redis to close a connection", func() bool { return connections() < busy })
	}
	f.expectStatuses(f.crowd(paidQuota, 1, "/paid?customer=last"), map[int]int{200: paidQuota})
	f.neverSawAnOutage()
}

func TestRedisIsReachedWithTLSAndTheDocumentedACL(t *testing.T) {
	t.Parallel()
	server, settings := startWithTLS(t, "user nobody on >SECRET +@connection")
	f := launchFleet(t, 1, settings)
	f.admitsExactlyFifty("secure")
	f.node(0).Expect("200 200", "/hold")
	f.neverSawAnOutage()
	if denied := server.Do("ACL", "LOG"); denied != "[]" {
		t.Errorf("denied: %s", denied)
	}

	for login, want := range map[string]string{"username: noren, password: SECRET": "WRONGPASS", "username: nobody, password: SECRET": `prefix "noren:"`} {
		config := norentest.WriteConfig(t, fmt.Sprintf(fleetConfig, "http://127.0.0.1:9001", strings.Replace(settings, "username: noren, password: PASSWORD", login, 1)))
		said, err := norentest.Run(t, "serve", "-c", config, "--listen", "127.0.0.1:0")
		if err == nil || !strings.Contains(said, want) || strings.Contains(said, "SECRET") || strings.Contains(said, "Listening") || strings.Contains(said, "is unavailable") {
			t.Errorf("with %s, got %v after:\n%s", login, err, said)
		}
	}
}
