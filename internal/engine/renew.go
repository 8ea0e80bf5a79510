package engine

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/noren/noren"
)

const (
	// renewalsPerLease lets a lease outlast one renewal that fails.
	renewalsPerLease = 3

	// gridSteps is how many moments within one interval a timer may fire at.
	// Requests whose timers fire together share one call to a remote store.
	gridSteps = 50
)

// startTimer has the charges' slots and reservations renewed, if they have any.
func (cs *Charges) startTimer() {
	if !cs.dependOnOutcome || cs.engine.options.Replay {
		return
	}
	lease := shortestLease(cs.batch.ops)
	if lease == 0 {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	renewEvery := lease / renewalsPerLease
	tickEvery := renewEvery
	if cs.hasOpenBandwidth() {
		tickEvery = min(tickEvery, transferInterval)
	}
	if cs.timer.timer == nil {
		cs.timer.timer = time.AfterFunc(tickEvery, cs.tick)
	}
	cs.timer.start(tickEvery, renewEvery)
}

// shortestLease returns zero if the ops hold no slot and no reservation.
func shortestLease(ops []noren.Op) (shortest time.Duration) {
	for i := range ops {
		var lease time.Duration
		switch op := &ops[i]; {
		case op.Limit.Algorithm == noren.Concurrency:
			lease = op.Limit.Per
		case op.Reserve:
			lease = noren.ReservationLease
		default:
			continue
		}
		if shortest == 0 || lease < shortest {
			shortest = lease
		}
	}
	return shortest
}

func (cs *Charges) tick() {
	cs.mu.Lock()
	if !cs.timer.isRunning() {
		cs.mu.Unlock()
		return
	}
	// The next tick is set first, so that a slow store does not stretch the interval.
	if renewalIsDue := cs.timer.advance(); renewalIsDue {
		cs.renew()
	}
	cs.chargeBytesAndUnlock()
}

func (cs *Charges) renew() {
	cs.followUp.reset()
	for i := range cs.batch.ops {
		op := &cs.batch.ops[i]
		if ticket := cs.batch.decisions[i].Ticket; ticket.Hold != 0 {
			cs.followUp.add(i, noren.Op{Action: noren.Renew, Limit: op.Limit, Key: op.Key, Ticket: ticket})
		}
	}
	_ = cs.applyFollowUp(context.Background()) // the lease outlasts one failure
}

// A renewalTimer ticks while a request is in progress. Each tick charges its bytes,
// and some of the ticks renew its leases.
type renewalTimer struct {
	timer    *time.Timer
	interval time.Duration // zero while the timer is off

	ticks, ticksPerRenewal int
}

func (t *renewalTimer) start(tickEvery, renewEvery time.Duration) {
	t.interval = tickEvery
	t.ticks = 0
	t.ticksPerRenewal = int(renewEvery / tickEvery)
	headStart := rand.N(t.interval / 2) // spreads out requests that arrive in a burst
	t.timer.Reset(t.onGrid(t.interval - headStart))
}

func (t *renewalTimer) isRunning() bool { return t.interval != 0 }

// advance sets the next tick, and reports whether this one renews the leases.
func (t *renewalTimer) advance() bool {
	t.timer.Reset(t.onGrid(t.interval))
	t.ticks++
	return t.ticks%t.ticksPerRenewal == 0
}

// onGrid shortens a wait so that it ends at a moment that other requests share.
func (t *renewalTimer) onGrid(wait time.Duration) time.Duration {
	due := time.Duration(time.Now().UnixNano()) + wait
	return wait - due%(t.interval/gridSteps)
}

func (t *renewalTimer) stop() {
	if t.isRunning() {
		t.interval = 0
		t.timer.Stop()
	}
}
