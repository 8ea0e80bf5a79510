//go:build unix

// Package redistest starts real Redis servers for tests, on free loopback ports.
package redistest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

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
	process *exec.Cmd
}

var quiet = sync.OnceFunc(logging.Disable)

// FreePort returns a port that nothing listens on. It lies below the range that
// outgoing connections take theirs from, so it stays free while its server is down.
func FreePort() string {
	for {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
}

// A Program is a server that speaks Redis's protocol.
type Program string

// The programs.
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
	return p.start(tb, settings)
}

// start skips the test if there is no Valkey, which "make test" announces.
func (p Program) start(tb testing.TB, settings []string, args ...string) *Server {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("-short: it needs %s", p)
	}
	if _, err := exec.LookPath(string(p)); err != nil && p == Valkey {
		tb.Skip("valkey-server is not installed")
	}
	quiet()
	dir, port := tb.TempDir(), FreePort()
	path := filepath.Join(dir, "redis.conf")
	text := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\n%s\n", port, dir, strings.Join(settings, "\n"))
	if len(args) == 0 {
		text = "save \"\"\nrepl-diskless-sync-delay 0\n" + text
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
	s := &Server{Addr: "127.0.0.1:" + port, Dir: dir, tb: tb, program: string(p), args: append([]string{path}, args...)}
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
	s.process = exec.CommandContext(context.Background(), s.program, s.args...)
	if err := s.process.Start(); err != nil {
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
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
}

// Freeze stops the server with its sockets open, until Thaw.
func (s *Server) Freeze() { _ = s.process.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { _ = s.process.Process.Signal(syscall.SIGCONT) }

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

// Eventually waits up to a minute for something that happens in another process.
func Eventually(tb testing.TB, what string, happened func() bool) {
	tb.Helper()
	ticker, deadline := time.NewTicker(10*time.Millisecond), time.After(time.Minute)
	defer ticker.Stop()
	for !happened() {
		select {
		case <-ticker.C:
		case <-deadline:
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
