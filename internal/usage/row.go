package usage

import (
	"slices"
	"time"
)

// A row is kept for the shorter of these, from its period's end.
const (
	KeptFor     = 400 * 24 * time.Hour
	KeptPeriods = 1000
)

// maxUnits keeps every sum below 2^53, where Lua's numbers are exact.
const maxUnits = 4_000_000_000_000_000

// MaxGranted bounds what one key can be granted in a period.
const MaxGranted = 1_000_000_000_000_000

// A Period is the time that a row covers.
type Period struct {
	Start, End int64
	NextLength int64 // of the period that follows; 0 for a lifetime
	ZoneOffset int64 // of its calendar at Start, in seconds east of UTC
}

// IsLifetime reports whether the period never ends.
func (p *Period) IsLifetime() bool { return p.NextLength == 0 }

// NextEnd returns when the period that follows ends.
func (p *Period) NextEnd() int64 { return p.End + p.NextLength }

// KeptUntil returns when a store may drop the period's row.
func (p *Period) KeptUntil() int64 {
	return p.End + min(KeptFor.Microseconds(), KeptPeriods*p.NextLength)
}

// A Row is what one key has used in one period.
type Row struct {
	Label
	Period
	Limit int64 // as of the last charge, like the label

	Granted  int64 // by grants, which raise the counter's limit
	Forgiven int64 // by resets, which clear the counter
	ResetAt  int64 // the time of the last of those, or 0

	Used      int64 // settled, overage included
	Overage   int64
	Unsettled int64 // reserved and not yet settled

	// CarriedOver is use that counts against the allowance but is billed in another row,
	// such as that under a plan with another length of period.
	CarriedOver int64

	Reservations  int64 // how many are open
	ReservedUntil int64 // the end of their last lease

	Notices []Notice
}

// A Notice records that an [Event] has been raised.
type Notice struct{ Threshold, Allowance int64 }

// Numbers returns the row's numbers in the order in which stores save them.
func (r *Row) Numbers() [14]*int64 {
	return [...]*int64{
		&r.Start, &r.End, &r.NextLength, &r.ZoneOffset, &r.Limit, &r.Granted, &r.Forgiven, &r.ResetAt,
		&r.Used, &r.Overage, &r.Unsettled, &r.CarriedOver, &r.Reservations, &r.ReservedUntil,
	}
}

// IsEmpty reports whether nothing has been used or granted.
func (r *Row) IsEmpty() bool {
	return r.Used == 0 && r.Unsettled == 0 && r.Granted == 0 && r.Forgiven == 0
}

// IsWorthReporting is false for a row that is empty, or that a store may have dropped by now.
func (r *Row) IsWorthReporting(now int64) bool { return !r.IsEmpty() && now < r.KeptUntil() }

// IsFinal reports whether the period is over and no reservation is open.
func (r *Row) IsFinal(now int64) bool {
	return r.End <= now && (r.Reservations == 0 || r.ReservedUntil <= now)
}

// Allowance returns how much may be spent without overage. The limit must not be Unlimited.
func (r *Row) Allowance() int64 { return r.Limit + r.Granted + r.Forgiven }

// Spent returns the settled use that counts against the allowance.
func (r *Row) Spent() int64 { return r.Used + r.CarriedOver }

// UpdateCarriedOver sets CarriedOver from what the counter of a running period has counted.
func (r *Row) UpdateCarriedOver(counted int64) {
	r.CarriedOver = counted + r.Forgiven - r.Used - r.Unsettled
}

// Bill adds settled use, or takes it back if units is negative.
func (r *Row) Bill(units int64) { r.BillAndForgive(units, 0) }

// BillAndForgive is Bill that also corrects what resets have given back.
func (r *Row) BillAndForgive(units, forgiven int64) {
	excessBefore := r.excess()
	r.forgive(forgiven)
	r.Used = min(max(r.Used+units, 0), maxUnits)
	r.Overage = min(max(r.Overage+r.excess()-excessBefore, 0), r.Used)
}

func (r *Row) excess() int64 {
	if r.Limit == Unlimited {
		return 0
	}
	return max(0, r.Spent()-r.Allowance())
}

// Reserve opens a reservation.
func (r *Row) Reserve(units, leaseEnd int64) {
	r.Unsettled = min(r.Unsettled+units, maxUnits)
	r.Reservations++
	r.Renew(leaseEnd)
}

// Renew notes that a reservation is still open.
func (r *Row) Renew(leaseEnd int64) { r.ReservedUntil = max(r.ReservedUntil, leaseEnd) }

// Release closes a reservation.
func (r *Row) Release(units int64) {
	r.Unsettled = max(r.Unsettled-units, 0)
	r.Reservations = max(r.Reservations-1, 0)
}

// Grant raises the allowance.
func (r *Row) Grant(units int64) { r.Granted = min(r.Granted+units, MaxGranted) }

// Reset notes that a reset has cleared so much from the counter.
func (r *Row) Reset(now, units int64) {
	r.ResetAt = now
	r.forgive(units)
}

func (r *Row) forgive(units int64) { r.Forgiven = min(max(r.Forgiven+units, 0), maxUnits/2) }

// WasResetSince reports whether a reset has cleared a charge that was made at this time.
func (r *Row) WasResetSince(chargedAt int64) bool { return chargedAt != 0 && chargedAt < r.ResetAt }

// Crosses reports whether an event is due for a threshold, now that the spent amount has
// risen from before. One that was passed without a crossing, as by a move to a smaller
// plan, is due if it has never been raised in this period.
func (r *Row) Crosses(threshold, before int64) bool {
	if r.Limit == Unlimited {
		return false
	}
	mark := percentOf(r.Allowance(), threshold)
	if r.Spent() < mark {
		return false
	}
	return before < mark || !slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.Threshold == threshold })
}

// percentOf rounds up, and does not overflow.
func percentOf(amount, percent int64) int64 {
	return amount/100*percent + (amount%100*percent+99)/100
}

// Notify notes that an event is raised. It reports false if it has been already.
func (r *Row) Notify(notice Notice) bool {
	if slices.Contains(r.Notices, notice) {
		return false
	}
	r.Notices = append(slices.Clip(r.Notices), notice) // copies of the row share the old ones
	return true
}
