package engine

import (
	"context"
	"sync"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/rule"
)

// Charges are what a request has been charged. They keep the store up to date
// until they are settled: they renew its slots and reservations, and charge its bytes
// as those pass.
type Charges struct {
	engine *Engine

	// dependOnOutcome is false if only leaving a queue could change the charges. Most
	// requests are like that, and skip all the work here.
	dependOnOutcome bool

	// The timer and a transfer run beside the request. While they do, mu guards the
	// fields below.
	mu        sync.Mutex
	batch     batch
	prices    []price // by op
	followUp  followUp
	timer     renewalTimer
	bandwidth bandwidthMeter
	estimated *rule.Rule // one whose estimate stood
}

func (cs *Charges) reset(e *Engine) {
	cs.engine = e
	cs.dependOnOutcome = false
	cs.estimated = nil
	cs.batch.reset()
}

// Needs tell a front door what it must learn of the response.
type Needs struct {
	Outcome   bool         // anything at all
	Cost      bool         // even if the caller hangs up first
	CostPaths []meter.Path // for a meter on the body

	// Caller means that an enforced limit charges for the service, so the request
	// must not be served if its caller has already left.
	Caller bool
}

// Needs returns what the open charges depend on.
func (cs *Charges) Needs() (needs Needs) {
	if !cs.dependOnOutcome {
		return needs
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range cs.batch.charges {
		c := &cs.batch.charges[i]
		if !c.isOpen() {
			continue
		}
		needs.Outcome = needs.Outcome || c.rule.DependsOnOutcome()
		needs.Cost = needs.Cost || c.rule.Cost.FromResponse()
		needs.Caller = needs.Caller || (c.rule.ChargesForService() && !c.rule.DryRun)
		needs.CostPaths = append(needs.CostPaths, c.rule.Cost.Paths...)
	}
	return needs
}

// A followUp is a later batch about some of a request's ops. It is reused.
type followUp struct {
	about     []int // for each op, the index of the request's op
	ops       []noren.Op
	decisions []noren.Decision
}

func (f *followUp) reset() {
	f.about = f.about[:0]
	f.ops = f.ops[:0]
	f.decisions = f.decisions[:0]
}

func (f *followUp) add(about int, op noren.Op) {
	f.about = append(f.about, about)
	f.ops = append(f.ops, op)
	f.decisions = append(f.decisions, noren.Decision{})
}

// applyFollowUp sends the follow-up, whose decisions replace the request's.
func (cs *Charges) applyFollowUp(ctx context.Context) error {
	f, b := &cs.followUp, &cs.batch
	if len(f.ops) == 0 {
		return nil
	}
	decidedAt, err := cs.engine.apply(ctx, f.ops, f.decisions)
	if err != nil {
		return err
	}
	for i, op := range f.about {
		latest := f.decisions[i]
		latest.Delay = b.decisions[op].Delay // a renewal may come during it
		if latest.Unchecked && latest.Ticket == (noren.Ticket{}) {
			latest.Ticket = b.decisions[op].Ticket // what could not be renewed must still be settled
		}
		b.decisions[op] = latest
		b.decidedAt[op] = decidedAt
	}
	b.updateCharges()
	return nil
}
