package admission

// Hold reserves what new work costs, evicting other connections if it must, and
// reports whether there was room. It leaves an eighth of the table free, so that work
// which has begun can finish.
func (c *Conn) Hold(cost Cost) bool { return c.hold(cost, c.table.marginForNewWork()) }

func (t *Table) marginForNewWork() Cost {
	return Cost{Descriptors: t.descriptors.Size() / 8, Bytes: t.memory.Size() / 8}
}

// HoldToFinish is like Hold, for work that has begun. It may use the whole table.
func (c *Conn) HoldToFinish(cost Cost) bool { return c.hold(cost, Cost{}) }

// HoldUntilClosed is like Hold, for what the connection itself costs. Close releases it.
func (c *Conn) HoldUntilClosed(cost Cost) bool {
	return c.holdUntilClosed(cost, c.table.marginForNewWork())
}

func (c *Conn) holdUntilClosed(cost, margin Cost) bool {
	if !c.hold(cost, margin) {
		return false
	}
	c.mu.Lock()
	closed := c.closed
	c.heldUntilClosed = c.heldUntilClosed.plus(cost)
	c.mu.Unlock()
	if closed {
		c.Release(cost) // Close came too early to do it
		return false
	}
	return true
}

// hold reserves cost, provided that margin stays free.
func (c *Conn) hold(cost, margin Cost) bool {
	if !c.takeOrEvict(descriptors, cost.Descriptors, margin.Descriptors) {
		return false
	}
	if !c.takeOrEvict(memory, cost.Bytes, margin.Bytes) {
		c.table.descriptors.Release(cost.Descriptors)
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addHeldLocked(cost)
	if c.removed {
		c.releaseLocked(cost)
		return false
	}
	return true
}

// Release gives back what Hold or HoldToFinish reserved. After an eviction it does
// nothing, because that has released everything.
func (c *Conn) Release(cost Cost) {
	c.mu.Lock()
	if c.removed {
		c.mu.Unlock()
		return
	}
	c.releaseLocked(cost)
	finished := c.closed && c.held.isZero()
	c.removed = finished
	c.mu.Unlock()
	if finished {
		c.table.remove(c)
	}
}

// addHeldLocked adds to what the connection and its caller hold. c.mu must be locked.
func (c *Conn) addHeldLocked(cost Cost) {
	c.held = c.held.plus(cost)
	c.caller.descriptors.Add(cost.Descriptors)
	c.caller.bytes.Add(cost.Bytes)
}

// releaseLocked returns cost to the table. c.mu must be locked.
func (c *Conn) releaseLocked(cost Cost) {
	c.addHeldLocked(cost.negated())
	c.table.descriptors.Release(cost.Descriptors)
	c.table.memory.Release(cost.Bytes)
}
