package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func TestMain(m *testing.M) { norentest.Main(m) }

// A fleet is gateway processes on one Redis, in front of one upstream. All of its
// store's settings are the defaults.
type fleet struct {
	*testing.T
	config string
	client *http.Client
	held   atomic.Int64 // requests for /hold that are at the upstream now
	paid   atomic.Int64 // requests for /paid that it has received

	mu       sync.Mutex
	nodes    []*norentest.Server
	received map[string]int64 // the same by customer
}

const (
	paidQuota = 20

	fleetConfig = `
upstream: %s
access_log: off
usage_path: /usage
store: {redis: %s}
limits:
  - {name: everyone, key: global, rate: 1M/s}
  - {name: paid, key: "query:customer", quota: 20/lifetime, match: {path: /paid}}
  - {name: spent, quota: 3/lifetime, match: {path: /spent}}
  - {name: fifty, key: path, rate: 50/h, match: {path: /fifty/}}
  - {name: thousand, key: global, rate: 1000/h, match: {path: /thousand}}
  - {name: slots, concurrency: 1, match: {path: /hold}}
`
)

func launchFleet(t *testing.T, size int, redis string) *fleet {
	f := &fleet{T: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}, received: map[string]int64{}}
	t.Cleanup(f.client.CloseIdleConnections)
	f.config = norentest.WriteConfig(t, fmt.Sprintf(fleetConfig, norentest.Upstream(t, f.serveUpstream), redis))
	for range size {
		p := norentest.Launch(t, "serve", "-c", f.config)
		if !strings.Contains(p.Startup, "Redis answers") {
			p.ReadUntil("Redis answers")
		}
		f.nodes = append(f.nodes, p)
	}
	return f
}

func (f *fleet) serveUpstream(r *http.Request) {
	if r.URL.Path == "/paid" {
		f.mu.Lock()
		f.received[r.URL.Query().Get("customer")]++
		f.mu.Unlock()
		f.paid.Add(1)
	} else if r.URL.RawQuery == "forever" {
		f.held.Add(1)
		<-r.Context().Done()
		f.held.Add(-1)
	}
}

func (f *fleet) node(i int) *norentest.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nodes[i%len(f.nodes)]
}

// replace starts a gateway in the place of another, which it returns.
func (f *fleet) replace(i int) (old *norentest.Server) {
	fresh := norentest.Launch(f.T, "serve", "-c", f.config)
	f.mu.Lock()
	defer f.mu.Unlock()
	old, f.nodes[i] = f.nodes[i], fresh
	return old
}

// status is 0 for a request that got no answer.
func (f *fleet) status(i int, path string) int {
	status, _, _ := f.node(i).Get(f.client, path)
	return status
}

// crowd has some callers each ask for some paths in turn, over all nodes. It
// counts the statuses of the first path.
func (f *fleet) crowd(callers, rounds int, paths ...string) map[int]int {
	var mu sync.Mutex
	statuses := map[int]int{}
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for range rounds {
				status := f.status(caller, paths[0])
				for _, path := range paths[1:] {
					f.status(caller, path)
				}
				mu.Lock()
				statuses[status]++
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return statuses
}

func (f *fleet) expectStatuses(got, want map[int]int) {
	f.Helper()
	if !maps.Equal(got, want) {
		f.Errorf("the statuses are %v, want %v", got, want)
	}
}

func (f *fleet) admitsExactlyFifty(name string) {
	f.Helper()
	f.expectStatuses(f.crowd(100, 3, "/fifty/"+name), map[int]int{200: 50, 429: 250})
}

// A load keeps every node busy. Its callers spend one customer's quota after
// another, so that some quota runs out at every stage of a fault.
type load struct {
	*fleet
	customer    atomic.Int64
	unavailable atomic.Int64 // answers that were 503
}

const callers = 6

func (l *load) call(caller int) {
	customer := l.customer.Load()
	switch l.status(caller, "/paid?customer="+strconv.FormatInt(customer, 10)) {
	case http.StatusTooManyRequests:
		l.customer.CompareAndSwap(customer, customer+1)
	case http.StatusServiceUnavailable:
		l.unavailable.Add(1)
	}
}

// awaitSales waits until the upstream has served so many more requests.
func (l *load) awaitSales(n int64) {
	l.Helper()
	goal := l.paid.Load() + n
	redistest.Eventually(l, "traffic", func() bool { return l.paid.Load() >= goal })
}

// underLoad runs a fault under a load. No quota may be exceeded, and each count in
// Redis must end equal to the upstream's.
func (f *fleet) underLoad(fault func(*load)) *load {
	f.Helper()
	l := &load{fleet: f}
	var stop atomic.Bool
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for !stop.Load() {
				l.call(caller)
			}
		})
	}
	func() {
		defer running.Wait()
		defer stop.Store(true)
		l.awaitSales(paidQuota + 5)
		fault(l)
		l.awaitSales(paidQuota + 5)
	}()

	// A gateway that stops hands over all that it still owes.
	for i := range f.nodes {
		f.stop(f.replace(i))
	}
	var checks sync.WaitGroup
	for customer, served := range f.received {
		checks.Go(func() {
			if counted := f.used(customer); counted != served || served > paidQuota {
				f.Errorf("customer %s was served %d of %d, and Redis has %d", customer, served, paidQuota, counted)
			}
		})
	}
	checks.Wait()
	f.Logf("%d requests of %d customers were served, and %d got 503", f.paid.Load(), len(f.received), l.unavailable.Load())
	return l
}

// used asks for a customer's count.
func (f *fleet) used(customer string) int64 {
	r, _ := http.NewRequestWithContext(f.Context(), http.MethodGet, f.node(0).URL+"/usage?customer="+customer, nil)
	response, err := f.client.Do(r)
	if err != nil {
		f.Error(err)
		return 0
	}
	defer response.Body.Close()
	var usage struct {
		Limits []struct {
			Name string
			Used int64
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&usage); err != nil || len(usage.Limits) == 0 || usage.Limits[0].Name != "paid" {
		f.Errorf("the usage is %v, with status %d: %v", usage, response.StatusCode, err)
		return 0
	}
	return usage.Limits[0].Used
}

// stop ends a gateway cleanly, and returns what it has said that nobody has read.
func (f *fleet) stop(p *norentest.Server) string {
	f.Helper()
	p.Signal(syscall.SIGTERM)
	return f.awaitExit(p)
}

func (f *fleet) awaitExit(p *norentest.Server) string {
	f.Helper()
	f.client.CloseIdleConnections()
	if err := p.Wait(); err != nil {
		f.Errorf("the exit: %v, after:\n%s", err, p.Unread())
	}
	return p.Unread()
}

// neverSawAnOutage stops the gateways.
func (f *fleet) neverSawAnOutage() {
	f.Helper()
	for _, node := range f.nodes {
		if said := node.Startup + f.stop(node); strings.Contains(said, "Redis is unavailable") {
			f.Errorf("a gateway said:\n%s", said)
		}
	}
}

func (f *fleet) allSay(text string) {
	began := time.Now()
	for i := range f.nodes {
		f.node(i).ReadUntil(text)
	}
	f.Logf("%q after %v", text, time.Since(began).Round(time.Millisecond))
}
