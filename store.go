package noren

import (
	"context"
	"fmt"
	"time"

	"github.com/noren/noren/internal/counter"
	"github.com/noren/noren/internal/usage"
)

// A Store holds counters and decides on them. A counter belongs to a limit's
// name and a key. Package storetest checks an implementation.
type Store interface {
	// Apply runs ops as one atomic batch and writes the result of ops[i] to
	// out[i]. If any take finds no room, the other takes are not charged.
	//
	// A zero now means the store's own clock. The strings in ops are the
	// caller's to reuse once Apply returns. A batch that fails [CheckBatch]
	// returns that error and changes nothing.
	Apply(ctx context.Context, now time.Time, ops []Op, out []Decision) error
}

// ReservationLease is how long a reservation stays open if it is neither settled
// nor renewed, as when its process has died. After that its estimate stands.
const ReservationLease = 5 * time.Minute

// An Action is what an [Op] does to its counter.
type Action uint8

const (
	// Take charges Cost if the whole batch has room.
	Take Action = iota

	// Peek reports whether there is room for Cost, and changes nothing.
	Peek

	// Settle corrects the charge behind Ticket to Cost. A refund goes back to
	// that charge, as far as it still counts. An extra cost is charged now,
	// whether or not there is room. Under [Concurrency] it frees the slots.
	Settle

	// Renew extends the lease of the slots or the reservation behind Ticket, and
	// gives a new ticket.
	Renew

	// Reset forgets the counter and its ban.
	Reset
)

// An Op is one action on one counter.
type Op struct {
	Limit  Limit
	Key    string
	Cost   int64
	Ticket Ticket
	Action Action

	// Reserve marks a take whose Cost is an estimate, to be settled. Until then
	// it counts, but starts no ban.
	Reserve bool

	// Overdraft marks a take or a peek that needs room for only one unit. A take is
	// then charged its whole Cost, which may leave the key in debt. It has no
	// effect under [Concurrency].
	Overdraft bool

	// OtherPeriods are those under which other callers spend this quota's counter.
	// The store keeps an exact count for each. For a period that it has not been
	// told of, it must assume that all earlier charges may lie within it. Give the
	// same ones to the take and to its settlement.
	OtherPeriods []Period

	// Account is set by noren's gateway, for its usage reports. Other stores can ignore it.
	Account *usage.Account

	// DryRun marks a take whose lack of room holds back only the batch's other
	// dry runs. Its counter moves as it would if every take were enforced.
	DryRun bool

	// Refused marks a take of a request that is refused whatever room there is. The
	// whole batch then goes as if one of its takes had found none.
	Refused bool
}

// Settlement returns the op that corrects a charge to cost. The ticket is the one
// that op got for that charge.
func (op *Op) Settlement(ticket Ticket, cost int64) Op {
	return Op{
		Action:       Settle,
		Limit:        op.Limit,
		Key:          op.Key,
		OtherPeriods: op.OtherPeriods,
		Account:      op.Account,
		Reserve:      op.Reserve,
		Ticket:       ticket,
		Cost:         cost,
	}
}

// CheckBatch reports why a [Store] must refuse these arguments, if it must.
func CheckBatch(now time.Time, ops []Op, out []Decision) error {
	if len(out) < len(ops) {
		return fmt.Errorf("noren: %d ops, but room for only %d decisions", len(ops), len(out))
	}
	if !now.IsZero() && (now.Unix() < 0 || now.Unix() >= counter.LastSecond) {
		return fmt.Errorf("noren: the time %s is outside the years 1970 to 2105", now.Format(time.RFC3339))
	}
	for i := range ops {
		op := &ops[i]
		if err := op.Limit.validate(op.Cost); err != nil {
			return err
		}
		for j := range op.OtherPeriods {
			if op.Limit.Period == nil || !op.OtherPeriods[j].valid() {
				return fmt.Errorf("noren: limit %q: only a Quota has OtherPeriods, and each must be a valid Period", op.Limit.Name)
			}
		}
		if op.Account != nil && op.Limit.Period == nil {
			return fmt.Errorf("noren: limit %q: only a Quota has an Account", op.Limit.Name)
		}
		isGrant := op.Action == usage.GrantAction && op.Account != nil
		if (op.Action > Reset && !isGrant) || !validAmount(op.Ticket.Cost) {
			return fmt.Errorf("noren: limit %q: unknown Action, or a Ticket that no store issued", op.Limit.Name)
		}
	}
	if len(ops) > 1 {
		if i := repeatedCounter(ops); i >= 0 {
			return fmt.Errorf("noren: limit %q appears twice with one key; give each limit its own Name", ops[i].Limit.Name)
		}
	}
	return nil
}

// repeatedCounter returns the index of an op that names the counter of an
// earlier one, or -1.
func repeatedCounter(ops []Op) int {
	const pairwiseUpTo = 32 // cheaper than a map, and allocates nothing
	if len(ops) <= pairwiseUpTo {
		for i := range ops {
			for j := range i {
				if ops[i].Limit.Name == ops[j].Limit.Name && ops[i].Key == ops[j].Key {
					return i
				}
			}
		}
		return -1
	}
	seen := make(map[[2]string]bool, len(ops))
	for i := range ops {
		id := [2]string{ops[i].Limit.Name, ops[i].Key}
		if seen[id] {
			return i
		}
		seen[id] = true
	}
	return -1
}
