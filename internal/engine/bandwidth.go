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

// unbounded is what remains under a dry run, or a limit that the store could not
// check. Neither closes a socket.
const unbounded = math.MaxInt64

// A byteCharger charges a transfer's bytes to the bandwidth limits as they pass.
type byteCharger struct {
	open     *openBatch
	ticker   ticker
	transfer *Transfer // nil if there is none
	counters []byteCounter
	err      error // of the first charge that failed

	statusKnown     bool      // so count_if has been decided
	socket          io.Closer // nil unless the transfer is an open socket
	requestFinished bool      // and only that socket is left of it
}

// A byteCounter is how a transfer stands with one of the request's ops.
type byteCounter struct {
	op            int
	hasCountIf    bool // so only the response's status tells whether the bytes count
	failedCountIf bool
	charged       int64 // bytes, beyond the reservation
	remaining     int64 // as last heard, less what has been charged since
}

// start does nothing if the batch has no open charge of bandwidth.
func (bc *byteCharger) start(open *openBatch, t *Transfer) {
	open.mu.Lock()
	defer open.mu.Unlock()
	for i := range open.charges {
		c := &open.charges[i]
		if c.rule.Kind != rule.Bandwidth {
			continue
		}
		for op := c.firstOp; op < c.endOp(); op++ {
			bc.addCounter(op, c.rule, &open.decisions[op])
		}
	}
	if len(bc.counters) == 0 {
		return
	}
	if bc.open == nil { // only once, since a late tick or transfer reads it without the lock
		bc.open = open
	}
	bc.transfer = t
	t.charger = bc
	t.nextCharge.Store(minStep)
	bc.ticker.start(transferInterval, bc)
}

func (bc *byteCharger) addCounter(op int, r *rule.Rule, decision *noren.Decision) {
	if decision.Ticket == (noren.Ticket{}) {
		return
	}
	hasCountIf := len(r.CountIf) > 0
	if shared := bc.counterOf(op); shared != nil {
		shared.hasCountIf = shared.hasCountIf && hasCountIf
		return
	}
	counter := byteCounter{op: op, hasCountIf: hasCountIf, remaining: decision.Remaining}
	if decision.Unchecked || r.DryRun {
		counter.remaining = unbounded
	}
	bc.counters = append(bc.counters, counter)
}

func (bc *byteCharger) counterOf(op int) *byteCounter {
	for i := range bc.counters {
		if bc.counters[i].op == op {
			return &bc.counters[i]
		}
	}
	return nil
}

// finish stops the charger, or has it go on until its socket is closed.
func (bc *byteCharger) finish() {
	if bc.socket != nil {
		bc.requestFinished = true
		return
	}
	bc.ticker.stop()
	bc.transfer = nil
	bc.counters = bc.counters[:0]
	bc.err = nil
	bc.statusKnown = false
	bc.requestFinished = false
}

func (bc *byteCharger) tick() {
	bc.open.mu.Lock()
	if !bc.ticker.advance() {
		bc.open.mu.Unlock()
		return
	}
	bc.chargeAndUnlock()
}

// chargeAndUnlock also closes a socket whose limit is used up. Closing may block, so
// it is done without the lock.
func (bc *byteCharger) chargeAndUnlock() {
	charged := bc.charge()
	usedUp := charged && bc.remaining() <= 0
	socket := bc.socket
	bc.open.mu.Unlock()
	if socket != nil && usedUp {
		_ = socket.Close()
	}
}

// charge charges the bytes since the last time, and reports whether there were any.
func (bc *byteCharger) charge() bool {
	f := &bc.open.followUp
	total := min(bc.transfer.Bytes(), noren.MaxAmount)
	f.reset()
	for i := range bc.counters {
		counter := &bc.counters[i]
		undecided := counter.hasCountIf && !bc.statusKnown
		if undecided || counter.failedCountIf || total <= counter.charged {
			continue
		}
		f.add(counter.op, bc.open.ops[counter.op].Settlement(noren.Ticket{}, total-counter.charged))
		counter.charged = total // even if the store fails: nothing is charged twice
	}

	var err error
	if len(f.ops) > 0 {
		_, err = bc.open.engine.apply(context.Background(), f.ops, f.decisions)
		bc.err = cmp.Or(bc.err, err)
	}
	for i, op := range f.opIndexes {
		counter := bc.counterOf(op)
		switch {
		case bc.open.ops[op].DryRun:
		case err != nil || f.decisions[i].Unchecked:
			counter.remaining -= f.ops[i].Cost
		default:
			counter.remaining = f.decisions[i].Remaining
		}
	}
	bc.transfer.nextCharge.Store(total + bc.step())
	return len(f.ops) > 0
}

// remaining returns how many more bytes the enforced limits allow.
func (bc *byteCharger) remaining() int64 {
	least := int64(unbounded)
	for _, counter := range bc.counters {
		if !counter.failedCountIf {
			least = min(least, counter.remaining)
		}
	}
	return least
}

// step returns after how many more bytes the next charge is due.
func (bc *byteCharger) step() int64 {
	step := bc.transfer.Bytes() / stepsPerTotal
	if bc.socket == nil {
		return max(step, minStep)
	}
	remaining := bc.remaining()
	step = min(step, remaining/stepsPerRemainder)
	step = max(step, minSocketStep)
	return min(step, max(remaining, 1))
}

// deductCharged returns what is left to settle of an op's whole cost.
func (bc *byteCharger) deductCharged(op int, cost int64, when stage) int64 {
	counter := bc.counterOf(op)
	if counter == nil {
		return cost
	}
	// Bandwidth is settled before the end only if the status has failed count_if.
	counter.failedCountIf = when != atEnd
	rest := max(cost-counter.charged, 0)
	counter.charged += rest
	return rest
}
