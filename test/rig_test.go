package test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/server"
	"github.com/noren/noren/test/internal/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait for something that must happen.
const patience = 30 * time.Second

var midnight = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A rig is a gateway in front of an upstream.
type rig struct {
	*testing.T
	dir      string
	upstream *httptest.Server
	handler  http.HandlerFunc
	realTime bool
	stdout   io.Writer

	door           door
	server         *server.Server // nil behind the middleware
	stop           func()
	client         *http.Client
	elapsed        atomic.Int64
	received       atomic.Int64 // requests that reached the upstream
	access, stderr lines
}

// A door is where requests come in.
type door interface {
	URL() string
	Reload()
}

// An echo is what the default upstream saw.
type echo struct {
	Target, Host, Body, Proto string
	Header, Trailer           http.Header
}

func echoHandler(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_ = json.NewEncoder(w).Encode(echo{r.RequestURI, r.Host, string(body), r.Proto, r.Header, r.Trailer})
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), handler: echoHandler}
	r.stdout = &r.access
	r.upstream = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.received.Add(1)
		r.handler(w, req)
	}))
	t.Cleanup(r.upstream.Close)
	r.client = &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 100, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	return r
}

func start(t *testing.T, configText string) *rig { return newRig(t).start(configText) }

func (r *rig) start(configText string) *rig {
	r.Helper()
	if r.upstream.URL == "" {
		r.upstream.Start()
	}
	r.writeConfig(configText)
	return r.run()
}

func (r *rig) run() *rig {
	r.Helper()
	if strings.HasPrefix(r.Name(), "TestThroughTheMiddleware/") {
		return r.runMiddleware()
	}
	options := server.Options{
		Load: func() (*config.Config, error) {
			c, err := config.Load(r.path("noren.yaml"))
			if err == nil && *withoutFastLane {
				c.FastLane = false
			}
			return c, err
		},
		Stdout: r.stdout, Stderr: &r.stderr,
	}
	if !r.realTime {
		options.Now = r.now
	}
	gateway, stop := harness.Serve(r, options)
	r.door = gateway
	r.server = gateway
	r.stop = func() {
		r.client.CloseIdleConnections()
		stop()
	}
	r.Cleanup(r.stop)
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, content string) { r.must(os.WriteFile(r.path(name), []byte(content), 0o600)) }

// completed adds the addresses to a config. One that names $UPSTREAM places it itself.
func (r *rig) completed(text string) string {
	if !strings.Contains(text, "$UPSTREAM") {
		text += "\nupstream: $UPSTREAM"
	}
	return strings.ReplaceAll(text, "$UPSTREAM", r.upstream.URL) + "\nlisten: 127.0.0.1:0\n"
}

func (r *rig) writeConfig(text string) { r.write("noren.yaml", r.completed(text)) }

func (r *rig) reload(configText string) {
	r.writeConfig(configText)
	r.door.Reload()
}

func (r *rig) now() time.Time { return midnight.Add(time.Duration(r.elapsed.Load())) }

func (r *rig) wait(d time.Duration) { r.elapsed.Add(int64(d)) }

// A reply is a response with its body read.
type reply struct {
	Status int
	Header http.Header
	Body   string
}

