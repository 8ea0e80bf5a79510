package counter

import (
	"fmt"
	"slices"

	"github.com/noren/noren/internal/usage"
)

// An account is the part of an operation that keeps the rows of usage. Only a table
// with a ledger has them.
type account struct {
	isOpen      bool
	running     storedRow // of the counter's present period
	late        storedRow // of the ticket's, if that has ended
	repeatsID   bool      // the op is a grant that has been made before
	heldFormat1 bool      // the counter was last saved before there were rows
}

// isLate reports whether the op is about a charge whose period has ended. The counter
// must have been brought up to now.
func (o *operation) isLate(c *counter) bool {
	if o.Account == nil || o.Ticket.At == 0 || o.Ticket.Until == c.periodEnd {
		return false
	}
	return o.Ticket.Until <= max(o.now, c.at)
}

// neededItems yields what the op needs from the ledger, once its counter is in the shard.
// It takes the running period's row from the shard if it can.
func (o *operation) neededItems(t *Table, yield func(missingEntry) bool) bool {
	id := o.counter.id
	o.account.isOpen = o.Account.IsReported() || o.Action == usage.GrantAction || t.grantees.has(id)
	if !o.account.isOpen {
		return true
	}
	present := o.counter
	present.readOnly = true
	present.load(o.now)
	o.account.heldFormat1 = present.stored != nil && present.stored.kind == Quota && present.stored.lengthCode == 0

	item := missingEntry{shard: o.shard, kind: itemKind}
	item.id = id.rowID(present.periodEnd, present.lengthCode)
	item.row = &o.account.running
	if kept := o.shard.rows[id]; kept != nil && kept.id == item.id {
		o.account.running = *kept
	} else if !yield(item) {
		return false
	}

	switch {
	case o.isLate(&present.counter):
		item.id = id.rowID(o.Ticket.Until, present.lengthCode)
		item.row = &o.account.late
		return yield(item)
	case o.Action == usage.GrantAction && o.Account.GrantID != "":
		return yield(missingEntry{id: o.receiptID(), shard: o.shard, kind: itemKind, found: &o.account.repeatsID})
	default:
		return true
	}
}

func (o *operation) receiptID() counterID { return o.counter.id.itemID([]byte(o.Account.GrantID)) }

// openAccount readies the running row of a loaded counter, and raises the counter's
// limit by what has been granted.
func (o *operation) openAccount() {
	row := &o.account.running
	if !row.exists {
		o.beginRow(row, o.now, o.counter.periodEnd)
		if o.account.heldFormat1 && row.IsReported() {
			row.Bill(o.counter.used)
		}
	}
	row.Follow(o.counter.used)
	if o.Action == usage.GrantAction && !o.account.repeatsID {
		row.Grant(o.Cost)
	}
	o.counter.rate += row.Granted
	o.counter.burst += row.Granted
	o.counter.capacity += row.Granted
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
	running := &o.account.running
	out.Granted = running.Granted
	if o.Action == Peek {
		return
	}

	row := running
	if p.isLate {
		row = &o.account.late
		if !row.exists {
			o.beginRow(row, o.Ticket.At, o.Ticket.Until)
		}
	}
	changed := false
	if o.Action == usage.GrantAction {
		changed = b.postGrant(o, out)
	} else if o.Account.IsReported() {
		changed = b.postUse(o, row, p, admitted)
	}

	isNewCount := !running.exists && !running.IsEmpty()
	if changed {
		b.recordItem(o.shard, row.record(o.Name))
	}
	if isNewCount && !running.exists {
		b.recordItem(o.shard, running.record(o.Name))
	}
	o.shard.keepRow(o.counter.id, running)
}

func (b *Batch) postGrant(o *operation, out *Decision) (changed bool) {
	out.Allowed = !o.account.repeatsID
	if o.account.repeatsID || o.Cost == 0 {
		return false
	}
	if !o.account.running.IsReported() {
		b.table.grantees.add(o.counter.id.lo)
	}
	if o.Account.GrantID != "" {
		keptUntil := o.now + usage.KeptFor.Microseconds()
		b.recordItem(o.shard, Record{ID: o.receiptID().recordID(), Expires: int64(expiry(keptUntil)), Item: Item{Data: "granted"}})
	}
	return true
}

func (b *Batch) postUse(o *operation, row *storedRow, p posting, admitted bool) (changed bool) {
	spentBefore := row.Spent()
	switch {
	case o.Action == Take && !admitted:
		return p.isUsedUp && b.notifyOfRefusal(o, row)
	case o.Action == Take && o.Reserve:
		row.relabel(o.Account)
		row.Reserve(o.Cost, o.now+o.Limit.Lease)
	case o.Action == Take:
		row.relabel(o.Account)
		row.Bill(o.Cost)
	case o.Action == Settle && o.Reserve && o.Ticket.At != 0:
		row.Release(o.Ticket.Cost)
		row.Bill(o.Cost)
	case o.Action == Settle && o.Ticket.At != 0 && o.Ticket.Cost == 0: // charges from an outage
		row.relabel(o.Account)
		row.Bill(o.Cost)
	case o.Action == Settle:
		row.Bill(o.Cost - o.Ticket.Cost)
	case o.Action == Renew:
		row.Renew(o.now + o.Limit.Lease)
	case p.usedBefore == 0: // a reset with nothing to give back
		return false
	default:
		row.Forgive(p.usedBefore)
	}

	for _, threshold := range o.Account.Thresholds {
		if row.Spent() > spentBefore && row.Crosses(threshold, spentBefore) {
			b.notify(o, row, row.Row, threshold)
		}
	}
	return true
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
	b.recordItem(o.shard, Record{ID: id.recordID(), Expires: int64(expiry(keptUntil)), Item: item})
	return true
}

func (b *Batch) recordItem(sh *shard, record Record) {
	b.records = append(b.records, record)
	sh.updateLoads(record.ID.counterID(), record)
}
