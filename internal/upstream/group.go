package upstream

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// A Group is the servers that may each take a route's requests.
type Group struct {
	servers []*server
	turn    atomic.Uint64 // breaks ties
}

// minLookupInterval spaces the lookups that failing requests cause.
const minLookupInterval = time.Second

// pick returns the best replica that the request has not tried, and whether there are
// more. If there is none, it may say why.
func (g *Group) pick(x *Exchange, now time.Time) (_ *Replica, hasOthers bool, err error) {
	for _, s := range g.servers {
		if err := x.await(s.refresh(now)); err != nil {
			return nil, false, err
		}
	}
	best, candidates := g.best(x.Failed)
	if best != nil {
		return best, candidates > 1, nil
	}

	// A name may have moved on to other addresses.
	for _, s := range g.servers {
		if s.isName && time.Since(s.addresses.Load().foundAt) >= minLookupInterval {
			if err := x.await(s.startLookup()); err != nil {
				return nil, false, err
			}
		}
		err = s.addresses.Load().err
	}
	best, candidates = g.best(x.Failed)
	return best, candidates > 1, err
}

// await returns at once if there is no lookup.
func (x *Exchange) await(lookedUp <-chan struct{}) error {
	if lookedUp == nil {
		return nil
	}
	select {
	case <-lookedUp:
		return nil
	case <-x.caller.Context().Done():
		return context.Canceled
	case <-time.After(time.Until(x.deadline)):
		return ErrTimeout
	}
}

// A rank orders replicas; the lowest is picked.
type rank struct {
	standing standing
	inFlight int64
}

func (a rank) isBelow(b rank) bool {
	return a.standing < b.standing || (a.standing == b.standing && a.inFlight < b.inFlight)
}

// A standing says how likely a replica is to serve a request.
type standing int

// The standings, the best first.
const (
	working standing = iota
	backup
	failing // it answers, and its errors may be particular to some requests
	silent
)

func standingOf(r *Replica) standing {
	switch {
	case r.health.silent.Load():
		return silent
	case r.health.keepsFailing():
		return failing
	case r.isBackup:
		return backup
	default:
		return working
	}
}

// best lets the replicas of the lowest rank take turns. It returns how many were not tried.
func (g *Group) best(tried []*Replica) (best *Replica, candidates int) {
	var lowest rank
	var room [16]*Replica // so that most groups need no allocation
	tied := room[:0]
	for _, s := range g.servers {
		for _, r := range s.addresses.Load().replicas {
			if slices.Contains(tried, r) {
				continue
			}
			candidates++
			own := rank{standing: standingOf(r), inFlight: r.InFlight()}
			if len(tied) == 0 || own.isBelow(lowest) {
				lowest = own
				tied = tied[:0]
			}
			if own == lowest {
				tied = append(tied, r)
			}
		}
	}
	switch len(tied) {
	case 0:
		return nil, 0
	case 1:
		return tied[0], candidates
	default:
		return tied[g.turn.Add(1)%uint64(len(tied))], candidates
	}
}
