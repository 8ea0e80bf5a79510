//go:build unix

package soak

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

// A gateway is a folder with a config, and the processes that run it in turn.
type gateway struct {
	*rig
	name, dir  string
	config     string
	tls        *tls.Config // for its callers; nil if it serves none
	deployment *deployment

	serving   atomic.Pointer[process] // nil from a signal until the next start, as a load balancer sees it
	processes []*process
	idle      resources // before any traffic
}

// A process is one life of a gateway.
type process struct {
	*norentest.Process
	gateway        *gateway
	address, admin string
	connections    connections
	finished       chan struct{} // closed once it has exited and its last outage has ended

	mu      sync.Mutex
	outage  *disturbance // its latest
	samples []resources
}

var (
	listening = regexp.MustCompile(`(?:Listening|forward_auth) on https?://([\d.:]+)`)
	adminAt   = regexp.MustCompile(`probes are at http://([\d.:]+)`)
)

func (g *gateway) running() *process { return g.processes[len(g.processes)-1] }

func (g *gateway) writeConfig(text string) {
	g.t.Helper()
	draft := filepath.Join(g.dir, "draft")
	writeFile(g.t, draft, text)
	if err := os.Rename(draft, filepath.Join(g.dir, "noren.yaml")); err != nil {
		g.t.Fatal(err)
	}
}

func (g *gateway) start() {
	g.t.Helper()
	cmd := exec.CommandContext(g.t.Context(), g.program, "serve", "-c", filepath.Join(g.dir, "noren.yaml"))
	cmd.Env = g.environment
	p := &process{gateway: g, finished: make(chan struct{})}
	p.connections.http2 = newHTTP2Transport(g.tls)
	p.Process = norentest.StartWatching(g.t, cmd, p.note)
	go p.endOutageAtExit()
	g.t.Cleanup(func() { <-p.finished })
	g.processes = append(g.processes, p)

	p.awaitSaying(" limits.", 1) // the end of the line that says where it listens
	p.address, p.admin = listening.FindStringSubmatch(p.Output())[1], adminAt.FindStringSubmatch(p.Output())[1]
	if g.deployment.place == behindNginx {
		p.address = g.nginx.address
	}
	g.serving.Store(p)
}

// terminate asks the gateway to stop. It returns the stop, which lasts until the exit.
func (g *gateway) terminate() *disturbance {
	stop := g.deployment.timeline.begin(cleanStop, time.Now())
	g.serving.Swap(nil).Signal(syscall.SIGTERM)
	return stop
}

func (g *gateway) awaitCleanExit(stop *disturbance) {
	g.t.Helper()
	p := g.running()
	p.awaitExit()
	if err := p.Wait(); err != nil {
		g.t.Errorf("%s stopped with %v:\n%s", g.name, err, p.Tail())
	}
	stop.end(time.Now())
}

func (g *gateway) kill() {
	g.t.Helper()
	edges := crash
	if g.deployment.place == onFile {
		edges |= ratesLost
	}
	p, death := g.serving.Swap(nil), g.deployment.timeline.begin(edges, time.Now())
	p.Signal(syscall.SIGKILL)
	p.awaitExit()
	death.end(time.Now())
}

func (p *process) hasExited() bool {
	select {
	case <-p.finished:
		return true
	default:
		return false
	}
}

func (p *process) awaitExit() {
	p.gateway.t.Helper()
	redistest.Eventually(p.gateway.t, p.gateway.name+" to exit", p.hasExited)
	p.connections.close()
}

func (p *process) endOutageAtExit() {
	defer close(p.finished)
	_ = p.Wait()
	if p.inOutage() {
		p.outage.end(time.Now())
	}
}

// logLag is how much later than the start of a failure its log line may be dated.
const logLag = 700 * time.Millisecond

// note reads the outages from the log. They are the ones that the gateway had, and
// so include those that a busy machine brings about.
func (p *process) note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stamp, _, _ := strings.Cut(strings.TrimPrefix(line, "time="), " ")
	at, _ := time.Parse(time.RFC3339, stamp)
	switch {
	case strings.Contains(line, "Redis is unavailable, so") && !p.outage.lasts():
		p.outage = p.gateway.deployment.timeline.begin(outage, at.Add(-logLag))
	case strings.Contains(line, "Redis answers") && p.outage != nil:
		p.outage.end(at.Add(time.Millisecond)) // the log rounds down
	}
}

func (p *process) inOutage() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage.lasts()
}

func (p *process) timesSaid(text string) int { return strings.Count(p.Output(), text) }

func (p *process) awaitSaying(text string, times int) {
	p.gateway.t.Helper()
	if within(patience, func() bool { return p.timesSaid(text) >= times || p.hasExited() }); p.timesSaid(text) < times {
		p.gateway.t.Fatalf("%s never said %q, but:\n%s", p.gateway.name, text, p.Tail())
	}
}
