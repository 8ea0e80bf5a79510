package admission

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/request"
)

// A pipe is a Socket that runs on a test's clock.
type pipe struct{ net.Conn }

func (pipe) CloseWrite() error                     { return errors.ErrUnsupported }
func (pipe) SyscallConn() (syscall.RawConn, error) { return nil, errors.ErrUnsupported }

const (
	proxy = "10.0.0.1"
	slots = 14 // connections that a table of 16 descriptors admits
)

func newTestTable() *Table {
	table := NewTable(16, budget.New(1600), time.Minute)
	table.Configure(request.Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix(proxy + "/32")}}, 64)
	return table
}

// connect returns nil if the connection is refused.
func connect(t *testing.T, table *Table, address string, state State) *Conn {
	ours, _ := net.Pipe()
	c := table.add(t.Context(), pipe{ours}, netip.MustParseAddr(address))
	if !c.HoldUntilClosed(Cost{Descriptors: 1, Bytes: 1}) {
		_ = c.Close()
		return nil
	}
	c.SetState(state)
	return c
}

// A group is connections from one address that are in the same state.
type group struct {
	address string
	count   int
	state   State
	waiting bool
}

func TestWhoMakesWay(t *testing.T) {
	const (
		a = "192.0.2.1"
		b = "192.0.2.2"
		c = "192.0.2.3"

		refused = -1 // as the loser: no group loses a connection
	)
	for name, test := range map[string]struct {
		groups    []group
		after     time.Duration
		requester string
		loser     int // the group that loses a connection
	}{
		"the greediest's idle one": {
			groups: []group{
				{address: a, count: 4, state: Idle},
				{address: b, count: 10, state: Idle},
			},
			after:     gracePeriod,
			requester: c,
			loser:     1,
		},
		"idle before working": {
			groups: []group{
				{address: a, count: 13, state: Active},
				{address: b, count: 1, state: Idle},
			},
			after:     gracePeriod,
			requester: c,
			loser:     1,
		},
		"stalled before working": {
			groups: []group{
				{address: a, count: 13, state: Active},
				{address: a, count: 1, state: Active, waiting: true},
			},
			after:     gracePeriod,
			requester: c,
			loser:     1,
		},
		"one's own idle one": {
			groups: []group{
				{address: a, count: 1, state: Idle},
				{address: b, count: 13, state: Idle},
			},
			after:     gracePeriod,
			requester: b,
			loser:     1,
		},
		"none that a proxy has just used": {
			groups: []group{
				{address: proxy, count: 14, state: Idle},
			},
			requester: proxy,
			loser:     refused,
		},
		"a far greedier caller's work": {
			groups: []group{
				{address: a, count: 2, state: Active},
				{address: b, count: 12, state: Active},
			},
			requester: c,
			loser:     1,
		},
		"a flood's new one before others'": {
			groups: []group{
				{address: a, count: 1, state: Idle},
				{address: b, count: 13, state: New},
			},
			requester: c,
			loser:     1,
		},
		"nobody for the greedy": {
			groups: []group{
				{address: a, count: 1, state: Idle},
				{address: b, count: 13, state: Active},
			},
			after:     gracePeriod,
			requester: b,
			loser:     refused,
		},
		"no equal's work": {
			groups: []group{
				{address: a, count: 7, state: Active},
				{address: b, count: 7, state: Active},
			},
			after:     gracePeriod,
			requester: b,
			loser:     refused,
		},
		"no upload that has only paused": {
			groups: []group{
				{address: a, count: 14, state: Active, waiting: true},
			},
			after:     gracePeriod / 2,
			requester: a,
			loser:     refused,
		},
		"a proxy's idle one": {
			groups: []group{
				{address: proxy, count: 13, state: Active, waiting: true},
				{address: proxy, count: 1, state: Idle},
			},
			after:     gracePeriod,
			requester: c,
			loser:     1,
		},
		"none of a proxy's requests": {
			groups: []group{
				{address: proxy, count: 7, state: Active, waiting: true},
				{address: proxy, count: 7, state: Receiving},
			},
			after:     time.Hour,
			requester: c,
			loser:     refused,
		},
		"anyone's work for a proxy": {
			groups: []group{
				{address: proxy, count: 11, state: Active},
				{address: a, count: 3, state: Active},
			},
			requester: proxy,
			loser:     1,
		},
		"an IPv6 network counts as one": {
			groups: []group{
				{address: a, count: 6, state: Idle},
				{address: "2001:db8::1", count: 4, state: Idle},
				{address: "2001:db8::2", count: 4, state: Idle},
			},
			requester: c,
			loser:     1,
		},
		"other IPv6 networks count each one": {
			groups: []group{
				{address: "2001:db8:1::1", count: 4, state: Idle},
				{address: "2001:db8:2::1", count: 4, state: Idle},
				{address: a, count: 6, state: Idle},
			},
			requester: c,
			loser:     2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := newTestTable()
				groupOf := map[*Conn]int{}
				for i, g := range test.groups {
					for range g.count {
						conn := connect(t, table, g.address, g.state)
						if g.waiting {
							conn.BeginWait()
						}
						groupOf[conn] = i
						time.Sleep(time.Millisecond)
					}
				}
				time.Sleep(test.after)
				admitted := connect(t, table, test.requester, New) != nil
				loser := refused
				for conn, i := range groupOf {
					if conn.Context().Err() != nil {
						loser = i
					}
				}
				if loser != test.loser || admitted != (loser != refused) || table.Stats().Open != slots {
					t.Errorf("group %d lost, want %d; admitted: %v; %+v", loser, test.loser, admitted, table.Stats())
				}
			})
		})
	}
}

