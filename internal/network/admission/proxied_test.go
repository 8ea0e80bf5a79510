package admission

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren/internal/network/budget"
)

// relay does what Accept and its caller do with a connection from the proxy that sends
// text. It returns nil if the connection is refused.
func relay(t *testing.T, table *Table, text string) *Conn {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go func() { _, _ = io.WriteString(theirs, text) }()
	c := table.add(t.Context(), pipe{ours}, netip.MustParseAddr(proxy))
	c.withTLS = true // a pipe has no room for a refusal
	c.awaitsProxyHeader = true
	if !c.holdOwnCost() {
		t.Fatal("no room to read the header")
	}
	if !c.ReadProxyHeader(time.Minute, func(_ netip.Addr, cause error) { t.Error(cause) }) {
		return nil
	}
	return c
}

func newRoomyTable() *Table {
	table := newTestTable()
	table.memory = budget.New(1 << 30)
	return table
}

func headerFor(caller string) string { return "PROXY TCP4 " + caller + " 192.0.2.200 4000 80\r\n" }

func TestACallerBehindABalancerHasNoneOfItsRights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const greedy, polite, newcomer = "192.0.2.1", "192.0.2.2", "192.0.2.3"
		table := newRoomyTable()
		idle := relay(t, table, headerFor(polite))
		idle.SetState(Idle)
		for range slots - 1 {
			relay(t, table, headerFor(greedy)).SetState(Active)
		}
		time.Sleep(gracePeriod)
		if relay(t, table, headerFor(greedy)) != nil || idle.Context().Err() != nil {
			t.Fatal("the greedy caller displaced another")
		}

		idle.SetState(Active)
		admitted := relay(t, table, headerFor(newcomer))
		if admitted == nil || idle.Context().Err() != nil || table.Stats().Used.Descriptors != slots {
			t.Fatalf("the greedy caller did not make way: %+v", table.Stats())
		}
		if got := admitted.RemoteAddr().String(); got != newcomer+":4000" || len(table.callers) != 3 {
			t.Errorf("the newcomer is %s, among %d callers", got, len(table.callers))
		}
	})
}

func TestASilentBalancerIsGivenUpWithoutAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newRoomyTable()
		began := time.Now()
		c := relay(t, table, "")
		if c != nil || time.Since(began) != time.Minute || table.Stats().Used != (Cost{}) || len(table.callers) != 0 {
			t.Errorf("after %v: %+v", time.Since(began), table.Stats())
		}
	})
}
