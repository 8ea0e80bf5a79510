package counter

import "github.com/noren/noren/internal/usage"

// grantsID shares its first half with the counter, as [GrantList] requires, and lies
// outside the range of its rows.
func (id counterID) grantsID() counterID { return counterID{lo: id.lo, hi: ^id.hi & firstByte} }

func (o *operation) receiptID() counterID { return o.counter.id.itemID([]byte(o.Account.GrantID)) }

// takeUpGrants adds to the running row what was granted under other lengths of period.
func (o *operation) takeUpGrants() {
	a := o.account
	a.grants = a.grants.Running(o.now)
	for i := range a.grants {
		grant := &a.grants[i]
		if grant.IsTakenBy(o.counter.lengthCode) {
			continue
		}
		amount := grant.Take(o.counter.lengthCode, o.counter.usedInPeriodOf(grant)-o.counter.used)
		a.running.Grant(amount)
		a.grantsChanged = true
		a.runningChanged = a.runningChanged || amount > 0
	}
}

func (c *counter) usedInPeriodOf(grant *usage.Grant) int64 {
	for _, other := range c.otherPeriods {
		if other.LengthCode == grant.LengthCodes[0] && other.End == grant.End {
			return other.Used
		}
	}
	return 0
}

// isNewGrant reports whether the op adds to the allowance.
func (o *operation) isNewGrant() bool {
	return o.Action == usage.GrantAction && !o.account.repeatsID && o.Cost > 0
}

func (o *operation) addGrant() {
	a := o.account
	a.grants = a.grants.Add(usage.Grant{
		End:         a.running.End,
		Above:       o.Account.Limit + a.running.Granted,
		Amount:      o.Cost,
		LengthCodes: string([]byte{o.counter.lengthCode}),
	})
	a.running.Grant(o.Cost)
	a.grantsChanged = true
	a.runningChanged = true
}

// recordGrants notes that the counter's grants must be saved, and a new one's receipt.
func (b *Batch) recordGrants(o *operation) {
	grants := o.account.grants
	item := Item{List: GrantList, Data: string(grants.Append(nil))}
	b.addRecord(o.shard, Record{ID: o.counter.id.grantsID().recordID(), Expires: int64(expiry(grants.LastEnd())), Item: item})
	b.table.grantees.add(o.counter.id)

	if o.isNewGrant() && o.Account.GrantID != "" {
		keptUntil := o.now + usage.KeptFor.Microseconds()
		b.addRecord(o.shard, Record{ID: o.receiptID().recordID(), Expires: int64(expiry(keptUntil)), Item: Item{Data: "granted"}})
	}
}
