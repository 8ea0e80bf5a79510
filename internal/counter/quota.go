package counter

import "slices"

// A quota's limit may change from one length of period to another, as when a
// client changes plans. So that no such change gives anything back, the counter
// keeps a count for each length that it has been used under, and every charge
// goes to all of them. The count for the present limit is the counter's own.

// A PeriodCount is what a quota has used under one length of period.
type PeriodCount struct {
	// ChargedAt is the time of the last charge, and End that of the period's end.
	// If ChargedAt is the later, Used is what has been charged since End.
	ChargedAt, End int64
	Used           int64

	// LengthCode tells lengths of period apart. It is 0 in a count that was saved in
	// format 1, which did not record it.
	LengthCode uint8
}

// owns reports whether count is the one for periods of this length.
func (p *period) owns(count PeriodCount) bool {
	return count.LengthCode == p.lengthCode || (count.LengthCode == 0 && count.End == p.end)
}

func (c *counter) periodCount() PeriodCount {
	return PeriodCount{ChargedAt: c.at, End: c.periodEnd, Used: c.used, LengthCode: c.lengthCode}
}

// enterPeriod brings a quota up to now. A running period keeps its end even if the
// calendar has changed, or the clock has stepped back into an earlier period.
func (c *counter) enterPeriod(now int64) {
	count := c.periodCount()
	if !c.period.owns(count) {
		count = c.switchPeriod(count, now)
	}
	switch {
	case count.Used == 0:
		count.End = c.period.end
	case count.End <= now:
		if count.ChargedAt < max(count.End, c.period.start) {
			count.Used = 0
		}
		count.End = c.period.end
	case count.End > now+c.period.maxLength+clockSlack: // as after a clock that ran ahead
		count.ChargedAt = now
		count.End = c.period.end
	}
	c.at = count.ChargedAt
	c.used = count.Used
	c.periodEnd = count.End
	c.lengthCode = c.period.lengthCode
}

// enterOtherPeriods brings the counts for op's other periods up to now too, so
// that a charge or a refund lands in the right period of each.
func (c *counter) enterOtherPeriods(now int64, op *Op) {
	own := c.period
	for i := range op.OtherCalendars {
		c.period = op.OtherCalendars[i].periodAt(now)
		if c.period.lengthCode == own.lengthCode {
			continue
		}
		c.enterPeriod(now)
		if op.Action == Settle && c.period.start > op.Ticket.At {
			c.newerPeriods = append(c.newerPeriods, c.period.lengthCode)
		}
	}
	c.period = own
	c.enterPeriod(now)
}

// switchPeriod sets the last limit's count aside, and returns the present one's.
func (c *counter) switchPeriod(last PeriodCount, now int64) PeriodCount {
	c.otherPeriods = append(c.otherPeriods, last)
	i := slices.IndexFunc(c.otherPeriods, c.period.owns)
	if i < 0 {
		return c.firstCount(now)
	}
	count := c.otherPeriods[i]
	c.otherPeriods = slices.Delete(c.otherPeriods, i, i+1)
	return count
}

// firstCount starts a new length of period with all that may have been spent
// within it. If a running period ends a little later, it takes over that end, so
// that a change from a month to 30 days renews nothing early.
func (c *counter) firstCount(now int64) PeriodCount {
	count := PeriodCount{ChargedAt: now, End: c.period.end}
	for _, other := range c.otherPeriods {
		if other.Used == 0 || other.ChargedAt < c.period.start {
			continue
		}
		count.Used = max(count.Used, other.Used)
		if other.End <= now+c.period.maxLength {
			count.End = max(count.End, other.End)
		}
	}
	return count
}

// changeOtherPeriods passes a charge, or a refund if negative, on to the counts
// for other lengths of period. A refund goes only where its charge still counts.
func (c *counter) changeOtherPeriods(now, units int64) {
	for i := range c.otherPeriods {
		other := &c.otherPeriods[i]
		ended := other.End <= now
		switch {
		case units > 0:
			if ended && other.ChargedAt < other.End {
				other.Used = 0
			}
			other.ChargedAt = max(other.ChargedAt, now)
			other.Used = min(other.Used+units, maxUsed)
		case !ended && !slices.Contains(c.newerPeriods, other.LengthCode):
			other.Used = max(other.Used+units, 0)
		}
	}
}

// otherPeriodsEnd returns until when the counts for other lengths are needed.
func (c *counter) otherPeriodsEnd() (end int64) {
	for _, other := range c.otherPeriods {
		if other.Used > 0 {
			end = max(end, other.End)
		}
	}
	return end
}
