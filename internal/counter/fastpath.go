package counter

import "time"

// A Taken describes a charge that [Table.TryTake] has made.
type Taken struct {
	Used       int64
	ResetAt    int64
	ResetAfter time.Duration
}

// TryTake is a short cut through [Table.Apply], at a third of its cost, for the
// commonest case: a known key with room to spare under a rate. In any other case it
// reports false, and has charged nothing. The limit must be a rate without a ban.
func (t *Table) TryTake(name, key string, limit *Numbers, cost int64) (taken Taken, ok bool) {
	var c counter
	c.setLimit(limit)
	hasLedger := t.ledger != nil
	if hasLedger && c.isLongRate() {
		return Taken{}, false // its changes must be tracked
	}
	id := t.idOf(name, key)
	now := t.clock.now()

	// A deferred unlock would cost a measurable share of this function.
	sh := t.shardOf(id)
	sh.mu.Lock()
	if now-sh.sweptAt >= sweepEvery {
		sh.mu.Unlock()
		return Taken{}, false
	}
	e, position := sh.find(id)
	if e == nil || e.kind != c.kind || (hasLedger && sh.isTracked(position)) {
		sh.mu.Unlock()
		return Taken{}, false
	}

	c.unpack(&e.state, c.kind)
	if c.kind == Sliding {
		c.log = sh.log(position)
	}
	if e.expired(now) {
		c.restart(now, 0)
		e.pinned = false
	}
	c.advance(now)

	hasRoomToSpare := cost > 0 && c.used+cost < c.burst
	ok = hasRoomToSpare && !c.lacksRoomForEvent(now)
	if ok {
		c.charge(now, cost)
		resetAt := c.freeAt(c.used)
		e.expires = expiry(resetAt)
		e.rank = evictionRank(c.used, c.capacity)
		taken = Taken{Used: c.used, ResetAt: resetAt, ResetAfter: timeUntil(now, resetAt)}
	}
	c.pack(&e.state, c.kind) // even without a charge, since advancing has changed the log
	sh.mu.Unlock()
	return taken, ok
}
