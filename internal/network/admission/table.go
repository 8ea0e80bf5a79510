// Package admission shares a process's file descriptors and memory among its callers.
//
// Each connection holds a part of both, for itself and for its requests. When either
// runs out, a connection is evicted to make room (evict.go). If none may be
// evicted, the new connection or request is refused.
package admission

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/request"
)

// A Table knows the open connections of all callers, and what each holds.
// Only opening, closing and evicting a connection take its lock.
type Table struct {
	descriptors  *budget.Budget
	memory       *budget.Budget
	stallTimeout time.Duration
	clock        func() time.Duration // the time since the table was made
	settings     atomic.Pointer[settings]

	open      atomic.Int64
	evictions atomic.Int64
	refusals  atomic.Int64

	mu      sync.Mutex
	callers map[netip.Prefix]*caller
}

// settings are what a reload of the config can change.
type settings struct {
	proxies    request.Proxies
	ipv6Prefix int
}

func (s *settings) isProxy(c *Conn) bool { return s.proxies.TrustsPeer(c.peer, c.IsRelayed()) }

// networkOf returns the addresses that count as the same caller as c's peer.
func (s *settings) networkOf(c *Conn) netip.Prefix {
	if s.isProxy(c) {
		return netip.PrefixFrom(c.peer, c.peer.BitLen())
	}
	return request.NetworkOf(c.peer, s.ipv6Prefix)
}

// A caller is an IPv4 address or an IPv6 network, with the total that its connections hold.
type caller struct {
	network     netip.Prefix
	conns       map[*Conn]struct{} // guarded by the table's lock
	descriptors atomic.Int64
	bytes       atomic.Int64
}

func (c *caller) holds(r resource) int64 {
	if r == descriptors {
		return c.descriptors.Load()
	}
	return c.bytes.Load()
}

// NewTable returns a table that shares out a number of file descriptors, and the bytes
// of a memory budget. A write to one of its connections fails if the caller reads
// nothing for stallTimeout.
func NewTable(descriptors int64, memory *budget.Budget, stallTimeout time.Duration) *Table {
	started := time.Now()
	t := &Table{
		descriptors:  budget.New(descriptors),
		memory:       memory,
		stallTimeout: stallTimeout,
		clock:        func() time.Duration { return time.Since(started) },
		callers:      map[netip.Prefix]*caller{},
	}
	t.Configure(request.Proxies{}, request.DefaultIPv6Prefix)
	return t
}

// Configure names the trusted proxies, and how much of an IPv6 address is one caller.
func (t *Table) Configure(proxies request.Proxies, ipv6Prefix int) {
	t.settings.Store(&settings{proxies: proxies, ipv6Prefix: ipv6Prefix})
}

// Memory returns the budget that the table's connections hold their bytes from.
func (t *Table) Memory() *budget.Budget { return t.memory }

func (t *Table) budgetOf(r resource) *budget.Budget {
	if r == descriptors {
		return t.descriptors
	}
	return t.memory
}

// add enters a new connection, which holds nothing yet, in the table.
func (t *Table) add(ctx context.Context, socket Socket, peer netip.Addr) *Conn {
	c := &Conn{Socket: socket, table: t, peer: peer, lastProgress: t.clock()}
	c.ctx, c.cancel = context.WithCancel(ctx)
	t.open.Add(1)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.joinCallerLocked(c)
	return c
}

func (t *Table) joinCallerLocked(c *Conn) {
	network := t.settings.Load().networkOf(c)
	if t.callers[network] == nil {
		t.callers[network] = &caller{network: network, conns: map[*Conn]struct{}{}}
	}
	c.caller = t.callers[network]
	c.caller.conns[c] = struct{}{}
}

func (t *Table) remove(c *Conn) {
	c.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaveCallerLocked(c)
}

func (t *Table) leaveCallerLocked(c *Conn) {
	delete(c.caller.conns, c)
	if len(c.caller.conns) == 0 {
		delete(t.callers, c.caller.network)
	}
}

// Stats are a table's figures.
type Stats struct {
	Open      int64 // connections
	Evictions int64 // since the start
	Refusals  int64 // since the start
	Size      Cost
	Used      Cost
}

// Stats returns the table's current figures.
func (t *Table) Stats() Stats {
	return Stats{
		Open:      t.open.Load(),
		Evictions: t.evictions.Load(),
		Refusals:  t.refusals.Load(),
		Size:      Cost{Descriptors: t.descriptors.Size(), Bytes: t.memory.Size()},
		Used:      Cost{Descriptors: t.descriptors.Used(), Bytes: t.memory.Used()},
	}
}
