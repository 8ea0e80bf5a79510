//go:build unix

package soak

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/noren/noren/internal/redistest"
)

// A fault strikes a deployment, makes sure that it has had its effect, and
// mends what it broke. Faults strike one at a time, on the test's goroutine.
type fault struct {
	name   string
	where  where
	later  where // where it also strikes in a long run
	stops  bool  // a gateway
	strike func(*story)
}

var faults = []fault{
	{name: "reloads", where: onBoth, later: onReplicated | behindNginx, strike: reload},
	{name: "a clean restart", where: onBoth, later: onReplicated, stops: true, strike: restart},
	{name: "kill -9", where: onBoth, later: onReplicated, stops: true, strike: kill},
	{name: "a flood of one-off keys", where: onBoth, strike: flood},
	{name: "Redis stalls", where: onRedis, strike: stallRedis},
	{name: "Redis is killed", where: onRedis, strike: killRedis},
	{name: "Redis drops its connections", where: onRedis, strike: dropRedisConnections},
	{name: "a stop while Redis is down", where: onRedis, stops: true, strike: stopWithoutRedis},

	// One strike of these meets several deployments.
	{name: "Sentinel and Cluster fail over", where: onSentinel, strike: failOver},
	{name: "the upstream goes down", where: onFile, strike: stopUpstream},
	{name: "a replica goes down", where: onFile, strike: stopReplica},
}

func (f fault) targets() where {
	if *duration > 0 {
		return f.where | f.later
	}
	return f.where
}

// victim chooses a gateway to stop. The first of several lives through the whole run.
func (s *story) victim() *gateway {
	gateways := s.deployment.gateways
	return gateways[len(gateways)-1-s.random.IntN(max(1, len(gateways)-1))]
}

// earnBan asks too fast until every gateway has refused the story's key. It
// returns once only the ban can be what refuses it.
func (s *story) earnBan() (banned bool) {
	const window = 200 * time.Millisecond
	for range 10 {
		s.askAtOnce(s.requests(4, "/ban"))
		if banned = every(s.askEach("/ban"), isBanned); banned {
			break
		}
	}
	time.Sleep(window)
	return banned
}

func isBanned(c *call) bool { return c.limited() && c.retryAfter > time.Minute }

// keepsCounts spends a part of some limits, and earns a ban. After the fault,
// just the rest must be left and the ban must hold.
func (s *story) keepsCounts(c *check, targets []string, strike func()) {
	const part = 4
	banned, before := s.earnBan(), map[string][]*call{}
	for _, target := range targets {
		before[target] = s.askAtOnce(s.requests(part, target))
	}
	strike()
	for _, target := range targets {
		calls := slices.Concat(before[target], s.askAtOnce(s.requests(allowance, target)))
		s.claim(c, admitted(allowance, calls), calls)
		if target == "/quota" {
			s.claimQuota(quotaKeeps, calls)
		}
	}
	calls := s.askEach("/ban")
	s.claim(c, banned && every(calls, isBanned), calls)
}

var everyCounter = []string{"/sliding", "/bucket", "/quota"}

// reload has each gateway refuse a bad config, take up a changed one, and reopen
// its rotated log so often that a leak would show.
func reload(s *story) {
	s.keepsCounts(reloadKeeps, everyCounter, func() {
		revision := strconv.Itoa(int(s.serial.Add(1)))
		bad := "cors_origins: [\"" + planted("in-a-bad-config") + "\"\n"
		s.reloadAll("Not reloaded", func(g *gateway) { g.writeConfig(g.config + bad) })
		s.reloadAll("Reloaded", func(g *gateway) { g.writeConfig(g.config + "shutdown_timeout: 1m" + revision + "ms\n") })
		for _, g := range s.deployment.gateways {
			if err := os.Rename(filepath.Join(g.dir, "access.log"), filepath.Join(g.dir, "access.log."+revision)); err != nil {
				s.t.Fatal(err)
			}
		}
		for range 10 {
			s.reloadAll("Reloaded", func(g *gateway) { g.running().Signal(syscall.SIGHUP) })
		}
	})
}

func (s *story) reloadAll(outcome string, cause func(*gateway)) {
	before := map[*gateway]int{}
	for _, g := range s.deployment.gateways {
		before[g] = g.running().timesSaid(outcome)
		cause(g)
	}
	for g, times := range before {
		g.running().awaitSaying(outcome, times+1)
	}
}

