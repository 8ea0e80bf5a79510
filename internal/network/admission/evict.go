package admission

import "time"

const (
	// gracePeriod is how long a connection may make no progress before it counts as
	// stalled. One that has been idle for less may have its next request on the way.
	gracePeriod = time.Second

	// sampleSize bounds how many of one caller's connections are considered for eviction.
	sampleSize = 512
)

// takeOrEvict takes n of a resource and leaves margin free, evicting other
// connections as needed.
func (c *Conn) takeOrEvict(r resource, n, margin int64) bool {
	if n <= 0 {
		return true
	}
	t := c.table
	for !t.budgetOf(r).TryTakeLeaving(n, margin) {
		if c.ctx.Err() != nil {
			return false // an evicted connection evicts no other
		}
		victim, found := t.chooseVictim(c, r, n)
		if !found {
			t.refusals.Add(1)
			return false
		}
		victim.evict()
	}
	return true
}

// A requester is the connection that needs room. Whether another may be evicted
// depends on how much of the scarce resource each one's caller holds.
type requester struct {
	conn        *Conn
	wanted      int64
	callerHolds int64 // not counting wanted
	holdsLittle bool  // its caller holds less than a quarter of the resource
	settings    *settings
	now         time.Duration
}

func (t *Table) newRequester(conn *Conn, r resource, wanted int64) requester {
	req := requester{conn: conn, wanted: wanted, settings: t.settings.Load(), now: t.clock()}
	// A trusted proxy connects on behalf of many callers, so what it holds is not
	// counted against it.
	if !req.settings.isProxy(conn) {
		req.callerHolds = conn.caller.holds(r)
	}
	req.holdsLittle = req.callerHolds < t.budgetOf(r).Size()/4
	return req
}

// A candidate is a connection that may be evicted, as it was when that was decided.
type candidate struct {
	conn         *Conn
	state        State
	lastProgress time.Duration
	working      bool // evicting it would cut off work that is making progress
	callerHolds  int64
}

// evictsBefore orders the candidates. First come those that are not working, then
// those whose caller holds more, then those that serve no request, and then the one
// that has been quiet for longer.
func (c candidate) evictsBefore(other candidate) bool {
	active := c.state == Active
	otherActive := other.state == Active
	switch {
	case c.working != other.working:
		return !c.working
	case c.callerHolds != other.callerHolds:
		return c.callerHolds > other.callerHolds
	case active != otherActive:
		return !active
	default:
		return c.lastProgress < other.lastProgress
	}
}

// chooseVictim returns the best connection to evict so that conn can have more of r.
func (t *Table) chooseVictim(conn *Conn, r resource, wanted int64) (best candidate, found bool) {
	req := t.newRequester(conn, r, wanted)

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, caller := range t.callers {
		callerHolds := caller.holds(r)
		if found && !best.working && callerHolds < best.callerHolds {
			continue // none of this caller's connections can come before best
		}
		sampled := 0
		for other := range caller.conns {
			next, evictable := req.mayEvict(other, callerHolds)
			if evictable && (!found || next.evictsBefore(best)) {
				best = next
				found = true
			}
			sampled++
			if sampled == sampleSize {
				break
			}
		}
	}
	return best, found
}

// mayEvict applies the rules of eviction to c, whose caller holds callerHolds.
func (req *requester) mayEvict(c *Conn, callerHolds int64) (candidate, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c == req.conn || c.removed || c.pins > 0 || c.held.isZero() {
		return candidate{}, false
	}

	// A trusted proxy's requests are never cut off. A closed connection that still holds
	// something has a request that has outlived it.
	isProxy := req.settings.isProxy(c)
	serving := c.state == Active || c.closed
	if isProxy && (serving || c.state == Receiving) {
		return candidate{}, false
	}

	// A stalled or idle connection makes way, except for a caller that holds a lot, and
	// more than the stalled one's does.
	evictable := candidate{conn: c, state: c.state, lastProgress: c.lastProgress, callerHolds: callerHolds}
	sameCaller := c.caller == req.conn.caller
	holdsAsMuch := sameCaller || callerHolds >= req.callerHolds
	if c.isStalledLocked(req.now) && (holdsAsMuch || req.holdsLittle) {
		return evictable, true
	}

	// Any other makes way only if its caller holds far more than the requester's would.
	evictable.working = serving
	holdsFarMore := callerHolds > 2*(req.callerHolds+req.wanted)
	return evictable, holdsFarMore && !isProxy && !sameCaller
}

// isStalledLocked reports whether the connection is open, and has been waiting for its
// caller for the whole grace period. c.mu must be locked.
func (c *Conn) isStalledLocked(now time.Duration) bool {
	waitsForCaller := c.state != Active || c.waits > 0
	return !c.closed && waitsForCaller && now-c.lastProgress >= gracePeriod
}

// evict closes the connection and frees all that it holds, unless it has been pinned
// or has changed its state since it was chosen.
func (c candidate) evict() {
	conn := c.conn
	conn.mu.Lock()
	if conn.removed || conn.pins > 0 || conn.state != c.state {
		conn.mu.Unlock()
		return
	}
	conn.removed = true
	conn.releaseLocked(conn.held)
	conn.mu.Unlock()

	conn.table.evictions.Add(1)
	conn.table.remove(conn)
	_ = conn.Close()
}
