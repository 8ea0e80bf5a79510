package norentest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Run runs a noren command to its end, or for a minute, and returns both of its outputs.
func Run(tb testing.TB, args ...string) (string, error) {
	tb.Helper()
	binary := Binary(tb)
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary, args...).CombinedOutput()
	return string(output), err
}

// A Server is a noren process that listens: a gateway, the demo or a pacing proxy.
type Server struct {
	*Process
	URL     string
	Startup string // what it printed until it listened
}

// Launch runs a noren command on a free port, and waits until it listens.
func Launch(tb testing.TB, args ...string) *Server {
	tb.Helper()
	args = slices.Concat(args, []string{"--listen", "127.0.0.1:0"})
	return StartServer(tb, exec.CommandContext(tb.Context(), Binary(tb), args...))
}

var listening = regexp.MustCompile(`Listening on (\S+)`)

// StartServer is like [Start] for a command that runs noren, and waits until it listens.
func StartServer(tb testing.TB, cmd *exec.Cmd) *Server {
	tb.Helper()
	process := Start(tb, cmd)
	startup := process.ReadUntil("Listening on")
	return &Server{Process: process, URL: listening.FindStringSubmatch(startup)[1], Startup: startup}
}

var adminListening = regexp.MustCompile(`probes are at (http://[^\s"]+)`)

// Admin runs a noren command against the server's admin listener.
func (s *Server) Admin(args ...string) (string, error) {
	s.tb.Helper()
	return Run(s.tb, slices.Concat(args, []string{"--admin", s.AdminURL()})...)
}

// AdminURL returns where the server's admin listener is. It must have one.
func (s *Server) AdminURL() string { return adminListening.FindStringSubmatch(s.Startup)[1] }

// Get sends one request. It returns the status, and the number in X-RateLimit-Remaining.
func (s *Server) Get(client *http.Client, path string) (status int, remaining int64, err error) {
	request, err := http.NewRequestWithContext(s.tb.Context(), http.MethodGet, s.URL+path, nil)
	if err != nil {
		return 0, 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	remaining, _ = strconv.ParseInt(response.Header.Get("X-RateLimit-Remaining"), 10, 64)
	return response.StatusCode, remaining, nil
}

// Expect sends a request for each status in want, such as "200 429".
func (s *Server) Expect(want, path string) {
	s.tb.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		status, _, err := s.Get(http.DefaultClient, path)
		if err != nil {
			s.tb.Error(err)
			return
		}
		got = append(got, strconv.Itoa(status))
	}
	if strings.Join(got, " ") != strings.TrimSpace(want) {
		s.tb.Errorf("%s: got %v, want [%s]", path, got, want)
	}
}

// Upstream starts an API that answers 200 once handle has returned, and returns its URL.
func Upstream(tb testing.TB, handle func(*http.Request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { handle(r) }))
	tb.Cleanup(server.Close)
	return server.URL
}

// WriteConfig writes a noren.yaml into a new folder, and returns its path.
func WriteConfig(tb testing.TB, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "noren.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
