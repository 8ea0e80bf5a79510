// Package capacity keeps a backend from being overloaded. A [Limiter] gives out slots: an
// estimator says how many there are, and a fair queue says who gets the next.
//
// Nothing here reads a clock or sets a timer, so that package simulation can run it on virtual time.
package capacity

import (
	"sync"
	"time"
)

// A Limiter stands for one backend. It is safe for concurrent use.
type Limiter struct {
	mu        sync.Mutex
	fixed     int // the number of slots, or 0 if the estimator finds it
	dryRun    bool
	estimator estimator
	queue     fairQueue
	slots     slots
	inFlight  int // requests at the backend, which in a dry run need no slot
}

// Limiters holds a limiter for each backend, by its name.
type Limiters map[string]*Limiter

// NewLimiter returns a limiter that finds its number of slots by itself.
func NewLimiter() *Limiter { return &Limiter{estimator: estimator{limit: idleLimit, mayDip: true}} }

// Configure sets a fixed number of slots, or with 0 has it found. In a dry run, a request
// goes on to the backend even while it waits for a slot.
func (l *Limiter) Configure(fixed int, dryRun bool, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	if fixed != l.fixed || dryRun != l.dryRun {
		l.estimator.restart(!dryRun && fixed == 0)
	}
	l.fixed = fixed
	l.dryRun = dryRun
	l.admitWaiting(now)
}

// A Ticket is one request's claim on a slot. Each needs a new one.
type Ticket struct {
	state    ticketState
	inFlight bool
	sentAt   time.Time
	period   int   // of its slot
	place    place // in the queue; unused if a slot was free
	group    int   // see groupOf
	onSlot   func()
}

type ticketState uint8

const (
	unused ticketState = iota
	waiting
	holding
)

// TryAcquire takes a slot, if one is free.
func (l *Limiter) TryAcquire(t *Ticket, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	if l.queue.length > 0 || !l.hasFreeSlot() {
		return false
	}
	l.giveSlot(t, now)
	return true
}

// Enqueue has t wait for a slot. onSlot is called when it gets one, perhaps at once. It
// must neither block nor use the limiter.
func (l *Limiter) Enqueue(t *Ticket, caller Caller, now time.Time, onSlot func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	t.state = waiting
	t.onSlot = onSlot
	t.place.ticket = t
	l.queue.push(&t.place, caller, now)
	t.group = groupOf(t.place.share.key)
	if l.dryRun {
		l.send(t, now)
	}
	l.admitWaiting(now)
}

// Withdraw takes t out of the queue. It reports false if t is not waiting, as when it has
// just been given a slot.
func (l *Limiter) Withdraw(t *Ticket, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.withdraw(t, now)
}

func (l *Limiter) withdraw(t *Ticket, now time.Time) bool {
	if t.state != waiting {
		return false
	}
	l.advance(now)
	l.queue.remove(&t.place)
	t.state = unused
	return true
}

// An Outcome says what a request's time at the backend tells of its load.
type Outcome uint8

// The outcomes.
const (
	Unmeasured Outcome = iota // it failed or was never sent, which may take any time
	Answered
	TooLate // its caller had left, or the gateway gave up on it
)

// Release ends t's claim, whatever has become of it. Releasing it again changes nothing.
func (l *Limiter) Release(t *Ticket, outcome Outcome, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.withdraw(t, now)
	l.advance(now)
	if t.state == holding {
		l.slots.giveBack(t.period)
		l.queue.finish(&t.place, now)
		t.state = unused
	}
	if t.inFlight {
		l.inFlight--
		t.inFlight = false
		latency := max(now.Sub(t.sentAt).Seconds(), minSlotTime)
		l.estimator.observe(sample{latency: latency, outcome: outcome, group: t.group}, now)
	}
	l.admitWaiting(now)
}

func (l *Limiter) limit() int {
	if l.fixed > 0 {
		return l.fixed
	}
	return int(l.estimator.limit + 0.5)
}

func (l *Limiter) hasFreeSlot() bool {
	held := l.slots.counted()
	if l.fixed > 0 {
		held += l.slots.overdue // a number that was given is never exceeded
	}
	return held < l.limit()
}

// advance must come before each change to the requests in flight or in the queue.
func (l *Limiter) advance(now time.Time) {
	e := &l.estimator
	e.advance(l.inFlight-l.slots.overdue, l.queue.length > 0, now)
	l.slots.age(max(minSlotPeriod, seconds(10*e.meanBaseline)), now)
}

// minSlotPeriod is longer than most requests wait at a backend that is only overloaded.
const minSlotPeriod = 3 * time.Second

func (l *Limiter) admitWaiting(now time.Time) {
	for l.queue.length > 0 && l.hasFreeSlot() {
		t := l.queue.pop(now).ticket
		l.giveSlot(t, now)
		t.onSlot()
	}
}

func (l *Limiter) giveSlot(t *Ticket, now time.Time) {
	t.state = holding
	t.period = l.slots.take()
	l.send(t, now)
}

func (l *Limiter) send(t *Ticket, now time.Time) {
	if !t.inFlight {
		t.inFlight = true
		t.sentAt = now
		l.inFlight++
	}
}

// A Status is how a limiter stands.
type Status struct {
	Limit    int
	InFlight int
	Queued   int

	// Found is the limit that the last overload led to, or 0 if there has been none.
	Found int

	// Baseline is the backend's mean latency without load, and Latency its recent one.
	// They are 0 until they have been measured.
	Baseline, Latency time.Duration
}

// Status returns how the limiter stands.
func (l *Limiter) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := &l.estimator
	found := int(e.found + 0.5)
	if l.fixed > 0 {
		found = 0
	}
	return Status{
		Limit:    l.limit(),
		InFlight: l.inFlight,
		Queued:   l.queue.length,
		Found:    found,
		Baseline: seconds(e.meanBaseline),
		Latency:  seconds(e.last.meanOf(&e.last.latencies)),
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
