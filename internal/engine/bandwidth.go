package engine

import (
	"cmp"
	"context"
	"io"
	"math"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

// A transfer is charged at every transferInterval, and sooner once it has grown by
// a step. Steps grow with the transfer, because its bytes wait for each charge.
const (
	transferInterval = 2 * time.Second

	stepsPerTotal = 4       // a step is at most this part of the bytes so far,
	minStep       = 1 << 20 // unless that is less than this

	// A socket's steps are smaller, and shrink towards the bound. That limits how
	// far the sockets of one key, which cannot see each other's steps, go beyond it.
	minSocketStep     = 16 << 10
	stepsPerRemainder = 16
)

// unbounded is what remains under a limit that ends no socket.
const unbounded = math.MaxInt64

// Attach makes t's bytes count against the bandwidth limits, if there are any. Call
// it before any bytes pass.
func (cs *Charges) Attach(t *Transfer) {
	if !cs.dependOnOutcome {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range cs.batch.charges {
		c := &cs.batch.charges[i]
		if c.rule.Kind != rule.Bandwidth {
			continue
		}
		for op := c.firstOp; op < c.endOp(); op++ {
			cs.bandwidth.track(op, c.rule, &cs.batch.decisions[op])
		}
	}
	if len(cs.bandwidth.counters) > 0 {
		cs.bandwidth.transfer = t
		t.charges = cs
		t.nextCharge.Store(minStep)
	}
}

func (cs *Charges) hasOpenBandwidth() bool {
	for i := range cs.batch.charges {
		if c := &cs.batch.charges[i]; c.rule.Kind == rule.Bandwidth && c.isOpen() {
			return true
		}
	}
	return false
}

// chargeBytesAndUnlock also closes a socket whose limit is used up. Closing may
// block, so it is done without the lock.
func (cs *Charges) chargeBytesAndUnlock() {
	usedUp := false
	if cs.bandwidth.transfer != nil {
		charged := cs.chargeBytes()
		usedUp = charged && cs.bandwidth.remaining() <= 0
	}
	socket := cs.bandwidth.socket
	cs.mu.Unlock()
	if socket != nil && usedUp {
		_ = socket.Close()
	}
}

// chargeBytes charges the bytes since the last charge, and reports whether there
// were any.
func (cs *Charges) chargeBytes() bool {
	m, f := &cs.bandwidth, &cs.followUp
	total := min(m.transfer.Bytes(), noren.MaxAmount)
	f.reset()
	for i := range m.counters {
		counter := &m.counters[i]
		if m.isCounted(counter) && total > counter.charged {
			f.add(counter.op, cs.batch.ops[counter.op].Settlement(noren.Ticket{}, total-counter.charged))
			counter.charged = total // even if the store fails: nothing is charged twice
		}
	}

	var err error
	if len(f.ops) > 0 {
		_, err = cs.engine.apply(context.Background(), f.ops, f.decisions)
		m.err = cmp.Or(m.err, err)
	}
	for i, op := range f.about {
		counter := m.counterOf(op)
		switch {
		case cs.batch.ops[op].DryRun:
		case err != nil || f.decisions[i].Unchecked:
			counter.remaining -= f.ops[i].Cost
		default:
			counter.remaining = f.decisions[i].Remaining
		}
	}
	m.transfer.nextCharge.Store(total + m.step())
	return len(f.ops) > 0
}

// A bandwidthMeter knows how many of a transfer's bytes each counter has been charged.
type bandwidthMeter struct {
	transfer *Transfer // nil if there is none
	counters []byteCounter
	err      error // of the first charge that failed

	statusKnown    bool      // so count_if has been decided
	socket         io.Closer // nil unless the transfer is an open socket
	onlySocketLeft bool      // the request has been finished
}

// A byteCounter is how a transfer stands with one of the request's ops.
type byteCounter struct {
	op          int
	conditional bool  // only the response's status tells whether the bytes count
	exempt      bool  // it has told that they do not
	charged     int64 // bytes, beyond the reservation
	remaining   int64 // as last heard, less what has been charged since
}

func (m *bandwidthMeter) reset() { *m = bandwidthMeter{counters: m.counters[:0]} }

// track adds the counter of an op that r has been charged to.
func (m *bandwidthMeter) track(op int, r *rule.Rule, decision *noren.Decision) {
	if decision.Ticket == (noren.Ticket{}) {
		return
	}
	conditional := len(r.CountIf) > 0
	if shared := m.counterOf(op); shared != nil {
		shared.conditional = shared.conditional && conditional
		return
	}
	counter := byteCounter{op: op, conditional: conditional, remaining: decision.Remaining}
	if decision.Unchecked || r.DryRun {
		counter.remaining = unbounded
	}
	m.counters = append(m.counters, counter)
}

func (m *bandwidthMeter) counterOf(op int) *byteCounter {
	for i := range m.counters {
		if m.counters[i].op == op {
			return &m.counters[i]
		}
	}
	return nil
}

// isCounted reports whether the bytes are known to count against a counter.
func (m *bandwidthMeter) isCounted(counter *byteCounter) bool {
	undecided := counter.conditional && !m.statusKnown
	return !counter.exempt && !undecided
}

// remaining returns how many more bytes the enforced limits allow.
func (m *bandwidthMeter) remaining() int64 {
	least := int64(unbounded)
	for _, counter := range m.counters {
		if !counter.exempt {
			least = min(least, counter.remaining)
		}
	}
	return least
}

// step returns after how many more bytes the next charge is due.
func (m *bandwidthMeter) step() int64 {
	step := m.transfer.Bytes() / stepsPerTotal
	if m.socket == nil {
		return max(step, minStep)
	}
	remaining := m.remaining()
	step = min(step, remaining/stepsPerRemainder)
	step = max(step, minSocketStep)
	return min(step, max(remaining, 1))
}

// deductCharged returns what is left to settle of an op's whole cost.
func (m *bandwidthMeter) deductCharged(op int, cost int64, when stage) int64 {
	counter := m.counterOf(op)
	if counter == nil {
		return cost
	}
	counter.exempt = when != atEnd // before the end, only count_if settles a bandwidth
	rest := max(cost-counter.charged, 0)
	counter.charged += rest
	return rest
}
