package redisstore

import (
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// Redis's answers are mirrored in this node's own store. In an outage, the mirror
// of a limit under LocalOnError carries on as this node's share. That of a quota
// under RefuseOnError only tells whether the key is known to be spent.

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

// remember notes a call's decisions, for refusing locally and for an outage.
func (s *shard) remember(c *call, sentAt time.Time) {
	answeredAt := time.Now()
	for _, b := range c.message.batches {
		sub := b.subBatches[len(b.subBatches)-1] // of equal sub-batches, the last has the newest decisions
		for i := range sub.ops {
			op := &sub.ops[i]
			if sub.now.IsZero() {
				s.store.recent.note(op, sub.out[i], sentAt, answeredAt)
			}
			mirrored := sub.out[i]
			mirrored.Used -= mirrored.Granted // the mirror has only the limit's own numbers
			switch {
			case !hasMirror(&op.Limit) || op.Action == noren.Peek:
			case s.backlog.owed(op, sub.now) != 0: // the mirror knows of charges that Redis does not
			case op.Limit.OnStoreError == noren.RefuseOnError:
				s.store.mirrorSpent(op, mirrored, sub.now)
			default:
				s.store.mirrorShare(op, mirrored, sub.now)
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
	left := max(0, capacity(&op.Limit)-d.Used)
	// A window that is used up keeps its true count, so it stays so even if the share grows.
	spentWindow := left == 0 && !op.Limit.Algorithm.IsBucket()
	if op.Limit.Period == nil && !spentWindow {
		leftForThisNode := ceilDiv(left, s.nodes.Load()) * weight
		d.Used = capacity(&share) - leftForThisNode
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
			Capacity: capacity(&limit),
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
