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
	ctx    context.Context
	cancel context.CancelFunc

	withTLS           bool
	awaitsProxyHeader bool

	// A PROXY header changes these, before the first request and under both c.mu and
	// the table's lock.
	caller *caller
	peer   netip.Addr
	source netip.AddrPort // as the header gave it

	writeDeadline atomic.Pointer[time.Time]
	isMultiplexed atomic.Bool

	mu              sync.Mutex
	state           State
	lastProgress    time.Duration // on the table's clock: the last change of state, or progress by the caller
	waits           int           // reads and writes that are waiting for the caller
	pins            int           // calls of Pin that Unpin has not yet undone
	held            Cost
	heldUntilClosed Cost // the part of held that Close releases
	closed          bool
	removed         bool // from the table
}

// Of returns the Conn that conn is, or that it wraps. Each layer between them must have a
// NetConn method, as [crypto/tls.Conn] does.
func Of(conn net.Conn) *Conn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			c, _ := conn.(*Conn)
			return c
		}
		conn = wrapper.NetConn()
	}
}

// Context is cancelled when the connection leaves its table. If work is still in
// progress at that point, the connection has been evicted and the work must stop.
func (c *Conn) Context() context.Context { return c.ctx }

// Peer returns the address at the connection's other end, or the one that its PROXY
// header has named.
func (c *Conn) Peer() netip.Addr { return c.peer }

// SetState notes what the connection is doing now.
func (c *Conn) SetState(state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != state {
		c.state = state
		c.lastProgress = c.table.clock()
	}
}

// BeginWait notes that a request is waiting for its caller to send or to read.
func (c *Conn) BeginWait() { c.addWaits(1) }

// EndWait notes that the wait which BeginWait announced is over.
func (c *Conn) EndWait() { c.addWaits(-1) }

func (c *Conn) addWaits(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waits += n
	c.lastProgress = c.table.clock()
}

func (c *Conn) noteProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastProgress = c.table.clock()
}

// Pin keeps the connection from being evicted until Unpin.
func (c *Conn) Pin() { c.addPins(1) }

// Unpin undoes one call of Pin.
func (c *Conn) Unpin() { c.addPins(-1) }

func (c *Conn) addPins(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pins += n
}

// Close closes the connection. Its requests keep what they hold until they end.
func (c *Conn) Close() error {
	err := c.Socket.Close()
	c.mu.Lock()
	wasOpen := !c.closed
	cost := c.heldUntilClosed
	c.closed = true
	c.mu.Unlock()
	if wasOpen {
		c.table.open.Add(-1)
		c.Release(cost)
	}
	return err
}
