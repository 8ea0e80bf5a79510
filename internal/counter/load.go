package counter

import (
	"iter"
	"slices"

	"github.com/noren/noren/internal/usage"
)

// A load reads one record from the ledger while no shard is locked. Meanwhile
// another batch may change that counter, and a sweep may evict it again. So the
// shard keeps a list of its loads, and hands them any newer record.
type load struct {
	id     counterID
	shard  *shard
	record Record  // written by the loading batch alone
	done   bool    // likewise
	newer  *Record // guarded by the shard's lock
}

func (l *load) isDone() bool { return l != nil && l.done }

func (s *shard) updateLoads(record Record) {
	id := record.ID.counterID()
	for _, l := range s.loads {
		if l.id == id {
			l.newer = new(record)
		}
	}
}

// A missingEntry is a quota, a ban or an item that a batch needs, and that is not in memory.
type missingEntry struct {
	id    counterID
	shard *shard
	kind  Kind

	// An item goes to one of these.
	row    *storedRow
	found  *bool
	grants *usage.Grants
}

func (b *Batch) missingEntries() iter.Seq[missingEntry] {
	return func(yield func(missingEntry) bool) {
		for i := range b.operations {
			o := &b.operations[i]
			id := o.counter.id
			if o.Limit.Kind == Quota && !o.shard.has(id, Quota) {
				if !yield(missingEntry{id: id, shard: o.shard, kind: Quota}) {
					return
				}
			}
			if o.needsBan() && !o.shard.has(id.banID(), banKind) {
				if !yield(missingEntry{id: id.banID(), shard: o.shard, kind: banKind}) {
					return
				}
			}
			knowsCounter := o.account != nil && (o.shard.has(id, Quota) || b.loadOf(id).isDone())
			if knowsCounter && !o.neededItems(b.table, yield) {
				return
			}
		}
	}
}

func (s *shard) has(id counterID, kind Kind) bool {
	e, _ := s.find(id)
	return e != nil && e.kind == kind
}

// loadMissing reads the records that the batch needs from the ledger. It
// unlocks the shards while it reads, so that a slow disk holds up no other key.
func (b *Batch) loadMissing() error {
	defer b.endLoads()
	// A counter tells which row it needs. And while the shards are unlocked, they may
	// evict another of the batch's counters.
	for {
		started := b.startLoads()
		if len(started) == 0 {
			return nil
		}
		if err := b.read(started); err != nil {
			return err
		}
		if err := b.installLoaded(); err != nil {
			return err
		}
	}
}

func (b *Batch) installLoaded() error {
	for missing := range b.missingEntries() {
		l := b.loadOf(missing.id)
		if l == nil {
			continue
		}
		if err := missing.install(l.newest(), b.now); err != nil {
			return err
		}
	}
	return nil
}

// startLoads adds a load for each missing counter that has none, and returns them.
func (b *Batch) startLoads() []*load {
	earlier := len(b.loads)
	for missing := range b.missingEntries() {
		if b.loadOf(missing.id) == nil {
			l := &load{id: missing.id, shard: missing.shard}
			b.loads = append(b.loads, l)
			missing.shard.loads = append(missing.shard.loads, l)
		}
	}
	return b.loads[earlier:]
}

func (b *Batch) loadOf(id counterID) *load {
	for _, l := range b.loads {
		if l.id == id {
			return l
		}
	}
	return nil
}

func (b *Batch) read(loads []*load) error {
	b.unlock()
	defer b.lock()
	for _, l := range loads {
		record, err := b.table.ledger.Load(l.id.recordID())
		if err != nil {
			return err
		}
		l.record = record
		l.done = true
	}
	return nil
}

func (b *Batch) endLoads() {
	for _, l := range b.loads {
		i := slices.Index(l.shard.loads, l)
		l.shard.loads = slices.Delete(l.shard.loads, i, i+1)
	}
	clear(b.loads)
	b.loads = b.loads[:0]
}

func (l *load) newest() Record {
	if l.newer != nil {
		return *l.newer
	}
	return l.record
}

// install puts a record in its shard. Even the zero Record gets an entry, which is
// expired but saves asking the ledger again until the next sweep. The entry may use a
// full shard's headroom, because it is never pinned and so can always be evicted.
func (missing missingEntry) install(record Record, now int64) (err error) {
	if missing.grants != nil {
		*missing.grants, err = usage.ParseGrants(record.Item.Data)
		return err
	}
	if missing.row != nil {
		return missing.row.read(missing.id, record)
	}
	if missing.found != nil {
		*missing.found = record.Expires*second > now
		return nil
	}
	e, position := missing.shard.find(missing.id)
	switch {
	case e == nil && missing.shard.overflowing():
		return ErrFull
	case e == nil:
		e, _ = missing.shard.insert(missing.id)
	case record.Expires*second <= now:
		return nil // the limit was a rate until now, and its count carries over
	default:
		missing.shard.stopSaving(position)
	}
	*e = entry{
		id:         missing.id,
		state:      record.State,
		expires:    uint32(record.Expires),
		kind:       missing.kind,
		lengthCode: record.LengthCode,
	}
	missing.shard.setOtherPeriods(missing.id, record.OtherPeriods)
	return nil
}
