package counter

import "time"

// maxUsed is four times noren.MaxAmount. It keeps the deepest debt, plus one more
// cost, below 2^53, where Lua's numbers are exact.
const maxUsed = 4_000_000_000_000_000

// A counter is one key's count, together with the numbers of its limit. Its methods
// are the algorithms, which depend on nothing but that state, the time and the cost.
type counter struct {
	count
	log *eventLog // the events before the newest; may be nil

	kind     Kind
	rate     int64
	window   int64
	burst    int64
	capacity int64

	// Only a quota has these.
	period       period // that the limit's calendar gives for the present
	lengthCode   uint8  // of the period that the count is for
	otherPeriods []PeriodCount
	newerPeriods []uint8 // length codes of those that began after the charge being settled
}

func (c *counter) setLimit(l *Numbers) {
	c.kind = l.Kind
	c.rate = l.Rate
	c.window = l.Window
	c.burst = l.Burst
	c.capacity = l.Capacity
}

func (c *counter) hasEvents() bool { return c.kind == Sliding || c.kind == Holds }

// restart forgets all history, and counts the used units as charged at the given time.
func (c *counter) restart(at, used int64) {
	c.count = count{at: at, used: used}
	c.lengthCode = c.period.lengthCode
	c.otherPeriods = nil
	c.log.clear()
	if c.hasEvents() {
		c.newestUnits = used
	} else if c.kind == Quota {
		c.periodEnd = c.period.end
		if at < c.period.start {
			c.used = 0
		}
	}
}

// advance frees the units that have stopped counting by now. Time that runs backwards
// frees nothing. What was charged while the clock ran ahead counts as charged now.
func (c *counter) advance(now int64) {
	if c.at > now+clockSlack && c.kind.isRate() {
		c.restart(now, c.used)
	}
	switch c.kind {
	case Bucket:
		c.refill(now)
	case Fixed:
		c.rollOver(now)
	case Quota:
		c.enterPeriod(now)
	default:
		c.slide(now)
	}
}

// freeAt returns when the given number of used units will have become free.
func (c *counter) freeAt(units int64) int64 {
	switch c.kind {
	case Bucket:
		return c.refilledAt(units)
	case Fixed:
		return c.windowEnd()
	case Quota:
		return c.periodEnd
	default:
		return c.slidOutAt(units)
	}
}

func (c *counter) fits(cost int64) bool {
	return c.used+cost <= c.capacity
}

// charge spends cost, whether or not there is room.
func (c *counter) charge(now, cost int64) {
	cost = min(cost, maxUsed-c.used)
	if c.hasEvents() {
		c.addEvent(now, cost)
	} else if c.kind == Quota && cost > 0 {
		c.at = max(c.at, now)
	}
	c.used += cost
}

// chargeRefused spends cost for a refused request. If the limit is used up, the new
// charge replaces the oldest. So the wait starts again, but never grows longer than
// the limit takes to reset.
func (c *counter) chargeRefused(now, cost int64) {
	ceiling := max(c.capacity, c.used)
	c.charge(now, min(cost, c.capacity))
	excess := c.used - ceiling
	if excess <= 0 {
		return
	}
	if c.kind == Sliding {
		c.dropOldest(excess)
		return
	}
	c.used = ceiling
	c.fraction = 0
}

// settle corrects the charge behind ticket to cost.
func (c *counter) settle(now int64, ticket Ticket, cost int64) {
	refund := ticket.Cost - cost
	if refund <= 0 {
		c.charge(now, -refund)
		return
	}
	if c.used == 0 || ticket.Until <= now {
		return
	}
	switch c.kind {
	case Sliding:
		c.refundEvent(ticket.Until-c.window, refund)
	case Bucket:
		c.refundBucket(ticket.Until, refund)
	default:
		if ticket.Until > c.at {
			c.used -= min(refund, c.used)
		}
	}
}

// waitFor returns how long it takes until no more than level units are used.
func (c *counter) waitFor(now, level int64) time.Duration {
	switch {
	case c.used <= level:
		return 0
	case level < 0:
		return never
	default:
		return timeUntil(now, c.freeAt(c.used-level))
	}
}
