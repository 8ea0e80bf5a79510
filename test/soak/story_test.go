//go:build unix

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A story is what happens to one fresh key in one deployment.
type story struct {
	*rig
	deployment *deployment
	random     *rand.Rand // for the story's own goroutine only
	key        string
	began      time.Time
}

const (
	// allowance is what most limits in the config admit, and shortestWindow the
	// least time for which those count it.
	allowance      = 10
	shortestWindow = time.Minute
)

func (r *rig) newStory(d *deployment, random *rand.Rand) *story {
	return &story{rig: r, deployment: d, random: random, key: r.freshKey(), began: time.Now()}
}

func (r *rig) freshKey() string { return planted(strconv.Itoa(int(r.serial.Add(1)))) }

// freshAddress is for X-Forwarded-For. Nothing connects to it.
func (r *rig) freshAddress() string {
	n := r.serial.Add(1)
	return fmt.Sprintf("10.%d.%d.%d", byte(n>>16), byte(n>>8), byte(n))
}

// A plot is told over and over, by some tellers in each deployment.
type plot struct {
	tell    func(*story)
	where   where
	tellers int
}

var plots = []plot{
	{crowdsALimit, everywhere, 1},
	{keepsAWindowFull, everywhere, 1},
	{meetsTwoLimits, everywhere, 1},
	{obeysRetryAfter, everywhere, 4},
	{crowdsSlots, onGateways, 1},
	{triesDisguises, onGateways, 1},
	{overloadsABackend, onGateways, 1},
	{billsAUser, onGateways, 1},
	{spendsTokens, onGateways, 1},
	{runsAnAccount, onBoth, 5},
	{runsAnAccount, onReplicated, 2},
	{bringsOneOffKeys, onBoth, 1},
}

// startTraffic tells the plots until stop is called.
func (r *rig) startTraffic() (stop func()) {
	stopping := make(chan struct{})
	var tellers sync.WaitGroup
	seeds := rand.New(rand.NewPCG(*seed, 1))
	for _, p := range plots {
		for _, d := range slices.Repeat(r.deployments(p.where), p.tellers) {
			random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
			tellers.Go(func() {
				for {
					select {
					case <-stopping:
						return
					case <-time.After(time.Duration(200+random.IntN(1000)) * time.Millisecond): // leaves some CPU to others
						p.tell(r.newStory(d, random))
					}
				}
			})
		}
	}
	stop = sync.OnceFunc(func() { close(stopping); tellers.Wait() })
	r.t.Cleanup(stop)
	return stop
}

// request returns one with the story's key, for any gateway, either lane and either version of HTTP.
func (s *story) request(target string) request {
	q := request{target: target, header: []string{keyHeader + ": " + s.key}, turn: s.random.IntN(len(s.deployment.gateways))}
	if form := s.random.IntN(6); form < 3 {
		q.body, q.chunked = "some body", form == 0
	}
	if s.deployment.place != behindNginx && s.random.IntN(4) == 0 {
		q.protocol = overHTTP2
	}
	return q
}

func (s *story) requests(n int, target string) []request {
	requests := make([]request, n)
	for i := range requests {
		requests[i] = s.request(target)
	}
	return requests
}

// someOverGRPC makes about a quarter of the requests gRPC calls.
func (s *story) someOverGRPC(requests []request) []request {
	for i := range requests {
		if s.deployment.place != behindNginx && s.random.IntN(4) == 0 {
			requests[i].protocol = overGRPC
		}
	}
	return requests
}

func via(g *gateway, requests []request) []request {
	for i := range requests {
		requests[i].via = g
	}
	return requests
}

func (s *story) ask(q request) *call { return s.send(s.deployment, q) }

// askAtOnce sends requests in parallel.
func (s *story) askAtOnce(requests []request) []*call {
	calls := make([]*call, len(requests))
	var callers sync.WaitGroup
	for i, q := range requests {
		callers.Go(func() { calls[i] = s.ask(q) })
	}
	callers.Wait()
	return calls
}

// askEach sends one request to each gateway.
func (s *story) askEach(target string) (calls []*call) {
	for _, g := range s.deployment.gateways {
		calls = append(calls, s.askAtOnce(via(g, s.requests(1, target)))...)
	}
	return calls
}

// claim notes whether a check has held since the story began, and the calls that
// show it. After a stall so long that limits are renewed, nothing can be said.
func (s *story) claim(c *check, held bool, calls []*call) {
	if over := since(s.began); over.length() < shortestWindow {
		s.audit.add(c, s.deployment, over, held, func() string { return fmt.Sprint(calls) })
	}
}

// claimQuota claims that more than enough calls got just the allowance of a quota. An
// outage excuses nothing, though its 503s may leave some of the quota unspent.
func (s *story) claimQuota(c *check, calls []*call) {
	s.claim(neverOverspent, count(calls, (*call).arrived) <= allowance, calls)
	if count(calls, (*call).unavailable) == 0 {
		s.claim(c, admitted(allowance, calls), calls)
	}
}

// admitted reports whether the upstream saw exactly n of the calls, allowing for
// those that a fault cut off after they were charged.
func admitted(n int, calls []*call) bool {
	arrived := count(calls, (*call).arrived)
	return arrived <= n && arrived+count(calls, (*call).inDoubt) >= n
}

func every(calls []*call, is func(*call) bool) bool { return count(calls, is) == len(calls) }
