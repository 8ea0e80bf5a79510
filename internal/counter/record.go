package counter

import "slices"

// runAndRecord runs the operation at index i, and notes what of it must be saved.
func (b *Batch) runAndRecord(i int, admitted bool) {
	o := &b.operations[i]
	var entryBefore entry
	if o.counter.stored != nil {
		entryBefore = *o.counter.stored
	}
	recordBefore := o.shard.record(o.counter.stored)

	if o.hasAccount() {
		posting := o.newPosting()
		o.run(admitted, &b.Decisions[i])
		b.post(o, posting, admitted, &b.Decisions[i])
	} else {
		o.run(admitted, &b.Decisions[i])
	}
	if o.account != nil {
		b.Decisions[i].Granted = o.account.granted
	}

	o.trackRate(&entryBefore)
	if o.Limit.Kind == Quota {
		b.recordChange(o.shard, o.counter.stored, recordBefore)
	}
	if o.needsBan() {
		b.recordChange(o.shard, o.storedBan, b.bansBefore[i])
	}
}

// recordChange adds a quota or a ban to the batch's records, if it has changed in a way
// that matters. Since the ledger has it, the entry may be evicted before any other.
func (b *Batch) recordChange(sh *shard, e *entry, before Record) {
	if e == nil || e.isRate() {
		return
	}
	e.pinned = false
	e.rank = rankInLedger
	after := sh.record(e)
	neverUsed := before.Expires == 0 && after.Expires == 0
	if neverUsed || sameCounts(before, after) {
		return
	}
	b.addRecord(sh, after)
}

// addRecord notes that a record must be saved, and hands it to any batch that is loading it.
func (b *Batch) addRecord(sh *shard, record Record) {
	b.records = append(b.records, record)
	sh.updateLoads(record)
}

func sameCounts(a, b Record) bool {
	return a.State.sameApartFromTime(b.State) &&
		a.Expires == b.Expires &&
		a.LengthCode == b.LengthCode &&
		slices.Equal(a.OtherPeriods, b.OtherPeriods)
}

func (s *shard) recordOf(id counterID) Record {
	e, _ := s.find(id)
	return s.record(e)
}

// record returns the zero Record for a nil entry.
func (s *shard) record(e *entry) Record {
	if e == nil {
		return Record{}
	}
	return Record{
		ID:           e.id.recordID(),
		State:        e.state,
		Expires:      int64(e.expires),
		LengthCode:   e.lengthCode,
		OtherPeriods: s.otherPeriods[e.id],
	}
}
