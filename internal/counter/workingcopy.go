package counter

import "slices"

// A workingCopy is a counter that has been read from its shard, to be changed and
// written back while the shard stays locked.
type workingCopy struct {
	counter
	id       counterID
	shard    *shard
	stored   *entry // nil for a key that the shard does not hold
	position int
	pinned   bool

	usedAtLoad int64

	readOnly bool
	logCopy  eventLog // stands in for the stored log, which advancing would shorten
}

// load reads the counter and brings it up to now.
func (w *workingCopy) load(now int64) {
	e, position := w.shard.find(w.id)
	if e == nil {
		w.restart(now, 0)
		return
	}
	w.stored = e
	w.position = position
	if w.hasEvents() {
		w.loadLog()
	}
	switch {
	case e.expired(now):
		w.restart(now, 0)
	case e.kind != w.kind: // the limit has changed its algorithm
		old := e.count()
		w.restart(old.at, old.used)
	default:
		w.unpack(&e.state, e.kind)
		w.pinned = e.pinned
		if w.kind == Quota {
			w.lengthCode = e.lengthCode
			w.otherPeriods = slices.Clone(w.shard.otherPeriods[w.id])
		}
	}
	w.advance(now)
	w.usedAtLoad = w.used
}

func (w *workingCopy) loadLog() {
	w.log = w.shard.log(w.position)
	if w.readOnly && w.log != nil {
		w.logCopy = *w.log
		w.log = &w.logCopy
	}
}

// cannotInsert reports whether the key is new and its shard has no room for it.
func (w *workingCopy) cannotInsert() bool {
	return w.stored == nil && w.shard.full()
}

func (w *workingCopy) makeRoomForEvent(now int64) {
	if w.lacksRoomForEvent(now) {
		w.log = w.shard.growLog(w.position)
	}
}

// save writes the counter back, unless it is read-only. It returns when the limit
// will have fully reset.
func (w *workingCopy) save(now int64) (resetAt int64) {
	var expires uint32
	resetAt = now
	if w.used > 0 {
		resetAt = w.freeAt(w.used)
		expires = expiry(resetAt)
	}
	if w.readOnly {
		return resetAt
	}
	if len(w.otherPeriods) > 0 {
		w.changeOtherPeriods(now, w.used-w.usedAtLoad)
		expires = max(expires, expiry(w.otherPeriodsEnd()))
	}
	if w.stored == nil {
		if w.used <= 0 || w.shard.full() {
			return resetAt
		}
		w.stored, w.position = w.shard.insert(w.id)
	}

	e := w.stored
	if w.kind == Quota || e.kind == Quota {
		w.shard.setOtherPeriods(w.id, w.otherPeriods)
	}
	w.pack(&e.state, w.kind)
	e.expires = expires
	e.kind = w.kind
	e.rank = evictionRank(w.used, w.capacity)
	e.lengthCode = w.lengthCode
	e.pinned = w.pinned
	return resetAt
}

// describe puts the counter's figures in out.
func (w *workingCopy) describe(now, resetAt int64, out *Decision) {
	out.Limit = max(w.rate, w.burst)
	out.Used = w.used
	out.Remaining = max(0, w.burst-w.used)
	out.ResetAfter = timeUntil(now, resetAt)
	if out.Remaining == 0 {
		out.RefillAfter = w.waitFor(now, w.burst-1)
	}
}
