// Package admission shares a process's file descriptors and memory among its callers.
//
// Each connection holds a part of both, for itself and for its requests. When either
// runs out, a connection is evicted to make room (evict.go). If none may be, the
// newcomer is refused.
package admission

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/request"
)

// A Cost is what a connection or a request holds.
type Cost struct{ Descriptors, Bytes int64 }

// What a connection holds by being open: a goroutine's stack, and buffers.
const (
	connectionBytes = 24 << 10
	tlsBytes        = 40 << 10
)

// A Table knows the open connections of all callers, and what each holds.
// Only opening, closing and evicting a connection take its lock.
type Table struct {
	descriptors, memory *budget.Budget
	stallTimeout        time.Duration
	clock               func() time.Duration
	policy              atomic.Pointer[policy]

	open, evictions, refusals atomic.Int64

	mu      sync.Mutex
	callers map[netip.Prefix]*caller
}

type policy struct {
	proxies    request.Proxies
	ipv6Prefix int
}

// A caller is an IPv4 address or an IPv6 network, with what its connections hold.
type caller struct {
	network            netip.Prefix
	conns              map[*Conn]struct{} // guarded by the table's lock
	descriptors, bytes atomic.Int64
}

// NewTable returns a table that hands out so many descriptors, and bytes from memory.
// A write to one of its connections fails if the caller reads nothing for stallTimeout.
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
	t.policy.Store(&policy{proxies, ipv6Prefix})
}

// Memory returns the budget that the table's connections hold their bytes from.
func (t *Table) Memory() *budget.Budget { return t.memory }

// NoRoom is the text of the 503 for a caller that there is no room for.
const NoRoom = "The server has no room for this request now."

// Refusal is that 503 in HTTP/1.1. With its length, a caller has all of it even if
// the close that follows becomes a reset.
var Refusal = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n" +
	"Content-Type: text/plain; charset=utf-8\r\nContent-Length: " + strconv.Itoa(len(NoRoom)+1) + "\r\n\r\n" + NoRoom + "\n"

// Accept returns the next connection to port that there is room for, and refuses
// the others. The connection's context descends from ctx.
func (t *Table) Accept(ctx context.Context, port *net.TCPListener, withTLS bool) (*Conn, error) {
	cost := Cost{Descriptors: 1, Bytes: connectionBytes}
	if withTLS {
		cost.Bytes += tlsBytes
	}
	for {
		tcp, err := port.AcceptTCP()
		if err != nil {
			return nil, err
		}
		remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
		c := t.add(ctx, tcp, request.Plain(remote.AddrPort().Addr()))
		if c.HoldUntilClosed(cost) {
			limitUnsent(tcp)
			return c, nil
		}
		if !withTLS {
			_, _ = io.WriteString(tcp, Refusal) // a new socket has room for it, so this never waits
		}
		_ = c.Close()
	}
}

func (t *Table) add(ctx context.Context, socket Socket, peer netip.Addr) *Conn {
	c := &Conn{Socket: socket, table: t, peer: peer, since: t.clock()}
	c.ctx, c.cancel = context.WithCancel(ctx)
	t.open.Add(1)

	bits := peer.BitLen()
	if p := t.policy.Load(); peer.Is6() && !p.proxies.Trusts(peer) {
		bits = p.ipv6Prefix
	}
	network := netip.PrefixFrom(peer, bits).Masked()

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.callers[network] == nil {
		t.callers[network] = &caller{network: network, conns: map[*Conn]struct{}{}}
	}
	c.caller = t.callers[network]
	c.caller.conns[c] = struct{}{}
	return c
}

func (t *Table) remove(c *Conn) {
	c.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(c.caller.conns, c)
	if len(c.caller.conns) == 0 {
		delete(t.callers, c.caller.network)
	}
}

// Stats are a table's figures.
type Stats struct {
	Open                int64 // connections
	Evictions, Refusals int64 // since the start
	Size, Used          Cost
}

// Stats returns how the table stands.
func (t *Table) Stats() Stats {
	return Stats{
		Open:      t.open.Load(),
		Evictions: t.evictions.Load(),
		Refusals:  t.refusals.Load(),
		Size:      Cost{t.descriptors.Size(), t.memory.Size()},
		Used:      Cost{t.descriptors.Used(), t.memory.Used()},
	}
}
