package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

func TestServeLimitsWithoutAConfig(t *testing.T) {
	t.Parallel()
	args := []string{"serve", "--upstream", norentest.Upstream(t, func(*http.Request) {}), "--rate", "2/1h"}
	p := norentest.Launch(t, args...)
	p.Expect("200 200 429", "/")
	p.ReadUntil(`"limit":"REJECTED","by":"per-ip"`)

	p = norentest.Launch(t, append(args, "--dry-run")...)
	p.Expect("200 200 200", "/")
	p.ReadUntil(`"limit":"REJECTED_DRY_RUN"`)
}

func TestAnUpstreamsStrayBytesStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	dropped := make(chan struct{})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nSet-Cookie: planted")
		_, _ = io.Copy(io.Discard, conn)
		close(dropped)
	}))
	defer api.Close()
	p := norentest.Launch(t, "serve", "-c", norentest.WriteConfig(t, "upstream: "+api.URL+"\nfast_lane: false\nlimits: []"))
	p.Expect("200", "/")
	<-dropped
	p.Signal(os.Interrupt)
	_ = p.Wait()
	if rest := p.Unread(); strings.Contains(rest, "planted") {
		t.Errorf("it printed:\n%s", rest)
	}
}

func TestSIGHUPReloadsAndSIGTERMDrains(t *testing.T) {
	t.Parallel()
	arrived, release, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	url := norentest.Upstream(t, func(*http.Request) { close(arrived); <-release })
	p := norentest.Launch(t, "serve", "-c", norentest.WriteConfig(t, "upstream: "+url+"\nlimits: [{name: api, rate: 1/h}]"))
	go func() { p.Expect("200", "/"); close(answered) }()
	<-arrived

	p.Signal(syscall.SIGHUP)
	p.ReadUntil("Reloaded")
	p.Expect("429", "/")

	p.Signal(syscall.SIGTERM)
	p.ReadUntil("Stopping")
	close(release)
	<-answered
	if err := p.Wait(); err != nil {
		t.Errorf("the exit: %v", err)
	}
	if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(p.URL, "http://")); err == nil {
		t.Error("the port is still open", conn.Close())
	}
}

func TestASecondSignalCutsRequestsOffAndStillSavesTheCounts(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{})
	url := norentest.Upstream(t, func(r *http.Request) { close(arrived); <-r.Context().Done() })
	config := norentest.WriteConfig(t, "upstream: "+url+"\nshutdown_timeout: 1h\nupstream_timeout: 1h\nlimits: [{name: api, rate: 1/h}]")
	p := norentest.Launch(t, "serve", "-c", config)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(p.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived

	go func() {
		for tick := time.Tick(100 * time.Millisecond); p.Cmd.Process.Signal(os.Interrupt) == nil; {
			<-tick
		}
	}()
	if err := p.Wait(); err != nil {
		t.Errorf("the exit: %v", err)
	}
	norentest.Launch(t, "serve", "-c", config).Expect("429", "/")
}

func TestAGatewayIsNotItsOwnUpstream(t *testing.T) {
	t.Parallel()
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nlimits: []")
	p := norentest.Launch(t, "serve", "-c", config)
	if err := os.WriteFile(config, []byte("upstream: "+strings.Replace(p.URL, "127.0.0.1", "localhost", 1)+"\nlimits: []"), 0o600); err != nil {
		t.Fatal(err)
	}
	p.ReadUntil("is the gateway itself")
	p.Expect("200", "/")
}

func TestTheGatewayOutlivesTheReaderOfItsLogs(t *testing.T) {
	t.Parallel()
	p := norentest.Launch(t, "serve", "--upstream", norentest.Upstream(t, func(*http.Request) {}), "--rate", "1000/h")
	p.CloseOutput()
	p.Expect(strings.Repeat("200 ", 50), "/")
	p.Signal(syscall.SIGTERM)
	if err := p.Wait(); err != nil {
		t.Errorf("the exit: %v", err)
	}
}
