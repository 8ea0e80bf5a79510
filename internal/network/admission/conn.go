package admission

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A Socket is a TCP connection.
type Socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// A State is what a connection is doing.
type State int

// The states of a connection.
const (
	New       State = iota // a request may be on its way
	Receiving              // part of a request has arrived
	Active                 // a request is being served
	Idle                   // between requests
)

// A Conn is a caller's connection. It stays in its table until it is closed and
// its requests have released what they hold, or until it is evicted.
type Conn struct {
	Socket
	table  *Table
	caller *caller
	peer   netip.Addr
	ctx    context.Context
	cancel context.CancelFunc

	writeDeadline atomic.Pointer[time.Time]

	mu      sync.Mutex
	state   State
	since   time.Duration // when the state changed or the caller last made progress
	waits   int           // reads and writes that are waiting for the caller
	pins    int
	own     Cost // the part of held that Close releases
	held    Cost
	closed  bool
	removed bool
}

// Of returns the Conn that conn is or lies on. Each layer between them must have a
// NetConn method, as [crypto/tls.Conn] does.
func Of(conn net.Conn) *Conn {
	for {
		layer, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			c, _ := conn.(*Conn)
			return c
		}
		conn = layer.NetConn()
	}
}

// Context ends when the connection leaves its table. Work that is still in
// progress then has been evicted, and must stop.
func (c *Conn) Context() context.Context { return c.ctx }

// Peer returns the address at the connection's other end.
func (c *Conn) Peer() netip.Addr { return c.peer }

// SetState notes what the connection is doing now.
func (c *Conn) SetState(state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != state {
		c.state = state
		c.since = c.table.clock()
	}
}

// BeginWait notes that a request is waiting for its caller to send or to read.
func (c *Conn) BeginWait() { c.addWaits(1) }

// EndWait ends what BeginWait began.
func (c *Conn) EndWait() { c.addWaits(-1) }

func (c *Conn) addWaits(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waits += n
	c.since = c.table.clock()
}

// Pin keeps the connection from being evicted until Unpin.
func (c *Conn) Pin() { c.addPins(1) }

// Unpin ends what Pin began.
func (c *Conn) Unpin() { c.addPins(-1) }

func (c *Conn) addPins(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pins += n
}

// Hold takes what new work costs, and reports whether there was room. It leaves an
// eighth of the table free, so that work which has begun can finish.
func (c *Conn) Hold(cost Cost) bool {
	t := c.table
	return c.hold(cost, Cost{t.descriptors.Size() / 8, t.memory.Size() / 8})
}

// HoldToFinish is Hold for work that has begun. It may use the whole table.
func (c *Conn) HoldToFinish(cost Cost) bool { return c.hold(cost, Cost{}) }

// HoldUntilClosed is Hold for what the connection itself costs. Close releases it.
func (c *Conn) HoldUntilClosed(cost Cost) bool {
	if !c.Hold(cost) {
		return false
	}
	c.mu.Lock()
	closed := c.closed
	c.own = c.own.plus(cost)
	c.mu.Unlock()
	if closed {
		c.Release(cost)
	}
	return !closed
}

func (c *Conn) hold(cost, margin Cost) bool {
	t := c.table
	if !c.take(descriptors, cost.Descriptors, margin.Descriptors) {
		return false
	}
	if !c.take(memory, cost.Bytes, margin.Bytes) {
		t.descriptors.Release(cost.Descriptors)
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count(cost)
	if c.removed {
		c.giveBack(cost)
	}
	return !c.removed
}

// Release gives back what Hold or HoldToFinish took. An eviction has done so already.
func (c *Conn) Release(cost Cost) {
	c.mu.Lock()
	if c.removed {
		c.mu.Unlock()
		return
	}
	c.giveBack(cost)
	last := c.closed && c.held == Cost{}
	c.removed = last
	c.mu.Unlock()
	if last {
		c.table.remove(c)
	}
}

// count adds to what the connection and its caller hold. It needs c.mu.
func (c *Conn) count(cost Cost) {
	c.held = c.held.plus(cost)
	c.caller.descriptors.Add(cost.Descriptors)
	c.caller.bytes.Add(cost.Bytes)
}

// giveBack needs c.mu.
func (c *Conn) giveBack(cost Cost) {
	c.count(Cost{-cost.Descriptors, -cost.Bytes})
	c.table.descriptors.Release(cost.Descriptors)
	c.table.memory.Release(cost.Bytes)
}

func (c Cost) plus(other Cost) Cost {
	return Cost{c.Descriptors + other.Descriptors, c.Bytes + other.Bytes}
}

// Close closes the connection. Its requests keep what they hold until they end.
func (c *Conn) Close() error {
	err := c.Socket.Close()
	c.mu.Lock()
	first, own := !c.closed, c.own
	c.closed = true
	c.mu.Unlock()
	if first {
		c.table.open.Add(-1)
		c.Release(own)
	}
	return err
}
