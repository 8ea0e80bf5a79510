package engine

import (
	"context"
	"sync"
	"time"
)

// costsPerGeneration sets how long a cost is remembered: for this many later ones, and
// at most twice as many.
const costsPerGeneration = 100

// A learnedEstimate is the most that a rule's responses have lately cost.
type learnedEstimate struct {
	mu           sync.Mutex
	newer, older int64
	count        int // of the costs in the newer generation

	// firstCost ends when the first cost is learned. It is nil until someone waits for that.
	firstCost    context.Context
	endFirstCost context.CancelFunc
}

func (l *learnedEstimate) learn(cost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count == costsPerGeneration {
		l.older = l.newer
		l.newer = 0
		l.count = 0
	}
	l.newer = max(l.newer, cost)
	l.count++
	if l.firstCost != nil {
		l.endFirstCost()
	}
}

// get returns zero until a cost is learned, and then also a context that ends when one is.
func (l *learnedEstimate) get() (most int64, firstCost context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	most = max(l.newer, l.older)
	if most == 0 && l.firstCost == nil {
		l.firstCost, l.endFirstCost = context.WithCancel(context.Background())
	}
	return most, l.firstCost
}

// awaitEstimates sets the amounts of the rules that learn their estimate. Until a rule
// has seen a cost, each key has one call at a time. If it reports false, the request has
// waited too long and is rejected.
func (d *decider) awaitEstimates(ctx context.Context) bool {
	for i := range d.batch.charges {
		c := &d.batch.charges[i]
		if !c.rule.Cost.LearnsEstimate {
			continue
		}
		estimate := &d.engine.estimates[c.rule.Index()]
		most, firstCost := estimate.get()
		if most == 0 && !c.rule.DryRun && !c.isUsageOnly() && !d.engine.options.Replay {
			hasTurn := d.awaitFirstCall(ctx, firstCost, c)
			most, _ = estimate.get()
			if most == 0 && !hasTurn {
				busy := c.rule
				d.selector.forget()
				d.verdict.set(Rejected, Busy, busy)
				d.verdict.RetryAfter = time.Second
				return false
			}
		}
		c.amount = max(c.amount, most)
	}
	return true
}

// awaitFirstCall waits until the rule has learned a cost, or else this request is the
// only one of its key, which it then reports.
func (d *decider) awaitFirstCall(ctx, firstCost context.Context, c *charge) bool {
	d.beforeWaiting()
	deadline, cancel := context.WithTimeout(firstCost, MaxWait)
	defer cancel()
	release, ok := d.engine.queues.awaitFront(ctx, deadline, queueOf(c, forFirstCost), d.bodyBytes())
	d.askedAt = d.engine.Now()
	if !ok {
		return false
	}
	d.charges.firstCalls = append(d.charges.firstCalls, release)
	return true
}

// learnCosts must follow the settlement. A first cost lets the waiting requests go, and
// they would otherwise spend the room that it is about to take.
func (cs *Charges) learnCosts() {
	for i := range cs.open.charges {
		if c := &cs.open.charges[i]; c.costToLearn != 0 {
			cs.open.engine.estimates[c.rule.Index()].learn(c.costToLearn)
			c.costToLearn = 0
		}
	}
}

// releaseFirstCalls lets the next request of each key go, if this one was its only one.
func (cs *Charges) releaseFirstCalls() {
	for _, release := range cs.firstCalls {
		release()
	}
	cs.firstCalls = nil
}
