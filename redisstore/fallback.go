package redisstore

import (
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// Redis's answers are mirrored in this node's own store. In an outage, the mirror
// of a limit under LocalOnError carries on as this node's share. That of a quota
// under RefuseOnError only tells whether the key is known to be spent.

var unchecked = noren.Decision{Allowed: true, Unchecked: true}

func hasMirror(l *noren.Limit) bool {
	switch l.OnStoreError {
	case noren.LocalOnError:
		return l.Algorithm != noren.Concurrency
	case noren.RefuseOnError:
		return l.Period != nil
	default:
		return false
	}
}

func (s *Store) backlogOf(op *noren.Op) *backlog { return &s.topology.shardOf(op.Key).backlog }

// fallBack decides, without Redis, ops that are Redis's to decide. It returns the
// outage if one of them cannot be.
func (t *transaction) fallBack(places []int, heldBack bool, outage error) error {
	var local []int
	takeNeedsRedis := false
	for _, i := range places {
		op := &t.ops[i]
		if refusal, known := t.knownRefusal(op); known {
			t.out[i] = refusal
			heldBack = heldBack || !op.DryRun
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
		case op.Action == noren.Reset, op.Action == noren.Peek && t.needsRedis(op):
			return outage
		case t.needsRedis(op):
			takeNeedsRedis = true
		case op.Limit.OnStoreError == noren.LocalOnError:
			local = append(local, i)
		}
	}
	if takeNeedsRedis && !heldBack {
		return outage
	}
	return t.decideHere(local, heldBack)
}

func (t *transaction) needsRedis(op *noren.Op) bool {
	if op.DryRun {
		return false
	}
	return op.Limit.OnStoreError == noren.RefuseOnError || (op.Limit.Period != nil && t.store.backlogOf(op).isFull())
}

// knownRefusal returns what Redis would surely answer to a take: that the key is
// banned, or that its quota is spent.
func (t *transaction) knownRefusal(op *noren.Op) (d noren.Decision, known bool) {
	refusesOnError := op.Limit.OnStoreError == noren.RefuseOnError
	if op.Action != noren.Take || !hasMirror(&op.Limit) || (op.Limit.Ban == 0 && !refusesOnError) {
		return d, false
	}
	peek := *op
	peek.Action = noren.Peek
	d, err := t.store.peekHere(peek, t.now)
	return d, err == nil && (d.Banned || (refusesOnError && !d.Allowed))
}

// recordDebts notes what a finished transaction has charged to shared counters,
// or refunded, without Redis.
func (t *transaction) recordDebts() {
	for i := range t.ops {
		switch op := &t.ops[i]; {
		case op.Limit.Scope != noren.Shared:
		case op.Limit.Period != nil:
			t.recordQuotaDebt(op, &t.out[i])
		case hasMirror(&op.Limit):
			t.recordRateDebt(op, &t.out[i])
		}
	}
}

func (t *transaction) recordQuotaDebt(op *noren.Op, d *noren.Decision) {
	passedUnchecked := op.Action == noren.Take && d.Unchecked && !op.DryRun && !t.refused(t.here, false) && !t.refused(t.shared, false)
	if passedUnchecked {
		d.Ticket = noren.Ticket{Cost: op.Cost, Until: ^debtKeyOf(op, t.now).periodEnd}
	}
	switch {
	case op.Action == noren.Take && issuedHere(d.Ticket):
		t.store.backlogOf(op).oweQuota(op, t.now, debtKey{op.Key, ^d.Ticket.Until}, op.Cost)
	case op.Action == noren.Settle && issuedHere(op.Ticket):
		// A refund goes to the period that was charged, an extra cost to the present one.
		key := debtKey{op.Key, ^op.Ticket.Until}
		if op.Cost > op.Ticket.Cost {
			key = debtKeyOf(op, t.now)
		}
		t.store.backlogOf(op).oweQuota(op, t.now, key, op.Cost-op.Ticket.Cost)
	}
}

// recordRateDebt owes a reservation only once it is settled, because what has been
// handed over cannot be refunded.
func (t *transaction) recordRateDebt(op *noren.Op, d *noren.Decision) {
	switch {
	case op.Action == noren.Take && issuedHere(d.Ticket) && d.Ticket.Hold == 0:
		t.store.backlogOf(op).oweRate(op, t.now, op.Cost, d)
	case op.Action == noren.Settle && issuedHere(op.Ticket):
		amount := op.Cost
		if op.Ticket.Hold == 0 {
			amount -= op.Ticket.Cost
		}
		t.store.backlogOf(op).oweRate(op, t.now, amount, d)
	}
}

// remember notes a call's decisions, for refusing locally and for an outage.
func (s *shard) remember(c *call, sentAt time.Time) {
	answeredAt := time.Now()
	for _, b := range c.message.batches {
		p := b.parts[len(b.parts)-1] // of like parts, the last has the newest decisions
		for i := range p.ops {
			op := &p.ops[i]
			if p.now.IsZero() {
				s.store.recent.note(op, p.out[i], sentAt, answeredAt)
			}
			switch {
			case !hasMirror(&op.Limit) || op.Action == noren.Peek:
			case s.backlog.owed(op, p.now) != 0: // the mirror knows of charges that Redis does not
			case op.Limit.OnStoreError == noren.RefuseOnError:
				s.store.mirrorSpent(op, p.out[i], p.now)
			default:
				s.store.mirrorShare(op, p.out[i], p.now)
			}
		}
	}
}

// mirrorSpent notes whether a quota is surely spent. One that is full of open
// reservations is not, since they may be refunded.
func (s *Store) mirrorSpent(op *noren.Op, d noren.Decision, now time.Time) {
	refused := !d.Allowed && !d.Busy
	tookTheLast := op.Action == noren.Take && d.Allowed && d.Remaining == 0 && !op.Reserve
	switch {
	case refused || tookTheLast:
		s.adopt(now, op.Limit, op.Key, d)
	case d.Remaining > 0:
		s.adopt(now, op.Limit, op.Key, noren.Decision{Allowed: true}) // forgets an earlier note
	}
}

// mirrorShare leaves this node its share of what is left. A quota keeps its true
// count, and is spent faster instead; see [Store.share].
func (s *Store) mirrorShare(op *noren.Op, d noren.Decision, now time.Time) {
	share, weight := s.share(op.Limit)
	left := max(0, op.Limit.Burst+op.Limit.Queue-d.Used)
	spentWindow := left == 0 && !op.Limit.Algorithm.IsBucket() // it stays spent even if the share grows
	if op.Limit.Period == nil && !spentWindow {
		d.Used = share.Burst + share.Queue - ceilDiv(left, s.nodes.Load())*weight
	}
	s.adopt(now, share, op.Key, d)
}

// adopt makes this node's own counter match a decision. The limit must be resolved.
func (s *Store) adopt(now time.Time, limit noren.Limit, key string, d noren.Decision) {
	if limit.Validate() != nil {
		return
	}
	converted := counter.Limit{
		Numbers: counter.Numbers{
			Kind:     counterKinds[limit.Algorithm],
			Rate:     limit.Rate,
			Window:   limit.Per.Microseconds(),
			Burst:    limit.Burst,
			Capacity: limit.Burst + limit.Queue,
		},
		Ban:      limit.Ban.Microseconds(),
		Calendar: (*counter.Calendar)(limit.Period),
	}
	table := (*counter.Table)(s.local)
	table.Adopt(now, limit.Name, key, converted, counter.Decision{
		Allowed:     d.Allowed,
		Banned:      d.Banned,
		Used:        d.Used,
		RefillAfter: d.RefillAfter,
		ResetAfter:  d.ResetAfter,
	})
}
