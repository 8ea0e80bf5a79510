// Package simulation runs callers, gateways and a backend on virtual time, to show how well
// a concurrency limiter holds. A run depends only on its scenario and its seed.
package simulation

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/noren/noren/internal/capacity"
)

// A Scenario is a backend, and the traffic that it is offered.
type Scenario struct {
	Length  time.Duration
	Backend Backend
	Tenants []Tenant

	// Gateways gives each one's share of the traffic. The default is one gateway.
	Gateways []float64

	// Patience is how long a caller waits for its response to begin. The default is 2 s.
	Patience time.Duration
}

// A Tenant sends requests at random times, whatever becomes of them.
type Tenant struct {
	Name   string
	Rate   Schedule // requests a second
	Weight float64  // the default is 1
	Work   Work     // the default is the backend's

	// Patience replaces the scenario's.
	Patience time.Duration

	// IsAnonymous gives each request an address of its own.
	IsAnonymous bool
}

// A Schedule is a number that changes over time.
type Schedule func(at time.Duration) float64

// Always is a schedule that never changes.
func Always(value float64) Schedule { return func(time.Duration) float64 { return value } }

// Then changes the schedule from a time on.
func (s Schedule) Then(from time.Duration, value float64) Schedule {
	return func(at time.Duration) float64 {
		if at >= from {
			return value
		}
		return s(at)
	}
}

// A Gate is a concurrency limiter in one gateway.
type Gate interface {
	// Enter calls admit now, later or never. The function that it returns is called once,
	// when the response begins or when the request has waited for too long.
	Enter(caller capacity.Caller, now time.Time, admit func()) (leave func(capacity.Outcome, time.Time))
}

// Noren is the [Gate] of a [capacity.Limiter].
type Noren struct{ *capacity.Limiter }

// NewNoren returns a gate with "capacity: auto".
func NewNoren() Gate { return Noren{capacity.NewLimiter()} }

// Enter implements [Gate].
func (n Noren) Enter(caller capacity.Caller, now time.Time, admit func()) func(capacity.Outcome, time.Time) {
	ticket := new(capacity.Ticket)
	if n.TryAcquire(ticket, now) {
		admit()
	} else {
		n.Enqueue(ticket, caller, now, admit)
	}
	return func(outcome capacity.Outcome, now time.Time) { n.Release(ticket, outcome, now) }
}

// Options say how a scenario is run.
type Options struct {
	Seed    uint64
	NewGate func() Gate

	// Sleep, if set, is told how far virtual time moves. It is for a gate that reads a clock.
	Sleep func(time.Duration)
}

// wait is the longest that a request queues at a gateway.
const wait = time.Second

// A world is one run.
type world struct {
	Scenario
	now     time.Duration
	epoch   time.Time
	events  eventHeap
	random  *rand.Rand
	gates   []Gate
	server  server
	results Results
}

// Run returns what became of each request.
func (s Scenario) Run(options Options) Results {
	w := &world{Scenario: s, random: rand.New(rand.NewPCG(options.Seed, 0))}
	w.epoch = time.Unix(1_800_000_000, w.random.Int64N(int64(time.Minute)))
	if w.Patience == 0 {
		w.Patience = 2 * time.Second
	}
	if w.Gateways == nil {
		w.Gateways = []float64{1}
	}
	for range w.Gateways {
		w.gates = append(w.gates, options.NewGate())
	}
	w.server = s.Backend.start(w)
	for i := range w.Tenants {
		w.scheduleArrival(&w.Tenants[i])
	}

	for len(w.events) > 0 && w.events[0].at < s.Length+w.Patience {
		next, _ := heap.Pop(&w.events).(event)
		if options.Sleep != nil {
			options.Sleep(next.at - w.now)
		}
		w.now = next.at
		next.happen()
	}
	return w.results.Between(0, s.Length)
}

// scheduleArrival draws again after a short gap, since the rate may have changed by then.
// Random arrivals have no memory, so that does not change their rate.
func (w *world) scheduleArrival(t *Tenant) {
	const longestGap = 10 * time.Millisecond
	gap := w.random.ExpFloat64() / t.Rate(w.now)
	if gap > longestGap.Seconds() {
		w.after(longestGap, func() { w.scheduleArrival(t) })
		return
	}
	w.after(seconds(gap), func() {
		w.arrive(t)
		w.scheduleArrival(t)
	})
}

func (w *world) arrive(t *Tenant) {
	result := &Result{Tenant: t.Name, Arrival: w.now, Work: w.drawWork(t)}
	w.results = append(w.results, result)
	caller := capacity.Caller{Key: t.Name, Weight: cmp.Or(t.Weight, 1), IsAnonymous: t.IsAnonymous}
	if t.IsAnonymous {
		caller.Key = strconv.Itoa(len(w.results))
	}
	gateway := w.drawGateway()

	var leave func(capacity.Outcome, time.Time)
	respond := func() {
		result.Latency = w.now - result.Arrival
		result.WasServed = result.Latency <= cmp.Or(t.Patience, w.Patience)
		if result.WasServed {
			leave(capacity.Answered, w.clock())
		} else {
			leave(capacity.TooLate, w.clock())
		}
	}
	result.WasShed = true
	leave = w.gates[gateway].Enter(caller, w.clock(), func() {
		result.WasShed = false
		w.server.accept(job{work: result.Work, respond: respond})
	})
	if result.WasShed {
		w.after(wait, func() {
			if result.WasShed {
				leave(capacity.Unmeasured, w.clock())
			}
		})
	}
}

func (w *world) clock() time.Time { return w.epoch.Add(w.now) }

func (w *world) drawWork(t *Tenant) time.Duration {
	if t.Work != nil {
		return t.Work(w.random, w.now)
	}
	return w.Backend.Work(w.random, w.now)
}

func (w *world) drawGateway() int {
	draw := w.random.Float64()
	for i, share := range w.Gateways {
		draw -= share
		if draw < 0 {
			return i
		}
	}
	return 0
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
