package redisstore

import (
	"cmp"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/usage"
)

var unchecked = noren.Decision{Allowed: true, Unchecked: true}

func (s *Store) backlogOf(op *noren.Op) *backlog { return &s.topology.shardOf(op.Key).backlog }

// fallBack decides, without Redis, ops that are Redis's to decide. It returns the
// outage if one of them cannot be decided that way.
func (t *transaction) fallBack(indexes []int, refusedElsewhere bool, outage error) error {
	var local []int
	takeNeedsRedis := false
	for _, i := range indexes {
		op := &t.ops[i]
		if refusal, known := t.knownRefusal(op); known {
			t.out[i] = refusal
			refusedElsewhere = refusedElsewhere || !op.DryRun
			continue
		}
		t.out[i] = unchecked
		switch {
		case op.Action == noren.Renew:
			t.out[i].Ticket = op.Ticket
		case op.Action == noren.Settle: // its shard has kept it for Redis
			if hasMirror(&op.Limit) {
				local = append(local, i)
			}
		case op.Action == noren.Reset, op.Action == usage.GrantAction, op.Action == noren.Peek && t.needsRedis(op):
			return outage
		case t.needsRedis(op):
			takeNeedsRedis = true
		case op.Limit.OnStoreError == noren.LocalOnError:
			local = append(local, i)
		}
	}
	if takeNeedsRedis && !refusedElsewhere {
		return outage
	}
	return t.decideLocally(local, refusedElsewhere)
}

func (t *transaction) needsRedis(op *noren.Op) bool {
	if op.DryRun {
		return false
	}
	if op.Limit.OnStoreError == noren.RefuseOnError {
		return true
	}
	return op.Limit.Period != nil && t.store.backlogOf(op).isFull()
}

// knownRefusal returns what Redis would surely answer to a take: that the key is
// banned, or that its quota is spent.
func (t *transaction) knownRefusal(op *noren.Op) (d noren.Decision, known bool) {
	refusesOnError := op.Limit.OnStoreError == noren.RefuseOnError
	if op.Action != noren.Take || !hasMirror(&op.Limit) {
		return d, false
	}
	if op.Limit.Ban == 0 && !refusesOnError {
		return d, false
	}
	peek := *op
	peek.Action = noren.Peek
	d, err := t.store.peekLocally(peek, t.now)
	if err != nil {
		return d, false
	}
	quotaIsSpent := refusesOnError && !d.Allowed
	return d, d.Banned || quotaIsSpent
}

// recordDebts notes what a finished transaction has charged to shared counters,
// or refunded, without Redis.
func (t *transaction) recordDebts() {
	for i := range t.ops {
		op := &t.ops[i]
		switch {
		case op.Limit.Scope != noren.Shared:
		case op.Limit.Period != nil:
			t.recordQuotaDebt(op, &t.out[i])
		case hasMirror(&op.Limit):
			t.recordRateDebt(op, &t.out[i])
		}
	}
}

func (t *transaction) recordQuotaDebt(op *noren.Op, d *noren.Decision) {
	tookUnchecked := op.Action == noren.Take && d.Unchecked && !op.DryRun
	if tookUnchecked && !t.isRefused() {
		at := cmp.Or(t.now, time.Now())
		d.Ticket = noren.Ticket{Cost: op.Cost, Until: debtKeyOf(op, at).periodEnd, At: at.UnixMicro(), Issuer: issuedLocally}
	}
	switch {
	case op.Action == noren.Take && isLocalTicket(d.Ticket):
		key := debtKey{counter: op.Key, periodEnd: d.Ticket.Until}
		t.store.backlogOf(op).addQuotaDebt(op, t.now, key, op.Cost)
	case op.Action == noren.Settle && isLocalTicket(op.Ticket):
		// A refund goes to the period that was charged, an extra cost to the present one,
		// unless it is to be billed.
		key := debtKey{counter: op.Key, periodEnd: op.Ticket.Until}
		if op.Cost > op.Ticket.Cost && op.Account == nil {
			key = debtKeyOf(op, t.now)
		}
		t.store.backlogOf(op).addQuotaDebt(op, t.now, key, op.Cost-op.Ticket.Cost)
	}
}

// recordRateDebt counts a reservation only once it is settled, because what has been
// handed over cannot be refunded.
func (t *transaction) recordRateDebt(op *noren.Op, d *noren.Decision) {
	switch {
	case op.Action == noren.Take && isLocalTicket(d.Ticket) && d.Ticket.Hold == 0:
		t.store.backlogOf(op).addRateDebt(op, t.now, op.Cost, d)
	case op.Action == noren.Settle && isLocalTicket(op.Ticket):
		amount := op.Cost
		if op.Ticket.Hold == 0 {
			amount -= op.Ticket.Cost
		}
		t.store.backlogOf(op).addRateDebt(op, t.now, amount, d)
	}
}