func (r reply) retryAfter() time.Duration {
	seconds, _ := strconv.Atoi(r.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

func decode[T any](r *rig, text string) (value T) {
	r.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		r.Fatalf("%v in %q", err, text)
	}
	return value
}

// request builds "/path" or "METHOD /path", to be sent exactly as it is spelt.
func (r *rig) request(line string, body io.Reader, headers ...string) *http.Request {
	method, target, found := strings.Cut(line, " ")
	if !found {
		method, target = http.MethodGet, line
	}
	req, _ := http.NewRequestWithContext(r.Context(), method, r.door.URL(), body)
	req.URL.Opaque = target
	if strings.HasPrefix(target, "//") {
		req.URL.Opaque = "//" + req.URL.Host + target
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if name == "Host" {
			req.Host = value
		}
		req.Header.Add(name, value)
	}
	return req
}

func (r *rig) do(req *http.Request) reply {
	response, err := r.client.Do(req)
	if err != nil {
		r.Errorf("%s %s: %v", req.Method, req.URL.Opaque, err)
		return reply{}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.Errorf("%s %s: %v", req.Method, req.URL.Opaque, err)
	}
	return reply{response.StatusCode, response.Header, string(body)}
}

func (r *rig) send(line string, headers ...string) reply {
	return r.do(r.request(line, nil, headers...))
}

func (r *rig) seen(line string, headers ...string) echo {
	r.Helper()
	return decode[echo](r, r.send(line, headers...).Body)
}

// expect sends a request once for each status in want, such as "200 429".
func (r *rig) expect(want, line string, headers ...string) (last reply) {
	r.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		last = r.send(line, headers...)
		got = append(got, strconv.Itoa(last.Status))
	}
	if strings.Join(got, " ") != strings.TrimSpace(want) {
		r.Errorf("%s %q: got %v, want [%s]", line, headers, got, want)
	}
	return last
}

func times(n int, status string) string { return strings.Repeat(status+" ", n) }

// atOnce sends a request n times in parallel, and counts the statuses.
func (r *rig) atOnce(n int, line string, headers ...string) map[int]int {
	statuses := make([]int, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { statuses[i] = r.send(line, headers...).Status })
	}
	callers.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

// expectHeaders takes "Name: value" lines. An empty value means absent.
func (r *rig) expectHeaders(got http.Header, want ...string) {
	r.Helper()
	for _, line := range want {
		name, value, _ := strings.Cut(line, ":")
		equal(r, name, strings.Join(got.Values(name), " | "), strings.TrimSpace(value))
	}
}

func equal[T any](r *rig, what string, got, want T) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// dial opens a bare connection to the gateway and writes text to it.
func (r *rig) dial(text string) (net.Conn, *bufio.Reader) {
	r.Helper()
	conn := connect(r, strings.TrimPrefix(r.door.URL(), "http://"))
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(conn, text)
	r.must(err)
	return conn, bufio.NewReader(conn)
}

func (r *rig) readReply(from *bufio.Reader) reply {
	r.Helper()
	response, err := http.ReadResponse(from, nil)
	r.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.must(err)
	return reply{response.StatusCode, response.Header, string(body)}
}

// eventually waits for something that the gateway does in the background.
func (r *rig) eventually(what string, happened func() bool) {
	r.Helper()
	ticker, deadline := time.NewTicker(2*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !happened() {
		select {
		case <-ticker.C:
		case <-deadline:
			r.Fatalf("gave up waiting for %s\nstderr:\n%s", what, r.stderr.String())
		}
	}
}

// logged waits for n lines of the access log.
func (r *rig) logged(n int) (records []accesslog.Record) {
	r.Helper()
	r.eventually("the access log", func() bool { return strings.Count(r.access.String(), "\n") >= n })
	for line := range strings.Lines(r.access.String()) {
		records = append(records, decode[accesslog.Record](r, line))
	}
	return records
}

// results counts the first n lines of the access log by their limit field.
func (r *rig) results(n int) map[string]int {
	counts := map[string]int{}
	for _, record := range r.logged(n) {
		counts[string(record.Limit)]++
	}
	return counts
}

// says waits until the gateway has reported text n times.
func (r *rig) says(n int, text string) {
	r.Helper()
	r.eventually(strconv.Quote(text), func() bool { return strings.Count(r.stderr.String(), text) >= n })
}

type lines = harness.Log

const (
	twoClients = "clients: {a: {keys: [key-a]}, b: {keys: [key-b]}}\n"
	asA        = "X-API-Key: key-a"
	asB        = "X-API-Key: key-b"
	proxied    = "trusted_proxies: [127.0.0.1, 10.0.0.0/8]\n"
)

func from(addresses string) string { return "X-Forwarded-For: " + addresses }
