package nginx

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/server"
)

// A lab has what nginx and noren share when they are compared.
type lab struct {
	program     string
	backend     *httptest.Server
	socket      string // the backend's too
	certificate string // nginx's directives for one
	clientTLS   *tls.Config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLab(t *testing.T) *lab {
	program, err := exec.LookPath("nginx")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			t.Fatal("this test needs nginx; scripts/test-tools installs it")
		}
	}
	l := &lab{program: program, socket: filepath.Join(t.TempDir(), "api.sock")}
	l.backend = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/slow") {
			time.Sleep(2 * beat)
		}
		w.Header().Set("Got-Path", r.URL.Path)
	}))
	t.Cleanup(l.backend.Close)
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", l.socket)
	must(t, err)
	onSocket := &httptest.Server{Listener: socket, Config: &http.Server{Handler: l.backend.Config.Handler}}
	onSocket.Start()
	t.Cleanup(onSocket.Close)
	l.certificate, l.clientTLS = writeCertificate(t)
	return l
}

// writeCertificate returns nginx's directives for a certificate of 127.0.0.1, and a client's trust in it.
func writeCertificate(t *testing.T) (directives string, client *tls.Config) {
	sample := httptest.NewTLSServer(nil)
	defer sample.Close()
	key, err := x509.MarshalPKCS8PrivateKey(sample.TLS.Certificates[0].PrivateKey)
	must(t, err)
	pair := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sample.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	path := filepath.Join(t.TempDir(), "site.pem")
	must(t, os.WriteFile(path, pair, 0o600))
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AddCert(sample.Certificate())
	return fmt.Sprintf("ssl_certificate %s; ssl_certificate_key %[1]s;", path), client
}

func (l *lab) writeConfig(t *testing.T, httpBlock, front string) (path string) {
	folder := t.TempDir()
	text := "daemon off; master_process off; pid nginx.pid; error_log stderr emerg; events {}\nhttp { access_log off; limit_req_status 429;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		text += kind + "_temp_path temp;\n"
	}
	text += strings.NewReplacer("LISTEN", "listen "+front+";", "FRONT", front, "PASS", "proxy_pass "+l.backend.URL,
		"BACKEND", l.backend.Listener.Addr().String(), "SOCKET", l.socket, "CERTIFICATE", l.certificate,
		"FOLDER/", filepath.Dir(l.socket)+"/"+filepath.Base(folder)).Replace(httpBlock) + "\n}"
	path = filepath.Join(folder, "nginx.conf")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A target is one of the servers that are compared.
type target struct {
	name        string
	origin      string
	forwardAuth bool
}

// compare runs nginx and its import side by side, and returns the answers that are not as wanted.
func (l *lab) compare(t *testing.T, s shape, withForwardAuth bool) (differences []string) {
	listener, err := server.Listen("127.0.0.1:0")
	must(t, err)
	front := listener.Addr().String()
	path := l.writeConfig(t, s.http, front)
	folder := filepath.Dir(path)

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	gateway := importedServer(t, path, Options{})
	running.Go(func() { _ = gateway.Run(ctx) })
	scheme, _, _ := strings.Cut(gateway.URL(), ":")
	targets := []target{{name: "nginx", origin: scheme + "://" + front}, {name: "noren", origin: gateway.URL()}}
	if withForwardAuth {
		decider := importedServer(t, path, Options{LimitsOnly: true})
		running.Go(func() { _ = decider.Run(ctx) })
		targets = append(targets, target{name: "forward auth", origin: decider.ForwardAuthURL(), forwardAuth: true})
	}
	listener.Close()
	nginx := exec.CommandContext(ctx, l.program, "-p", folder, "-c", path)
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
	return l.sendAll(ctx, s, targets)
}

func importedServer(t *testing.T, path string, options Options) *server.Server {
	result, err := Import([]string{path}, options)
	must(t, err)
	if result.Failed() {
		t.Fatalf("the import has failed:\n%s", result)
	}
	c, err := config.Parse("noren.yaml", []byte(result.String()))
	must(t, err)
	if options.LimitsOnly {
		c.ForwardAuth.Listen = "127.0.0.1:0"
	} else {
		c.Listen = "127.0.0.1:0"
	}
	s, err := server.New(server.Options{Load: func() (*config.Config, error) { return c, nil }, Stdout: io.Discard, Stderr: io.Discard})
	must(t, err)
	return s
}

// servedPart matches what forward auth leaves to nginx: the upstream's path, and a 404.
var servedPart = regexp.MustCompile(`/\S*|^404$`)

func (l *lab) sendAll(ctx context.Context, s shape, targets []target) (differences []string) {
	var open sync.WaitGroup
	var mutex sync.Mutex
	for _, v := range s.volleys {
		if v.after == meanwhile {
			time.Sleep(beat / 2)
		} else {
			open.Wait()
			time.Sleep(v.after)
		}
		for _, to := range targets {
			open.Go(func() {
				want := v.want
				if to.forwardAuth {
					answers := strings.Fields(cmp.Or(servedPart.ReplaceAllString(want, ""), "200"))
					slices.Sort(answers)
					want = strings.Join(answers, " ")
				}
				if got := l.send(ctx, v, to, s.isTimed()); got != want {
					mutex.Lock()
					defer mutex.Unlock()
					differences = append(differences, fmt.Sprintf("%s %s: %s answers %s, want %s", v.path, v.header, to.name, got, want))
				}
			})
		}
	}
	open.Wait()
	return differences
}

// send returns the answers, sorted.
func (l *lab) send(ctx context.Context, v volley, to target, timed bool) string {
	answers := make([]string, len(strings.Fields(v.want)))
	var all sync.WaitGroup
	for i := range answers {
		all.Go(func() {
			var err error
			if answers[i], err = l.ask(ctx, v, to, timed); err != nil {
				answers[i] = err.Error()
			}
		})
	}
	all.Wait()
	slices.Sort(answers)
	return strings.Join(answers, " ")
}

func (l *lab) ask(ctx context.Context, v volley, to target, timed bool) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, to.origin+v.path, nil)
	if err != nil {
		return "", err
	}
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: l.clientTLS}
	if name, value, ok := strings.Cut(v.header, ":"); ok {
		request.Header.Set(name, value)
	} else if strings.HasPrefix(v.header, "PROXY ") {
		transport.DialContext = dialWith(v.header + "\r\n")
	} else if v.header != "" {
		request.Method = v.header
	}
	request.Host = cmp.Or(request.Header.Get("Host"), "localhost")
	if to.forwardAuth {
		turnIntoQuestion(request)
	}

	sent := time.Now()
	response, err := (&http.Client{Transport: transport, Timeout: 20 * beat}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	late := ""
	if beats := (time.Since(sent) + beat/3) / beat; timed && beats > 0 { // a busy machine errs late
		late = fmt.Sprintf("+%d", beats)
	}
	var body []byte
	if strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		body, err = io.ReadAll(response.Body)
	}
	return fmt.Sprint(response.StatusCode, late, response.Header.Get("Got-Path"), string(body)), err
}

func turnIntoQuestion(request *http.Request) {
	request.Header.Set("X-Forwarded-For", "127.0.0.1")
	request.Header.Set("X-Forwarded-Method", request.Method)
	request.Header.Set("X-Forwarded-Host", request.Host)
	request.Header.Set("X-Forwarded-Uri", request.URL.RequestURI())
	request.Method = http.MethodGet
	request.URL.Path = "/"
	request.URL.RawQuery = ""
}

// dialWith starts each connection with a text.
func dialWith(text string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			_, err = io.WriteString(conn, text)
		}
		return conn, err
	}
}
