package noren

func (c *counter) rollOver(now int64) {
	if now >= c.windowEnd() {
		c.used = 0
	}
	c.at = max(c.at, now)
}

func (c *counter) windowEnd() int64 {
	return c.at - c.at%c.window + c.window
}

// enterPeriod is rollOver for a quota. It remembers its period's end, so that a
// clock which steps back into an earlier period changes nothing.
func (c *counter) enterPeriod(now int64) {
	if now < c.at && c.part > c.at {
		return
	}
	if c.at < c.periodStart {
		c.used = 0
	}
	c.at, c.part = now, c.periodEnd
}
