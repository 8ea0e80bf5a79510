//go:build unix

package soak

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A call is one request, as its caller and the upstream saw it.
type call struct {
	id             int
	gateway        *gateway
	protocol       protocol
	method, target string
	due            []int // the statuses that it may get; noAnswer is one
	span           span  // from the first byte sent to the last one read

	status     int
	trouble    error // why there is no answer
	remaining  int
	retryAfter time.Duration

	arrivals atomic.Int32  // at the upstream
	release  chan struct{} // lets the upstream finish a response that it holds
}

// noAnswer is the status of a call that did not get a whole response.
const noAnswer = 0

func (c *call) arrived() bool { return c.arrivals.Load() > 0 }

func (c *call) passed() bool { return c.status == http.StatusOK }

func (c *call) limited() bool { return c.status == http.StatusTooManyRequests }

func (c *call) unavailable() bool { return c.status == http.StatusServiceUnavailable }

func (c *call) refused() bool { return c.status >= 400 && c.status < 500 || c.unavailable() }

// timedOut reports whether the gateway gave up on connecting to the upstream or on the
// key lookup, which a busy machine can bring about.
func (c *call) timedOut() bool {
	const shortestTimeout = 2 * time.Second
	return c.status >= http.StatusBadGateway && c.span.length() >= shortestTimeout
}

// inDoubt reports whether the call may have been charged without arriving.
func (c *call) inDoubt() bool { return !c.arrived() && !c.passed() && !c.refused() }

func (c *call) String() string {
	return fmt.Sprintf("\n\t#%d %s %s %s %s at %s for %v: status %d, remaining %d, retry after %v, arrived %d times, trouble %v",
		c.id, c.gateway.name, c.protocol, c.method, c.target, c.span.from.Format("05.000"), c.span.length().Round(time.Millisecond),
		c.status, c.remaining, c.retryAfter, c.arrivals.Load(), c.trouble)
}

func count(calls []*call, is func(*call) bool) (n int) {
	for _, c := range calls {
		if is(c) {
			n++
		}
	}
	return n
}

// A journal is every call of the run.
type journal struct {
	mu    sync.Mutex
	calls []*call
}

func (j *journal) add(c *call) {
	j.mu.Lock()
	defer j.mu.Unlock()
	c.id, j.calls = len(j.calls), append(j.calls, c)
}

func (j *journal) find(id int) *call {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.calls[id]
}

func (j *journal) size() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.calls)
}

// judgeCalls runs when the gateways have stopped, so that nothing is on its way.
func (r *rig) judgeCalls() {
	for _, c := range r.journal.calls {
		d := c.gateway.deployment
		if c.refused() {
			r.audit.add(refusedUnseen, d, c.span, !c.arrived(), c.String)
		} else if c.method == http.MethodPost { // a GET may be sent again
			r.audit.add(passedOnce, d, c.span, c.arrivals.Load() == 1 || !c.passed() && !c.arrived(), c.String)
		}
		turnedAwayByStop := c.status == noAnswer && !c.arrived() && d.timeline.count(cleanStop, c.span) > 0
		turnedAwayByOutage := c.unavailable() && d.timeline.count(outage, c.span) > 0
		r.audit.add(answered, d, c.span, slices.Contains(c.due, c.status) || turnedAwayByStop || turnedAwayByOutage || c.timedOut(), c.String)
	}
}
