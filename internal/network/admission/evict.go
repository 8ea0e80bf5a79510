package admission

import (
	"time"

	"github.com/noren/noren/internal/network/budget"
)

const (
	// grace is how long a caller may keep us waiting before it counts as stalled. A
	// connection that has been idle for less may have its next request on the way.
	grace = time.Second

	// sampleSize bounds how many of one caller's connections are compared.
	sampleSize = 512
)

// A resource is one of the two things that can run out.
type resource int

const (
	descriptors resource = iota
	memory
)

func (t *Table) budgetOf(r resource) *budget.Budget {
	if r == descriptors {
		return t.descriptors
	}
	return t.memory
}

func (c *caller) holding(r resource) int64 {
	if r == descriptors {
		return c.descriptors.Load()
	}
	return c.bytes.Load()
}

// take takes n of a resource and leaves margin free, evicting others as needed.
func (c *Conn) take(r resource, n, margin int64) bool {
	t := c.table
	for n > 0 && !t.budgetOf(r).TryTakeLeaving(n, margin) {
		if c.ctx.Err() != nil {
			return false // an evicted connection evicts no other
		}
		chosen := t.chooseVictim(c, r, n)
		if chosen.conn == nil {
			t.refusals.Add(1)
			return false
		}
		chosen.evict()
	}
	return true
}

// A claim is a connection's request for room, as others are measured against it.
type claim struct {
	conn    *Conn
	policy  *policy
	now     time.Duration
	holding int64 // of its caller, before the request
	wanted  int64
	modest  bool // its caller holds less than a quarter of all there is
}

// A victim is a connection that may be evicted, as it was when that was decided.
type victim struct {
	conn    *Conn
	state   State
	since   time.Duration
	working bool  // it is neither idle nor stalled
	holding int64 // of its caller
}

// goesBefore puts idle and stalled connections first, then the greedier caller's,
// then those without a request, and then the one that has been quiet for longer.
func (v victim) goesBefore(other victim) bool {
	switch {
	case other.conn == nil:
		return true
	case v.working != other.working:
		return other.working
	case v.holding != other.holding:
		return v.holding > other.holding
	case (v.state == Active) != (other.state == Active):
		return other.state == Active
	default:
		return v.since < other.since
	}
}

// chooseVictim returns a victim without a connection if none may be evicted.
func (t *Table) chooseVictim(asker *Conn, r resource, wanted int64) (best victim) {
	cl := claim{conn: asker, policy: t.policy.Load(), now: t.clock(), wanted: wanted}
	if !cl.policy.proxies.Trusts(asker.peer) { // a proxy holds for many callers, so it is never greedy
		cl.holding = asker.caller.holding(r)
	}
	cl.modest = cl.holding < t.budgetOf(r).Size()/4

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, caller := range t.callers {
		holding := caller.holding(r)
		if best.conn != nil && !best.working && holding < best.holding {
			continue
		}
		sampled := 0
		for c := range caller.conns {
			if v, ok := cl.mayEvict(c, holding); ok && v.goesBefore(best) {
				best = v
			}
			sampled++
			if sampled == sampleSize {
				break
			}
		}
	}
	return best
}

// mayEvict holds the rules of eviction. holding is that of c's caller.
func (cl *claim) mayEvict(c *Conn, holding int64) (victim, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c == cl.conn || c.removed || c.pins > 0 || c.held == (Cost{}) {
		return victim{}, false
	}
	v := victim{conn: c, state: c.state, since: c.since, holding: holding}
	trusted := cl.policy.proxies.Trusts(c.peer)
	asGreedy := holding >= cl.holding || c.caller == cl.conn.caller
	farGreedier := !trusted && c.caller != cl.conn.caller && holding > 2*(cl.holding+cl.wanted)
	stalled := cl.now-c.since >= grace && (c.state != Active || c.waits > 0)
	inProgress := c.state == Receiving || c.state == Active || c.closed

	switch {
	case trusted && inProgress:
		return v, false
	case stalled && !c.closed && (asGreedy || cl.modest):
		return v, true
	default:
		v.working = c.state == Active || c.closed
		return v, farGreedier
	}
}

// evict closes the connection and frees all that it holds, unless a request has
// begun on it since it was chosen.
func (v victim) evict() {
	c := v.conn
	c.mu.Lock()
	if c.removed || c.pins > 0 || c.state != v.state {
		c.mu.Unlock()
		return
	}
	c.removed = true
	c.giveBack(c.held)
	c.mu.Unlock()

	c.table.evictions.Add(1)
	c.table.remove(c)
	_ = c.Close()
}
