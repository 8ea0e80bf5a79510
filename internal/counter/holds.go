package counter

// Holds are open reservations, or the slots of a concurrency limit. They are kept as a
// sliding window of one microsecond, with an event at the end of each lease. No two
// leases end at the same time, so that time identifies the hold.

func (o *operation) initHolds() {
	o.holds.id = o.counter.id.holdsID()
	o.holds.shard = o.shard
	o.holds.readOnly = o.counter.readOnly
	o.holds.kind = Holds
	o.holds.window = 1
}

// shortenLeases deals with slots that would outlast a new lease, as after a clock that
// ran ahead. It makes them all end when a new lease would.
func (o *operation) shortenLeases() {
	leaseEnd := o.now + o.Limit.Lease
	if o.holds.used > 0 && o.holds.at > leaseEnd+clockSlack {
		o.holds.restart(leaseEnd, o.holds.used)
	}
}

// runOnSlots carries out an op under a concurrency limit.
func (o *operation) runOnSlots(admitted bool, out *Decision) {
	slots := o.Limit.Capacity
	asksForRoom := o.Action == Take || o.Action == Peek
	switch {
	case o.Action == Take && admitted:
		out.Ticket = o.takeSlots(o.Cost)
	case o.Action == Renew:
		out.Ticket = o.takeSlots(o.Ticket.Cost)
	case asksForRoom && o.Cost > slots:
		out.Allowed = false
		out.RetryAfter = never
	case asksForRoom && !o.fits:
		out.Allowed = false
		out.Busy = true
		out.RetryAfter = busyRetry
	}

	out.Limit = slots
	out.Used = o.holds.used
	out.Remaining = max(0, slots-o.holds.used)
	if out.Used > 0 {
		out.ResetAfter = busyRetry
	}
	if out.Remaining == 0 {
		out.RefillAfter = busyRetry
	}
}

func (o *operation) takeSlots(units int64) Ticket {
	return Ticket{Cost: units, Hold: o.addHold(o.now+o.Limit.Lease, units)}
}

// addReservation holds a ticket's cost for one lease, or until its charge stops
// counting if that is sooner.
func (o *operation) addReservation(ticket Ticket) (hold int64) {
	leaseEnd := min(ticket.Until, o.now+o.Limit.Lease)
	return o.addHold(leaseEnd, ticket.Cost)
}

// addHold returns the time that identifies the new hold.
func (o *operation) addHold(leaseEnd, units int64) (hold int64) {
	if units == 0 {
		return 0
	}
	if o.holds.used == 0 {
		o.holds.restart(0, 0)
	}
	leaseEnd = max(leaseEnd, o.holds.at+1)
	o.holds.makeRoomForEvent(leaseEnd)
	o.holds.charge(leaseEnd, units)
	return leaseEnd
}

// releaseHold ends the hold behind the op's ticket.
func (o *operation) releaseHold() {
	if o.Ticket.Hold != 0 && o.holds.used > 0 {
		o.holds.refundEvent(o.Ticket.Hold, o.Ticket.Cost)
	}
}

// fitsWithoutHolds reports whether the cost would fit if every open reservation were
// refunded.
func (o *operation) fitsWithoutHolds() bool {
	settled := max(0, o.counter.used-o.holds.used)
	return settled+o.roomNeeded() <= o.counter.capacity
}

func (o *operation) saveHolds() {
	if o.holds.stored != nil || o.holds.used > 0 {
		o.holds.pinned = true
		o.holds.save(o.now)
	}
}
