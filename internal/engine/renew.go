package engine

import (
	"context"
	"time"

	"github.com/noren/noren"
)

// renewalsPerLease lets a lease outlast one renewal that fails.
const renewalsPerLease = 3

// A renewer keeps a request's slots and reservations from expiring.
type renewer struct {
	open   *openBatch
	ticker ticker
}

// start does nothing if the batch holds neither.
func (r *renewer) start(open *openBatch) {
	lease := shortestLease(open.ops)
	if lease == 0 {
		return
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	if r.open == nil { // only once, since a late tick reads it without the lock
		r.open = open
	}
	r.ticker.start(lease/renewalsPerLease, r)
}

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

func (r *renewer) tick() {
	open := r.open
	open.mu.Lock()
	defer open.mu.Unlock()
	if !r.ticker.advance() {
		return
	}
	open.followUp.reset()
	for i := range open.ops {
		op := &open.ops[i]
		ticket := open.decisions[i].Ticket
		if ticket.Hold != 0 || (ticket != noren.Ticket{} && isBilledReservation(op)) {
			open.followUp.add(i, noren.Op{Action: noren.Renew, Limit: op.Limit, Key: op.Key, Account: op.Account, Ticket: ticket})
		}
	}
	_ = open.applyFollowUp(context.Background()) // the lease outlasts one failure
}
