package redisstore

import (
	"slices"
	"time"

	"github.com/noren/noren"
)

// A transaction is one batch, whose ops may be decided in several places: here,
// and in one or more slots of Redis. Each place charges on its own, and what
// should not have been charged is refunded. So no limit ever over-admits.
type transaction struct {
	store *Store
	now   time.Time
	ops   []noren.Op // their limits resolved
	out   []noren.Decision

	// Indexes of the ops that this node decides, and that Redis does.
	here, shared []int
}

func (t *transaction) run() error {
	clear(t.out)
	if err := t.decideHere(t.here, false); err != nil {
		return err
	}
	err := t.decideShared(t.refused(t.here, false))
	t.undo(err != nil)
	if err == nil {
		t.store.backlog.add(t)
	}
	return err
}

// refused reports whether one of some takes found no room. Dry runs count only
// if asked for.
func (t *transaction) refused(places []int, dryRuns bool) bool {
	return slices.ContainsFunc(places, func(i int) bool {
		return t.ops[i].Action == noren.Take && !t.out[i].Allowed && (dryRuns || !t.ops[i].DryRun)
	})
}

func (t *transaction) decideShared(heldBack bool) error {
	s := t.store
	if len(t.shared) == 0 {
		return nil
	}
	if outage := s.outage.Load(); outage != nil {
		return t.fallBack(t.shared, heldBack, *outage, true)
	}
	parts := t.partsOf(t.shared, t.ops, heldBack)
	defer recycle(parts)
	if t.now.IsZero() && s.recent.answer(parts, heldBack) {
		t.collect(parts)
		return nil
	}

	s.sender.send(parts)
	var failed []int
	var outage error
	notRun := true
	for _, p := range parts {
		if p.err != nil {
			failed, outage, notRun = append(failed, p.places...), s.fail(p.err), notRun && surelyNotRun(p.err)
		}
	}
	t.collect(parts)
	if outage == nil {
		return nil
	}
	answered := slices.DeleteFunc(slices.Clone(t.shared), func(i int) bool { return slices.Contains(failed, i) })
	return t.fallBack(failed, heldBack || t.refused(answered, false), outage, notRun)
}

// partsOf groups some of ops by where Redis keeps their counters.
func (t *transaction) partsOf(places []int, ops []noren.Op, heldBack bool) (parts []*part) {
	for _, i := range places {
		key, tag := redisKey(t.store.options.Prefix, ops[i].Limit.Name, ops[i].Key)
		if !t.store.sharded {
			tag = ""
		}
		j := slices.IndexFunc(parts, func(p *part) bool { return p.tag == tag })
		if j < 0 {
			j, parts = len(parts), append(parts, newPart(t.now, tag, heldBack))
		}
		p := parts[j]
		p.ops, p.keys, p.places, p.out = append(p.ops, ops[i]), append(p.keys, key), append(p.places, i), append(p.out, noren.Decision{})
	}
	return parts
}

func (t *transaction) collect(parts []*part) {
	for _, p := range parts {
		for j, i := range p.places {
			if p.err == nil {
				t.out[i] = p.out[j]
			}
		}
	}
}

// undo refunds what one place has charged although another refused, or failed.
func (t *transaction) undo(failed bool) {
	refused := failed || t.refused(t.here, false) || t.refused(t.shared, false)
	if !refused && !t.refused(t.here, true) && !t.refused(t.shared, true) {
		return
	}
	var local, remote []int
	var refunds []noren.Op
	for i, op := range t.ops {
		ticket := t.out[i].Ticket
		if op.Action != noren.Take || ticket == (noren.Ticket{}) || !refused && !op.DryRun {
			continue
		}
		if refunds == nil {
			refunds = make([]noren.Op, len(t.ops))
		}
		refunds[i] = noren.Op{Action: noren.Settle, Limit: op.Limit, Key: op.Key, Ticket: ticket}
		if op.Limit.CountRefused && !failed {
			refunds[i].Cost = op.Cost
		}
		if issuedHere(ticket) {
			local = append(local, i)
		} else {
			remote = append(remote, i)
		}
	}
	if refunds == nil {
		return
	}

	back := &transaction{store: t.store, now: t.now, ops: refunds, out: t.out, shared: remote}
	_ = back.decideHere(local, false) // a refund needs no room, so it cannot fail
	_ = back.decideShared(false)

	// A limit that keeps its charge may now be the one to wait for.
	for _, i := range slices.Concat(local, remote) {
		if op, d := &t.ops[i], &t.out[i]; op.Limit.CountRefused && d.Used+op.Cost > op.Limit.Burst+op.Limit.Queue {
			if d.RetryAfter = d.ResetAfter; op.Cost == 1 {
				d.RetryAfter = d.RefillAfter
			}
		}
	}
}
