package counter

import (
	"fmt"
	"slices"

	"github.com/noren/noren/internal/usage"
)

// An account is the part of an operation that keeps the rows of usage. Only a table
// with a ledger has them.
type account struct {
	isOpen  bool
	running storedRow    // of the counter's present period
	late    storedRow    // of the ticket's, if that has ended
	grants  usage.Grants // read only if the op is a grant, or enters another row than the last
	granted int64        // by how much the counter's limit is raised

	repeatsID    bool // the op is a grant that has been made before
	predatesRows bool // the counter has a count that was saved in format 1, which had no rows

	runningChanged, grantsChanged bool
}

// isLate reports whether the op is about a charge whose period has ended. The counter
// must have been brought up to now.
func (o *operation) isLate(c *counter) bool {
	if o.Account == nil || o.Ticket.At == 0 || o.Ticket.Until == c.periodEnd {
		return false
	}
	return o.Ticket.Until <= max(o.now, c.at)
}

// settlesClearedCharge reports whether the op settles a charge that a reset has taken off the
// counter. The reset then covers the whole call, whatever it turns out to cost.
func (o *operation) settlesClearedCharge() bool {
	return o.Action == Settle && !o.isChargeFromOutage() && o.hasAccount() && o.account.running.WasResetSince(o.Ticket.At)
}

// isChargeFromOutage reports whether the op hands over what was served while the store was
// down. It settles a ticket that has a time, but was never charged.
func (o *operation) isChargeFromOutage() bool {
	return o.Action == Settle && !o.Reserve && o.Ticket.At != 0 && o.Ticket.Cost == 0
}

// neededItems yields what the op needs from the ledger, once its counter is in the shard.
// It takes the running period's row from the shard if it can.
func (o *operation) neededItems(t *Table, yield func(missingEntry) bool) bool {
	a := o.account
	id := o.counter.id
	isGrant := o.Action == usage.GrantAction
	if !o.Account.IsReported() && !isGrant && !o.Account.OnlyForFormat1 && !t.grantees.has(id) {
		return true
	}
	present := o.counter
	present.readOnly = true
	present.load(o.now)
	isFormat1 := present.stored != nil && present.stored.kind == Quota && present.stored.lengthCode == 0
	a.predatesRows = isFormat1 && present.used > 0
	a.isOpen = !o.Account.OnlyForFormat1 || a.predatesRows || t.grantees.has(id)
	if !a.isOpen {
		return true
	}

	item := missingEntry{id: id.rowID(present.periodEnd, present.lengthCode), shard: o.shard, kind: itemKind, row: &a.running}
	kept := o.shard.rows[id]
	isKept := kept != nil && kept.id == item.id
	if isKept {
		a.running = *kept
	} else if !yield(item) {
		return false
	}

	needsGrants := (isGrant || !isKept) && t.grantees.has(id)
	if needsGrants && !yield(missingEntry{id: id.grantsID(), shard: o.shard, kind: itemKind, grants: &a.grants}) {
		return false
	}

	switch {
	case o.isLate(&present.counter):
		item.id = id.rowID(o.Ticket.Until, present.lengthCode)
		item.row = &a.late
		return yield(item)
	case isGrant && o.Account.GrantID != "":
		return yield(missingEntry{id: o.receiptID(), shard: o.shard, kind: itemKind, found: &a.repeatsID})
	default:
		return true
	}
}

// openAccount raises a loaded counter's limit by what has been granted.
func (o *operation) openAccount() {
	a := o.account
	switch {
	case o.Account.OnlyForFormat1 && !a.predatesRows && !a.running.exists:
		a.isOpen = false
		a.granted = usage.MaxGranted
	case a.isOpen:
		o.readyRunningRow()
		a.granted = a.running.Granted
	}
	o.counter.rate += a.granted
	o.counter.burst += a.granted
	o.counter.capacity += a.granted
}

func (o *operation) readyRunningRow() {
	row := &o.account.running
	if !row.exists {
		o.beginRow(row, o.now, o.counter.periodEnd)
		if o.account.predatesRows && (row.IsReported() || o.Account.OnlyForFormat1) {
			row.Bill(o.counter.used)
			o.account.runningChanged = true
		}
	}
	row.UpdateCarriedOver(o.counter.used)
	o.takeUpGrants()
	if o.isNewGrant() {
		o.addGrant()
	}
}