// hold starts a request under a quota, in a story of its own. Its response is
// under way until finish is called.
func (s *story) hold(g *gateway) (own *story, finish func() *call) {
	own = s.newStory(s.deployment, s.random)
	q, underWay, done := own.request("/quota"), make(chan struct{}), make(chan *call, 1)
	q.via, q.upstream, q.release = g, holds, make(chan struct{})
	q.receive = func(body io.Reader) ([]byte, error) {
		close(underWay)
		return io.ReadAll(body)
	}
	go func() { done <- own.ask(q) }()
	select {
	case <-underWay:
	case c := <-done:
		s.t.Fatalf("a request could not be held: %v", c)
	}
	return own, func() *call {
		close(q.release)
		return <-done
	}
}

func restart(s *story) {
	s.keepsCounts(restartKeeps, everyCounter, func() {
		g := s.victim()
		_, finish := s.hold(g)
		stop := g.terminate()
		g.running().awaitSaying("Stopping", 1)
		held := finish()
		s.claim(stopDrains, held.passed(), []*call{held})
		g.awaitCleanExit(stop)
		g.start()
	})
}

func kill(s *story) {
	kept := everyCounter
	if s.deployment.place == onFile {
		kept = []string{"/quota"}
	}
	s.keepsCounts(killKeeps, kept, func() {
		g := s.victim()
		inFlight, finish := s.hold(g)
		g.kill()
		cut := finish()
		g.start()
		inFlight.claim(quotaKeeps, cut.status == noAnswer && s.used(s.deployment, "quota", inFlight.key) == 1, []*call{cut})
	})
}

// flood sends one gateway new keys until it has had to evict some.
func flood(s *story) {
	g := s.deployment.gateways[s.random.IntN(len(s.deployment.gateways))]
	ask := func(target string) *call { return s.askAtOnce(via(g, s.requests(1, target)))[0] }
	calls := []*call{ask("/light"), ask("/heavy")}

	evicted := s.metric(g, "noren_store_evictions_total")
	for deadline := time.Now().Add(2 * patience); s.metric(g, "noren_store_evictions_total") == evicted; s.pour(g) {
		if time.Now().After(deadline) {
			s.t.Fatalf("%s evicts nothing, with %d keys", g.name, s.metric(g, "noren_store_keys"))
		}
	}
	// Until it was refused, the key could rightly be evicted.
	if calls = append(calls, ask("/heavy")); calls[1].limited() {
		s.audit.add(floodFreesNone, s.deployment, since(s.began), calls[2].limited(), func() string { return fmt.Sprint(calls) })
	}
}

func (s *story) pour(g *gateway) {
	var callers sync.WaitGroup
	for range 20 {
		requests := make([]request, 10)
		for i := range requests {
			requests[i] = s.oneOff()
		}
		callers.Go(func() {
			for _, q := range via(g, requests) {
				s.ask(q)
			}
		})
	}
	callers.Wait()
}

// disturbAll notes that requests may get 502 everywhere, until end is called.
func (r *rig) disturbAll() (end func()) {
	var disturbances []*disturbance
	for _, d := range r.all {
		disturbances = append(disturbances, d.timeline.begin(upstreamDown, time.Now()))
	}
	return func() {
		for _, d := range disturbances {
			d.end(time.Now())
		}
	}
}

func stopUpstream(s *story) {
	defer s.disturbAll()()
	s.upstream.stop()
	for _, g := range s.gateways() {
		redistest.Eventually(s.t, g.name+" to answer 502", func() bool {
			return s.send(g.deployment, request{via: g, target: "/"}).status == http.StatusBadGateway
		})
	}
	s.awaitTraffic()
	s.upstream.start()
}

// stopReplica may cost only the requests that are in flight as it stops.
func stopReplica(s *story) {
	replica := s.upstream.replicas[1]
	end := s.disturbAll()
	replica.stop()
	end()
	for _, d := range s.deployments(onGateways) {
		own := s.newStory(d, s.random)
		calls := own.askAtOnce(own.requests(crowd, "/"))
		own.claim(replicaCovers, every(calls, (*call).passed), calls)
	}
	s.awaitTraffic()
	replica.start()
}
