package flood

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/test/internal/harness"
)

func TestMain(m *testing.M) { norentest.Main(m) }

// floodPatience is below the 10 s after which a half-sent head ends by itself.
const floodPatience = 8 * time.Second

// A target is a noren process with few descriptors, and the upstream behind it.
type target struct {
	testing.TB
	process     *norentest.Process
	door, admin *url.URL
	tls         *tls.Config // for callers; nil without TLS

	// isBehindBalancer makes dial name its address in a PROXY header instead.
	isBehindBalancer bool
}

// startTarget runs noren with a descriptor limit. $TLS in settings turns TLS on. If
// they open forward_auth, that is the door which the target's methods use.
func startTarget(t testing.TB, descriptors int, settings string, env ...string) *target {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: a flood is slow")
	}
	api := httptest.NewServer(http.HandlerFunc(serveFloodUpstream))
	t.Cleanup(api.Close)
	t.Cleanup(api.CloseClientConnections)
	g := &target{TB: t}
	if before, after, wantsTLS := strings.Cut(settings, "$TLS"); wantsTLS {
		settings = before + g.useTLS() + after
	}
	config := norentest.WriteConfig(t, "upstream: "+api.URL+"\naccess_log: off\nadmin: {listen: \"127.0.0.1:0\"}\n"+settings)

	script := fmt.Sprintf(`ulimit -n %d && exec "$0" serve -c "$1" --listen 127.0.0.1:0`, descriptors)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script, norentest.Binary(t), config)
	cmd.Env = append(os.Environ(), env...)
	g.process = norentest.Start(t, cmd)

	output := g.process.ReadUntil("Listening on")
	find := func(pattern string) *url.URL {
		found, err := url.Parse(regexp.MustCompile(pattern + ` (http[^\s"]+)`).FindStringSubmatch(output)[1])
		g.must(err)
		return found
	}
	g.door, g.admin = find("(?:forward_auth|Listening) on"), find("probes are at")
	return g
}

func serveFloodUpstream(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/never":
		<-r.Context().Done()
	case "/endless":
		writeEndlessly(w)
	case "/socket", "/endless-socket":
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		if r.URL.Path == "/endless-socket" {
			writeEndlessly(conn)
		}
		_, _ = io.Copy(io.Discard, conn)
	default:
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	}
}

var floodPiece = make([]byte, 32<<10)

func writeEndlessly(w io.Writer) {
	for {
		if _, err := w.Write(floodPiece); err != nil {
			return
		}
	}
}

// useTLS makes the target's callers trust a certificate, and returns the setting that serves it.
func (g *target) useTLS() (setting string) {
	certificate := harness.Certificate()
	g.tls = certificate.ClientConfig()
	g.tls.ServerName = "127.0.0.1"
	g.tls.CurvePreferences = []tls.CurveID{tls.X25519}

	path := filepath.Join(g.TempDir(), "both.pem")
	g.must(os.WriteFile(path, certificate, 0o600))
	return fmt.Sprintf("tls: {cert: %q, key: %q}", path, path)
}

func (g *target) must(err error) {
	if err != nil {
		g.Helper()
		g.Fatal(err)
	}
}

// dial connects from an address. The connection closes when ctx ends.
func (g *target) dial(ctx context.Context, from string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: floodPatience}
	if g.isBehindBalancer {
		dialer.LocalAddr = nil
	}
	conn, err := dialer.DialContext(ctx, "tcp", g.door.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if g.isBehindBalancer {
		_, err = fmt.Fprintf(conn, "PROXY TCP4 %s 127.0.0.1 4000 80\r\n", from)
	}
	return conn, err
}

// open dials, and sends text in the target's protocol.
func (g *target) open(ctx context.Context, from, text string) (net.Conn, error) {
	conn, err := g.dial(ctx, from)
	if err != nil {
		return nil, err
	}
	if g.tls != nil {
		conn = tls.Client(conn, g.tls)
	}
	_ = conn.SetDeadline(time.Now().Add(floodPatience))
	if text != "" {
		_, err = io.WriteString(conn, text)
	}
	return conn, err
}

// clientFrom returns a client that speaks HTTP/2 if the target has TLS. Its
// connections close when ctx ends.
func (g *target) clientFrom(ctx context.Context, address string) *http.Client {
	dial := func(context.Context, string, string) (net.Conn, error) { return g.dial(ctx, address) }
	transport := &http.Transport{DialContext: dial, TLSClientConfig: g.tls.Clone(), ForceAttemptHTTP2: true}
	return &http.Client{Transport: transport}
}

// statusOn sends text and returns the status of the response, or 0 if none comes.
func statusOn(conn net.Conn, text string) int {
	_ = conn.SetDeadline(time.Now().Add(floodPatience))
	_, _ = io.WriteString(conn, text)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// askAdmin uses a new connection each time.
func (g *target) askAdmin(path string) string {
	g.Helper()
	r, _ := http.NewRequestWithContext(g.Context(), http.MethodGet, g.admin.String()+path, nil)
	r.Close = true
	response, err := (&http.Client{Timeout: floodPatience}).Do(r)
	g.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	g.must(err)
	if response.StatusCode != http.StatusOK {
		g.Fatalf("%s: got %d", path, response.StatusCode)
	}
	return string(body)
}

// metric returns the sum of the named metrics.
func (g *target) metric(names ...string) (sum float64) {
	g.Helper()
	text := g.askAdmin("/metrics")
	for _, name := range names {
		sum += harness.Metric(g, text, name)
	}
	return sum
}

func (g *target) eventually(what string, happened func() bool) {
	g.Helper()
	ticks, deadline := time.Tick(20*time.Millisecond), time.Now().Add(30*time.Second)
	for !happened() {
		if (<-ticks).After(deadline) {
			g.Fatalf("gave up waiting for %s", what)
		}
	}
}
