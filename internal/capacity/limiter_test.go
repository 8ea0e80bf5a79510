package capacity

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

var start = time.Unix(1_800_000_000, 0)

// A rig is a limiter with one slot, which is taken.
type rig struct {
	*Limiter
	now     time.Time
	holder  *Ticket
	granted []string
}

func newRig() *rig {
	r := &rig{Limiter: NewLimiter(), now: start, holder: new(Ticket)}
	r.Configure(1, false, r.now)
	r.TryAcquire(r.holder, r.now)
	return r
}

func (r *rig) enqueue(name string, caller Caller) {
	t := new(Ticket)
	r.now = r.now.Add(time.Microsecond)
	r.Enqueue(t, caller, r.now, func() {
		r.holder = t
		r.granted = append(r.granted, name)
	})
}

// serveAll gives each request 10 ms, and returns the order in which they had the slot.
func (r *rig) serveAll() []string {
	for r.Status().InFlight > 0 {
		r.now = r.now.Add(10 * time.Millisecond)
		r.Release(r.holder, Answered, r.now)
	}
	return r.granted
}

func TestACallersOldestGoesFirstUntilItHasWaitedLong(t *testing.T) {
	for waited, want := range map[time.Duration][]string{0: {"1", "2", "3"}, time.Second: {"3", "2", "1"}} {
		r := newRig()
		for _, name := range []string{"1", "2", "3"} {
			r.enqueue(name, Caller{Key: "a", Weight: 1})
		}
		r.now = r.now.Add(waited)
		if got := r.serveAll(); !slices.Equal(got, want) {
			t.Errorf("after %v: got %v, want %v", waited, got, want)
		}
	}
}

func TestAnonymousCallersHaveOneShareAndDivideItByAddress(t *testing.T) {
	r := newRig()
	for range 20 {
		r.enqueue("customer", Caller{Key: "customer", Weight: 1})
		r.enqueue("greedy", Caller{Key: "192.0.2.1", Weight: 1, IsAnonymous: true})
		r.enqueue("greedy", Caller{Key: "192.0.2.1", Weight: 1, IsAnonymous: true})
		r.enqueue("modest", Caller{Key: "192.0.2.2", Weight: 1, IsAnonymous: true})
	}
	turns := map[string]int{}
	for _, name := range r.serveAll()[:20] {
		turns[name]++
	}
	if turns["customer"] != 10 || turns["greedy"] != 5 || turns["modest"] != 5 {
		t.Errorf("got %v", turns)
	}
}

func TestAFixedNumberIsNeverExceededAndNothingIsLeftBehind(t *testing.T) {
	const fixed = 3
	random := rand.New(rand.NewPCG(1, 2))
	l := NewLimiter()
	now := start
	l.Configure(fixed, false, now)
	var open []*Ticket
	for range 20_000 {
		now = now.Add(time.Duration(random.Int64N(int64(time.Second))))
		switch i := random.IntN(len(open) + 1); {
		case i == len(open) || len(open) < 10:
			ticket := new(Ticket)
			open = append(open, ticket)
			if !l.TryAcquire(ticket, now) {
				l.Enqueue(ticket, Caller{Key: strconv.Itoa(random.IntN(4)), Weight: 1, IsAnonymous: random.IntN(2) == 0}, now, func() {})
			}
		case random.IntN(4) == 0:
			l.Withdraw(open[i], now)
		default:
			l.Release(open[i], Answered, now)
			l.Release(open[i], Answered, now)
			open = slices.Delete(open, i, i+1)
		}
		if s := l.Status(); s.InFlight > fixed || (s.Queued > 0 && s.InFlight < fixed) {
			t.Fatalf("%+v", s)
		}
	}
	for _, ticket := range open {
		l.Release(ticket, Unmeasured, now)
	}
	if s := l.Status(); s.InFlight+s.Queued+l.slots.counted()+l.slots.overdue+len(l.queue.callers.shares)+len(l.queue.addresses.shares) != 0 {
		t.Errorf("%+v, %+v, %+v", s, l.slots, l.queue)
	}
}
