package counter

// A sliding window remembers each charge as an event. The newest event is in the count
// and the others are in a log, so a key that is seen once needs no log.
const (
	// exactEvents is how many charges a window keeps apart.
	exactEvents = 1024

	// Beyond exactEvents, the window is cut into this many slices. The charges within
	// a slice share one event, which has the time of the last of them.
	windowSlices = 1000
)

// slide drops the events that have left the window.
func (c *counter) slide(now int64) {
	if c.at+c.window <= now {
		c.restart(c.at, 0)
		return
	}
	for _, e := range c.log.live() {
		if e.at+c.window > now {
			break
		}
		c.used -= e.units
		c.log.head++
	}
}

// slidOutAt returns when so many units will have left the window.
func (c *counter) slidOutAt(units int64) int64 {
	if units <= c.used-c.newestUnits {
		for _, e := range c.log.live() {
			units -= e.units
			if units <= 0 {
				return e.at + c.window
			}
		}
	}
	return c.at + c.window
}

// addEvent records a charge. If the charge has to join the newest event, the units of
// that event are freed late, never early.
func (c *counter) addEvent(now, cost int64) {
	if cost == 0 {
		return
	}
	if c.startsEvent(now) && c.log.hasRoom() {
		c.log.events = append(c.log.events, event{at: c.at, units: c.newestUnits})
		c.newestUnits = 0
	}
	c.at = max(c.at, now)
	c.newestUnits += cost
}

func (c *counter) lacksRoomForEvent(now int64) bool {
	return !c.log.hasRoom() && c.startsEvent(now)
}

// startsEvent reports whether a charge made now should be kept apart from the newest
// event. It is false for a counter that has no events.
func (c *counter) startsEvent(now int64) bool {
	if c.newestUnits == 0 || now <= c.at {
		return false
	}
	if len(c.log.live())+1 < exactEvents {
		return true
	}
	length := c.sliceLength()
	return now >= c.at-c.at%length+length // in a later slice
}

func (c *counter) sliceLength() int64 {
	return (c.window + windowSlices - 1) / windowSlices
}

// refundEvent refunds units of the charge made at the given time. An event moves only
// forward and within its slice, so no other event can hold that charge.
func (c *counter) refundEvent(chargedAt, units int64) {
	sliceEnd := chargedAt + c.sliceLength()
	logged := c.log.live()
	i := firstEventFrom(logged, chargedAt)
	switch {
	case i < len(logged) && logged[i].at < sliceEnd:
		units = min(units, logged[i].units)
		c.used -= units
		logged[i].units -= units
		if logged[i].units == 0 {
			c.log.remove(i)
		}
	case i == len(logged) && chargedAt <= c.at && c.at < sliceEnd:
		c.refundNewest(units)
	}
}

// refundNewest refunds units of the newest event. If none are left, the last event of
// the log becomes the newest.
func (c *counter) refundNewest(units int64) {
	units = min(units, c.newestUnits)
	c.used -= units
	c.newestUnits -= units
	logged := c.log.live()
	if c.newestUnits == 0 && len(logged) > 0 {
		last := len(logged) - 1
		c.at = logged[last].at
		c.newestUnits = logged[last].units
		c.log.remove(last)
	}
}

// dropOldest frees so many units early, the oldest first.
func (c *counter) dropOldest(units int64) {
	c.used -= units
	logged := c.log.live()
	for i := range logged {
		if logged[i].units > units {
			logged[i].units -= units
			return
		}
		units -= logged[i].units
		c.log.head++
	}
	c.newestUnits -= units
}
