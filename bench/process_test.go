package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

// A core is one CPU, as taskset names it.
type core string

const (
	anyCore     core = ""
	gatewayCore core = "0"
	loadCore    core = "1" // wrk, the backend and Redis
)

// command returns a command that runs on c alone, and ends with the benchmark even if that crashes.
func (c core) command(b *testing.B, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(args[0]); err != nil {
		b.Fatalf(`%v; "make bench" installs it`, err)
	}
	if c == anyCore {
		return exec.CommandContext(b.Context(), args[0], args[1:]...)
	}
	command := exec.CommandContext(b.Context(), "setpriv", append([]string{"--pdeathsig", "KILL", "taskset", "-c", string(c)}, args...)...)
	command.Env = append(os.Environ(), "GOMAXPROCS=1")
	return command
}

// A program is a server's command line, and the files that it expects in its working directory.
type program struct {
	args  []string
	files map[string]string
}

// A process is a running server. It is killed when its benchmark ends.
type process struct{ pid int }

// start runs p, and waits until it is ready.
func (p program) start(b *testing.B, on core, ready func() bool) process {
	dir := b.TempDir()
	for name, text := range p.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	stdout, err := os.Create(filepath.Join(dir, "stdout")) // HAProxy's only way to log to a file
	if err != nil {
		b.Fatal(err)
	}
	defer stdout.Close()
	var stderr strings.Builder
	command := on.command(b, p.args...)
	command.Dir, command.Stdout, command.Stderr = dir, stdout, &stderr
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = command.Wait()
	}()
	b.Cleanup(func() {
		<-ended
		if b.Failed() && stderr.Len() > 0 {
			b.Logf("%s said:\n%.2000s", p.args[0], &stderr)
		}
	})
	redistest.Eventually(b, p.args[0], func() bool {
		select {
		case <-ended:
			b.Fatalf("%s ended with %v", p.args[0], command.ProcessState)
		default:
		}
		return ready()
	})
	return process{command.Process.Pid}
}

// cpu returns the time that p's threads have run, to the nanosecond.
func (p process) cpu(b *testing.B) (sum time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.pid))
	for _, thread := range threads {
		sum += time.Duration(firstNumber(b, thread, ""))
	}
	if sum == 0 {
		b.Fatalf("process %d has ended, or this kernel keeps no schedstat", p.pid)
	}
	return sum
}

// residentMB returns p's resident memory.
func (p process) residentMB(b *testing.B) float64 {
	return float64(firstNumber(b, fmt.Sprintf("/proc/%d/status", p.pid), "VmRSS:")) * 1024 / 1e6
}

func firstNumber(b *testing.B, path, after string) (n int64) {
	text, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), after)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		b.Fatalf("%s: %v", path, err)
	}
	return n
}

// shareFileLimit hands the limit on open files that Go raised for itself on to child processes.
func shareFileLimit(b *testing.B) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if err == nil {
		err = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func freeAddress() string { return "127.0.0.1:" + redistest.FreePort() }

// nginx is one process with room for so many connections, none of which it closes for its age.
func nginx(connections int, httpBlock string) program {
	return program{
		args: []string{"nginx", "-e", "stderr", "-p", ".", "-c", "nginx.conf"},
		files: map[string]string{"nginx.conf": fmt.Sprintf(`daemon off; master_process off; pid nginx.pid;
error_log stderr crit; # at a lower level it logs every refusal
events { worker_connections %d; }
http {
client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
keepalive_requests 1000000000; keepalive_timeout 15m;
%s
}`, connections, httpBlock)},
	}
}
