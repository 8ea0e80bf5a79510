package noren

import "time"

// decide first asks every counter and only then charges any, so that a refusal
// by one costs nothing against the others.
func decide(now int64, ops []Op, drafts []draft, out []Decision) error {
	enforcedFit, allFit, storeFull := true, true, false
	for i := range ops {
		op, d := &ops[i], &drafts[i]
		d.judgeBy(&op.Limit)
		d.open(now)
		if op.Action != Take {
			continue
		}
		if !d.fits(op.Cost) {
			allFit = false
			enforcedFit = enforcedFit && op.DryRun
		}
		storeFull = storeFull || !op.DryRun && d.homeless()
	}
	if enforcedFit && storeFull {
		return ErrFull
	}

	for i := range ops {
		op, d := &ops[i], &drafts[i]
		d.dryRun = op.DryRun
		out[i] = Decision{Allowed: true}
		switch op.Action {
		case Take:
			if allFit || enforcedFit && !op.DryRun {
				d.admit(now, op.Cost, &out[i])
			} else {
				d.refuse(now, op.Cost, op.Limit.CountRefused, &out[i])
			}
		case Peek:
			out[i].Allowed = d.fits(op.Cost)
			out[i].RetryAfter = d.waitFor(now, d.capacity-op.Cost)
			d.close(now, &out[i])
		case Settle:
			d.makeRoomForMark(now)
			d.settle(now, op.Ticket, op.Cost)
			d.close(now, &out[i])
		case Reset:
			d.restart(now, 0)
			d.close(now, &out[i])
		}
	}
	return nil
}

// A draft is the working copy of one op's counter while its shard is locked.
type draft struct {
	counter
	id       counterID
	shard    *shard
	stored   *entry // nil for a key that the shard does not hold
	position int
	refused  bool
	dryRun   bool
}

// open loads the counter and brings it up to now.
func (d *draft) open(now int64) {
	e, position := d.shard.find(d.id)
	if e == nil {
		d.at = now
		return
	}
	d.stored, d.position = e, position
	if d.shape == sliding {
		d.older = d.shard.log(position)
	}
	switch {
	case e.expired(now):
		d.restart(max(now, e.at), 0)
	case e.shape != d.shape:
		d.restart(e.at, e.used)
	default:
		d.at, d.used, d.part, d.refused = e.at, e.used, e.part, e.refused
	}
	d.advance(now)
}

// homeless reports whether the key is new and its shard has no room for it.
func (d *draft) homeless() bool {
	return d.stored == nil && d.shard.full()
}

func (d *draft) admit(now, cost int64, out *Decision) {
	if d.shape == sliding {
		d.makeRoomForMark(now)
		d.mark(now, cost)
	}
	d.used += cost
	out.Allowed = true
	if d.used > d.burst && cost > 0 {
		out.Delay = d.waitFor(now, d.burst)
	}
	out.Ticket = Ticket{Cost: cost, Until: d.close(now, out)}
}

// refuse answers a take that this counter, or another of its batch, has no room
// for.
func (d *draft) refuse(now, cost int64, counts bool, out *Decision) {
	out.Allowed = d.fits(cost)
	d.refused = d.refused || !out.Allowed && !d.dryRun
	if counts {
		d.makeRoomForMark(now)
		d.chargeRefused(now, cost)
	}
	out.RetryAfter = d.waitFor(now, d.capacity-cost)
	d.close(now, out)
}

// close saves the counter, describes it in out and returns when it is whole.
func (d *draft) close(now int64, out *Decision) (wholeAt int64) {
	var expires uint32
	wholeAt = now
	if d.used > 0 {
		wholeAt = d.freeAt(d.used)
		expires = uint32(min(uint64(wholeAt+second-1)/second, endOfTime))
		if d.stored == nil && !d.shard.full() {
			d.stored = d.shard.insert(d.id)
		}
	}
	if e := d.stored; e != nil {
		e.at, e.used, e.part = d.at, d.used, d.part
		e.expires, e.shape, e.spent, e.refused = expires, d.shape, spentRank(d.used, d.capacity), d.refused
	}

	out.Limit = max(d.rate, d.burst)
	out.ResetAfter = time.Duration(wholeAt-now) * time.Microsecond
	if out.Remaining = max(0, d.burst-d.used); out.Remaining == 0 {
		out.RefillAfter = d.waitFor(now, d.burst-1)
	}
	return wholeAt
}

func (d *draft) makeRoomForMark(now int64) {
	if d.shape == sliding && !d.older.hasRoom() && d.startsMark(now) {
		d.older = d.shard.growLog(d.position)
	}
}
