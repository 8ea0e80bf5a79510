package counter

import "time"

const (
	// busyRetry is the wait given when room may appear at any moment.
	busyRetry = time.Second

	// entriesPerOp counts an op's counter, its holds and its ban.
	entriesPerOp = 3
)

// An operation is an [Op] in progress, with all that it may touch: the counter, the
// holds on it and its ban. Those are three entries of one shard. A concurrency limit
// has only the holds.
type operation struct {
	*Op
	now   int64
	shard *shard

	counter   workingCopy
	holds     workingCopy
	ban       ban
	storedBan *entry // nil if the shard has none, or the op does not need it

	account *account // nil unless the table keeps rows for the op

	fits bool // whether there is room for the op's cost
}

// init readies the operation for op. The shard need not be locked yet.
func (o *operation) init(t *Table, now int64, op *Op) {
	id := t.idOf(op.Name, op.Key)
	*o = operation{}
	o.Op = op
	o.now = now
	o.shard = t.shardOf(id)

	o.counter.id = id
	o.counter.shard = o.shard
	o.counter.readOnly = op.Action == Peek
	o.counter.setLimit(&op.Limit.Numbers)
	if op.Limit.Calendar != nil {
		o.counter.period = op.Limit.Calendar.periodAt(now)
	}
	o.initHolds()
}

func (o *operation) hasAccount() bool { return o.account != nil && o.account.isOpen }

func (o *operation) isConcurrency() bool { return o.Limit.Kind == Holds }

// load reads the entries from the locked shard, and finds out whether the cost fits.
func (o *operation) load() {
	o.holds.load(o.now)
	if o.isConcurrency() {
		o.shortenLeases()
		o.fits = o.holds.used+o.Cost <= o.Limit.Capacity
		return
	}
	o.counter.load(o.now)
	if len(o.OtherCalendars) > 0 {
		o.counter.enterOtherPeriods(o.now, o.Op)
	}
	if o.account != nil {
		o.openAccount()
	}
	if o.needsBan() {
		o.loadBan()
	}
	o.fits = o.counter.fits(o.roomNeeded()) && o.now >= o.ban.bannedUntil
}

// cannotInsert reports whether a charge would need an entry that there is no room for.
func (o *operation) cannotInsert() bool {
	if o.isConcurrency() {
		return o.holds.cannotInsert()
	}
	return o.counter.cannotInsert()
}

// run carries out a loaded operation, and saves what it has changed. A take is
// charged only if it is admitted.
func (o *operation) run(admitted bool, out *Decision) {
	*out = Decision{Allowed: true}
	if o.Action == Settle || o.Action == Renew {
		o.releaseHold()
	}
	if o.Action == Reset {
		o.counter.restart(o.now, 0)
		o.holds.restart(o.holds.at, 0)
		o.saveBan(ban{})
	}
	if o.isConcurrency() {
		o.runOnSlots(admitted, out)
	} else {
		o.runOnCounter(admitted, out)
	}
	o.saveHolds()
}

func (o *operation) runOnCounter(admitted bool, out *Decision) {
	switch {
	case o.Action == Take && admitted:
		o.admit(out)
	case o.Action == Take || o.Action == Peek:
		o.refuse(out)
	case o.Action == Settle && (o.isLate(&o.counter.counter) || o.settlesClearedCharge()):
		o.finish(out) // the counter no longer has the charge, so this concerns only its row
	case o.Action == Settle:
		o.counter.makeRoomForEvent(o.now)
		o.counter.settle(o.now, o.Ticket, o.Cost)
		o.finish(out)
	case o.Action == Renew:
		o.finish(out)
		out.Ticket = o.Ticket
		if o.Ticket.Until > o.now {
			out.Ticket.Hold = o.addReservation(o.Ticket)
		}
	default:
		o.finish(out)
	}
	if o.ban.bannedUntil > o.now {
		o.describeBan(out)
	}
}

// finish saves the counter and describes it in out. It returns when the limit will
// have fully reset.
func (o *operation) finish(out *Decision) (resetAt int64) {
	resetAt = o.counter.save(o.now)
	o.counter.describe(o.now, resetAt, out)
	return resetAt
}

// admit charges a take, and gives it a ticket.
func (o *operation) admit(out *Decision) {
	c := &o.counter
	c.makeRoomForEvent(o.now)
	c.charge(o.now, o.Cost)
	if c.used > c.burst && o.Cost > 0 {
		overdrawn := o.Cost - o.roomNeeded() // is for later requests to wait out
		out.Delay = c.waitFor(o.now, c.burst+overdrawn)
	}
	resetAt := o.finish(out)

	out.Ticket.Cost = o.Cost
	out.Ticket.Until = resetAt
	if c.kind == Quota {
		out.Ticket.At = o.now
	}
	if o.Account != nil {
		out.Ticket.Until = c.periodEnd // even for a cost of 0, since it finds the row
	}
	if o.Reserve {
		out.Ticket.Hold = o.addReservation(out.Ticket)
	}
}

// refuse answers a take that this counter, or another of its batch, has no room for.
// It also answers a peek.
func (o *operation) refuse(out *Decision) {
	c := &o.counter
	isTake := o.Action == Take
	deservesBan := isTake && !o.fitsWithoutHolds()
	if isTake && !o.fits && !o.DryRun {
		c.pinned = true // eviction would let the refused caller in
	}
	if isTake && o.Limit.CountRefused {
		c.makeRoomForEvent(o.now)
		c.chargeRefused(o.now, o.roomNeeded())
	}
	out.Allowed = o.fits
	out.RetryAfter = c.waitFor(o.now, c.capacity-o.roomNeeded())
	o.finish(out)

	if out.RetryAfter > 0 && o.fitsWithoutHolds() {
		out.Busy = true
		out.RetryAfter = min(out.RetryAfter, busyRetry)
	}
	if deservesBan {
		o.startBan()
	}
}