func (o *operation) beginRow(row *storedRow, at, end int64) {
	*row = storedRow{id: row.id}
	row.Period = o.Limit.Calendar.UsagePeriod(at)
	row.End = end
	row.relabel(o.Account)
}

// A posting is what an op has done to its counter, as far as its row must know.
type posting struct {
	usedBefore int64
	isLate     bool
	isUsedUp   bool // its settled charges leave no room for the op
}

func (o *operation) newPosting() posting {
	return posting{usedBefore: o.counter.used, isLate: o.isLate(&o.counter.counter), isUsedUp: !o.fitsWithoutHolds()}
}

// post enters an op that has run in its row, and notes what must be saved.
func (b *Batch) post(o *operation, p posting, admitted bool, out *Decision) {
	a := o.account
	switch {
	case o.Action == Peek:
		return
	case o.Action == usage.GrantAction:
		out.Allowed = !a.repeatsID
	case !o.Account.IsReported():
	case p.isLate:
		b.postLateUse(o, p, admitted)
	case b.postUse(o, &a.running, p, admitted):
		a.runningChanged = true
	}

	if a.runningChanged {
		b.recordRow(o, &a.running)
	}
	if a.grantsChanged {
		b.recordGrants(o)
	}
	o.shard.keepRow(o.counter.id, &a.running)
}

func (b *Batch) postLateUse(o *operation, p posting, admitted bool) {
	row := &o.account.late
	if !row.exists {
		o.beginRow(row, o.Ticket.At, o.Ticket.Until)
	}
	if b.postUse(o, row, p, admitted) {
		b.recordRow(o, row)
	}
}

func (b *Batch) recordRow(o *operation, row *storedRow) {
	b.addRecord(o.shard, row.record(o.Name))
	if !row.IsReported() {
		b.table.grantees.add(o.counter.id)
	}
}

func (b *Batch) postUse(o *operation, row *storedRow, p posting, admitted bool) (changed bool) {
	spentBefore := row.Spent()
	switch {
	case o.Action == Take && !admitted:
		return p.isUsedUp && b.notifyOfRefusal(o, row)
	case o.Action == Take && o.Reserve:
		row.relabel(o.Account)
		row.Reserve(o.Cost, o.now+o.Limit.Lease)
	case o.Action == Take || o.isChargeFromOutage():
		row.relabel(o.Account)
		row.Bill(o.Cost)
	case o.Action == Settle:
		o.postSettlement(row)
	case o.Action == Renew:
		row.Renew(o.now + o.Limit.Lease)
	case p.usedBefore == 0: // a reset with nothing to give back
		return false
	default:
		row.Reset(o.now, p.usedBefore)
	}

	for _, threshold := range o.Account.Thresholds {
		if row.Spent() > spentBefore && row.Crosses(threshold, spentBefore) {
			b.notify(o, row, row.Row, threshold)
		}
	}
	return true
}

func (o *operation) postSettlement(row *storedRow) {
	correction := o.Cost - o.Ticket.Cost
	var forgiven int64
	if row.WasResetSince(o.Ticket.At) {
		forgiven = correction
	}
	if o.Reserve && o.Ticket.At != 0 {
		row.Release(o.Ticket.Cost)
		row.BillAndForgive(o.Cost, forgiven)
	} else {
		row.BillAndForgive(correction, forgiven)
	}
}

// notifyOfRefusal describes the limit that refuses, which may not be that of the last charge.
func (b *Batch) notifyOfRefusal(o *operation, row *storedRow) bool {
	if o.Account.Limit == usage.Unlimited || !slices.Contains(o.Account.Thresholds, usage.UsedUp) {
		return false
	}
	shown := row.Row
	shown.Label = o.Account.Label
	shown.Limit = o.Account.Limit
	return b.notify(o, row, shown, usage.UsedUp)
}

// notify raises an event, unless the row has raised it already.
func (b *Batch) notify(o *operation, row *storedRow, shown usage.Row, threshold int64) bool {
	notice := usage.Notice{Threshold: threshold, Allowance: shown.Allowance()}
	if !row.Notify(notice) {
		return false
	}
	shown.Notices = nil
	event := usage.Event{Threshold: threshold, At: o.now, Row: shown}
	id := row.id.itemID(fmt.Append(nil, notice))
	keptUntil := o.now + 2*usage.EventLifetime.Microseconds()
	item := Item{List: EventList, Position: o.now, Data: string(event.Append(nil))}
	b.addRecord(o.shard, Record{ID: id.recordID(), Expires: int64(expiry(keptUntil)), Item: item})
	return true
}
