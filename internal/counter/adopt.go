package counter

import "time"

// Adopt makes a counter match the decision d of another store, so that this table can
// carry on from there. A sliding window counts all that is used as charged at the last
// moment that d allows, so it frees nothing early. A zero time means the table's own
// clock.
//
// It has no effect on a concurrency limit, or on a table with a [Ledger].
func (t *Table) Adopt(at time.Time, name, key string, limit Limit, d Decision) {
	if t.ledger != nil || limit.Kind == Holds {
		return
	}
	now := t.timeOrNow(at)

	// A pooled batch spares each call the allocation of an operation.
	b := NewBatch(1)
	defer b.Release()
	b.Ops[0] = Op{Name: name, Key: key, Limit: limit}
	b.prepare(t, now)
	b.lock()
	defer b.unlock()
	o := &b.operations[0]
	o.load()

	chargedAt := now
	if limit.Kind == Sliding && !d.Banned {
		resetAt := now + min(d.ResetAfter.Microseconds(), limit.Window)
		chargedAt = resetAt - limit.Window
	}
	o.counter.restart(chargedAt, min(max(d.Used, 0), maxUsed))
	if !d.Allowed {
		o.counter.pinned = true
	}
	o.counter.save(now)

	switch {
	case limit.Ban == 0:
	case d.Banned:
		end := now + min(d.RefillAfter.Microseconds(), limit.Ban)
		o.saveBan(ban{startedAt: min(now, end), bannedUntil: end, nextBanAt: end})
	default:
		o.saveBan(ban{})
	}
}
