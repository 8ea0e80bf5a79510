package counter

// rollOver empties a fixed window that has ended.
func (c *counter) rollOver(now int64) {
	if now >= c.windowEnd() {
		c.used = 0
	}
	c.at = max(c.at, now)
}

func (c *counter) windowEnd() int64 {
	return c.at - c.at%c.window + c.window
}
