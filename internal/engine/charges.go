package engine

import (
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/rule"
)

// Charges are what a request has been charged, until its outcome settles them.
type Charges struct {
	open    openBatch
	renewer renewer
	bytes   byteCharger

	// dependOnOutcome is false for most requests, whose charges are final unless
	// the caller leaves a queue. They skip all the work of settling.
	dependOnOutcome bool

	// mayBeGuess means that the request has credentials that are not valid.
	mayBeGuess bool

	// firstCalls each let another request of a key go; see awaitEstimates.
	firstCalls []func()

	prices    []price    // by op; scratch space for settling
	estimated *rule.Rule // see Evaluation.Estimated
}

func (cs *Charges) reset(e *Engine) {
	cs.open.engine = e
	cs.dependOnOutcome = false
	cs.mayBeGuess = false
	cs.estimated = nil
}

// keepAlive has the charges' slots and reservations renewed until they are settled.
func (cs *Charges) keepAlive() {
	if cs.dependOnOutcome && !cs.open.engine.options.Replay {
		cs.renewer.start(&cs.open)
	}
}

// Attach makes t's bytes count against the bandwidth limits, if there are any. Call
// it before any bytes pass.
func (cs *Charges) Attach(t *Transfer) {
	if cs.dependOnOutcome {
		cs.bytes.start(&cs.open, t)
	}
}

// Needs tell a front door what it must learn of the response.
type Needs struct {
	Outcome   bool         // anything at all
	Cost      bool         // even if the caller hangs up first
	CostPaths []meter.Path // to find in the body
	Usage     bool         // that a language model's API reports in the body

	// LiveCaller means that an enforced limit charges for the service, so the request
	// must not be served if its caller has already left.
	LiveCaller bool
}

// ReadsBody reports whether a cost is to be read from the response's body.
func (n *Needs) ReadsBody() bool { return len(n.CostPaths) > 0 || n.Usage }

// Needs returns what the open charges depend on.
func (cs *Charges) Needs() (needs Needs) {
	if !cs.dependOnOutcome {
		return needs
	}
	cs.open.mu.Lock()
	defer cs.open.mu.Unlock()
	for i := range cs.open.charges {
		c := &cs.open.charges[i]
		if !c.isOpen() {
			continue
		}
		needs.Outcome = needs.Outcome || c.rule.DependsOnOutcome()
		needs.Cost = needs.Cost || c.rule.Cost.FromResponse()
		needs.LiveCaller = needs.LiveCaller || (c.rule.ChargesForService() && !c.rule.DryRun)
		needs.CostPaths = append(needs.CostPaths, c.rule.Cost.Paths...)
		needs.Usage = needs.Usage || c.readsUsage
	}
	return needs
}
