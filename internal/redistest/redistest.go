//go:build unix

// Package redistest starts real Redis servers for tests, on free loopback ports.
// Under go test -short, a test that asks for one is skipped.
package redistest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// A Server is one process. It is killed when its test ends.
type Server struct {
	Addr   string
	Dir    string        // where it keeps its data
	Client *redis.Client // for the test's own commands

	tb      testing.TB
	program string
	args    []string
	cmd     *exec.Cmd
}

var disableClientLog = sync.OnceFunc(logging.Disable)

// A Program is a server that speaks Redis's protocol.
type Program string

// The programs that the tests run.
const (
	Redis  Program = "redis-server"
	Valkey Program = "valkey-server"
)

// Start runs Redis, with further lines for its configuration.
func Start(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	return Redis.Start(tb, settings...)
}

// Start runs the program, with further lines for its configuration.
func (p Program) Start(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	defaults := []string{`save ""`, "repl-diskless-sync-delay 0"}
	return p.start(tb, append(defaults, settings...))
}

// skipIfUnavailable skips the test under -short. It also skips it if the program is
// Valkey and is missing, which "make test" announces. A missing Redis fails the test.
func (p Program) skipIfUnavailable(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("-short: it needs %s", p)
	}
	if _, err := exec.LookPath(string(p)); err != nil && p == Valkey {
		tb.Skip("valkey-server is not installed")
	}
}

// start runs the program with lines for its configuration, and further arguments.
func (p Program) start(tb testing.TB, settings []string, args ...string) *Server {
	tb.Helper()
	p.skipIfUnavailable(tb)
	disableClientLog()

	dir := tb.TempDir()
	port := FreePort()
	configPath := filepath.Join(dir, "redis.conf")
	config := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\n%s\n", port, dir, strings.Join(settings, "\n"))
	if err := os.WriteFile(configPath, []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}

	s := &Server{
		Addr:    "127.0.0.1:" + port,
		Dir:     dir,
		tb:      tb,
		program: string(p),
		args:    append([]string{configPath}, args...),
	}
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, DialerRetries: 1})
	tb.Cleanup(func() {
		s.Kill()
		_ = s.Client.Close()
	})
	s.Restart()
	return s
}

// Restart runs the server after Kill, and waits until it answers.
func (s *Server) Restart() {
	s.tb.Helper()
	s.cmd = exec.CommandContext(context.Background(), s.program, s.args...)
	if err := s.cmd.Start(); err != nil {
		s.tb.Fatalf(`%v; "make test" installs it`, err)
	}
	Eventually(s.tb, "the server to start", func() bool {
		probe := redis.NewClient(&redis.Options{Addr: s.Addr, DialerRetries: 1, MaxRetries: -1})
		defer probe.Close()
		err := probe.Ping(context.Background()).Err()
		return err == nil || redis.HasErrorPrefix(err, "NOAUTH")
	})
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

// Freeze stops the server with its sockets open, until Thaw.
func (s *Server) Freeze() { _ = s.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }

// Do runs a command that must succeed, and returns its reply as text.
func (s *Server) Do(args ...any) string {
	s.tb.Helper()
	reply, err := s.Client.Do(context.Background(), args...).Result()
	if err != nil {
		s.tb.Fatalf("%v: %v", args, err)
	}
	return fmt.Sprint(reply)
}

// Port returns the port in Addr.
func (s *Server) Port() string { return strings.TrimPrefix(s.Addr, "127.0.0.1:") }