func TestWorkThatOutlivesItsConnectionStillCountsAndCanBeEvicted(t *testing.T) {
	table := newTestTable()
	cost := Cost{Bytes: 1500}
	gone := connect(t, table, "192.0.2.1", Active)
	if gone.Hold(cost) || !gone.HoldToFinish(cost) {
		t.Fatal("want the last eighth to be only for work that has begun")
	}
	_ = gone.Close()
	if used := table.Stats().Used; used != cost || gone.Context().Err() != nil {
		t.Fatalf("after the close, %+v is held", used)
	}
	other := connect(t, table, "192.0.2.2", New)
	if other == nil || gone.Context().Err() == nil {
		t.Fatal("the work did not make way")
	}
	gone.Release(cost)
	_ = other.Close()
	if stats := table.Stats(); stats.Used != (Cost{}) || stats.Open != 0 || len(table.callers) != 0 {
		t.Errorf("left over: %+v and %d callers", stats, len(table.callers))
	}
}

func TestAWriteEndsOnlyWhenTheCallerStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readingFor = 5 * time.Minute
		ours, theirs := net.Pipe()
		c := newTestTable().add(t.Context(), pipe{ours}, netip.MustParseAddr("192.0.2.1"))
		began := time.Now()
		go func() {
			for time.Since(began) < readingFor {
				time.Sleep(time.Second)
				_, _ = io.CopyN(io.Discard, theirs, 16_000)
			}
		}()
		n, err := c.Write(make([]byte, 8<<20))
		stalledFor := time.Since(began) - readingFor
		if n != 300*16_000 || !errors.Is(err, os.ErrDeadlineExceeded) || stalledFor < time.Minute || stalledFor > 65*time.Second {
			t.Errorf("wrote %d, and got %v after a stall of %v", n, err, stalledFor)
		}

		deadline := time.Now().Add(5 * time.Second)
		_ = c.SetWriteDeadline(deadline)
		if _, err := c.Write([]byte("x")); err == nil || time.Since(deadline) != 0 {
			t.Errorf("got %v, %v after the deadline", err, time.Since(deadline))
		}
	})
}
