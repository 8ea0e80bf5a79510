package engine

import (
	"cmp"
	"context"
	"net/http"

	"github.com/noren/noren"
)

// SettleByHeaders settles the charges that the response's status and headers decide,
// so that our own headers can show the result. Calling it is optional.
func (cs *Charges) SettleByHeaders(ctx context.Context, outcome *Outcome) error {
	if !cs.dependOnOutcome {
		return nil
	}
	cs.open.mu.Lock()
	defer cs.open.mu.Unlock()
	cs.bytes.statusKnown = !outcome.StatusIsPending
	if outcome.Status == http.StatusSwitchingProtocols {
		cs.releaseFirstCalls() // a socket tells no cost, and may last for days
	}
	return cs.settle(ctx, outcome, afterHeaders)
}

// Finish settles all that is still open. Finishing again changes nothing.
func (cs *Charges) Finish(ctx context.Context, outcome *Outcome) error {
	defer cs.releaseFirstCalls()
	if !cs.dependOnOutcome && !outcome.Abandoned {
		return nil
	}
	cs.open.mu.Lock()
	defer cs.open.mu.Unlock()
	err := cmp.Or(cs.settle(ctx, outcome, atEnd), cs.bytes.err)
	cs.renewer.ticker.stop()
	cs.bytes.finish()
	return err
}

func (cs *Charges) settle(ctx context.Context, outcome *Outcome, when stage) error {
	b := &cs.open
	cs.priceOps(outcome, when)
	if when == afterHeaders && outcome.BodyHasArrived && cs.pricesConfirmCharges() {
		return nil // the end is a moment away, and one call to the store will do for both
	}
	b.followUp.reset()
	for op, price := range cs.prices {
		ticket := b.decisions[op].Ticket
		if price.pending || ticket == (noren.Ticket{}) {
			continue
		}
		cost := cs.bytes.deductCharged(op, price.cost, when)
		if cost != ticket.Cost || ticket.Hold != 0 || isBilledReservation(&b.ops[op]) {
			b.followUp.add(op, b.ops[op].Settlement(ticket, cost))
		}
		b.decisions[op].Ticket = noren.Ticket{} // even if the store fails: nothing is settled twice
	}
	b.updateCharges()
	err := b.applyFollowUp(ctx)
	cs.learnCosts()
	return err
}

// A price is what an op comes to: the highest cost among the charges that share it.
type price struct {
	cost    int64
	pending bool // one of those costs is not known yet
}

// pricesConfirmCharges reports whether each price that is known is what its op was charged.
// A price of zero is not, since it also stops the charging of bytes.
func (cs *Charges) pricesConfirmCharges() bool {
	for op, price := range cs.prices {
		ticket := cs.open.decisions[op].Ticket
		if price.pending || ticket == (noren.Ticket{}) {
			continue
		}
		if price.cost == 0 || price.cost != ticket.Cost {
			return false
		}
	}
	return true
}

func (cs *Charges) priceOps(outcome *Outcome, when stage) {
	cs.prices = append(cs.prices[:0], make([]price, len(cs.open.ops))...)
	for i := range cs.open.charges {
		c := &cs.open.charges[i]
		if !c.isOpen() {
			continue
		}
		cost, how := outcome.costOf(c, when)
		if outcome.Abandoned && cs.mayBeGuess && c.rule.IsRateByAddress() {
			cost = c.amount // a right key would have been served, so a refund would make guessing free
		}
		for op := c.firstOp; op < c.endOp(); op++ {
			p := &cs.prices[op]
			p.cost = max(p.cost, cost)
			p.pending = p.pending || how == pending
		}
		if c.isUsageOnly() {
			continue
		}
		if how != pending && outcome.Reached && c.rule.MeasuresResponse() {
			c.measuredCost = cost
			c.isMeasured = true
			c.soughtCost = !outcome.failsCountIf(c.rule)
			c.toldCost = Untold
			if how == told {
				c.toldCost = cost
			}
		}
		isFreeError := cost == 0 && outcome.Status >= http.StatusBadRequest // it says nothing of what an answer costs
		if how == told && c.rule.Cost.LearnsEstimate && !isFreeError {
			c.costToLearn = max(cost, 1)
		}
		if how == estimated {
			cs.estimated = c.rule
		}
	}
}
