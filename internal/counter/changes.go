package counter

import (
	"iter"
	"math/bits"
)

// A table with a ledger notes which rates have changed, so that saving them costs
// nothing for the keys that have not. That takes one bit for each key, however
// often it is used and however long nobody asks for the changes.

// longRate is how long a rate must take to reset for its changes to be worth saving.
const longRate = 60 * second

// A pageSet is a set of the entries in one page.
type pageSet [pageSize / 64]uint64

func (set *pageSet) has(position int) bool {
	return set[position%pageSize/64]&(1<<(position%64)) != 0
}

func (set *pageSet) add(position int) {
	set[position%pageSize/64] |= 1 << (position % 64)
}

func (set *pageSet) remove(position int) {
	set[position%pageSize/64] &^= 1 << (position % 64)
}

// members yields the offsets of the set's entries within their page.
func (set *pageSet) members() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range *set {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// trackRate notes what the operation has done to its counter, if that is a rate.
func (o *operation) trackRate(before *entry) {
	c := &o.counter
	if c.stored == nil || *c.stored == *before {
		return
	}
	if !c.stored.isRate() || !c.isLongRate() {
		// A state that was saved earlier must not come back in place of this one.
		o.shard.stopSaving(c.position)
		return
	}
	o.shard.markChanged(c.position)

	log := o.shard.storedLog(c.position)
	if log == nil {
		return
	}
	log.savedBefore = min(log.savedBefore, before.count().at, c.stored.count().at)
	if o.Action == Settle && o.Cost < o.Ticket.Cost {
		chargedAt := max(0, o.Ticket.Until-c.window)
		log.savedBefore = min(log.savedBefore, chargedAt)
	}
}

// isLongRate reports whether the counter can take a minute or more to reset.
func (c *counter) isLongRate() bool {
	if c.window >= longRate {
		return true
	}
	if c.kind != Bucket || c.rate == 0 {
		return false
	}
	refill, _ := mulAddDiv(max(c.capacity, c.used), c.window, 0, c.rate, longRate)
	return refill >= longRate
}

func (s *shard) pageOf(position int) *page { return &s.pages[position/pageSize] }

func (s *shard) isSaved(position int) bool { return s.pageOf(position).saved.has(position) }

// isTracked reports whether the entry is saved, or is about to be.
func (s *shard) isTracked(position int) bool {
	return s.isSaved(position) || s.pageOf(position).changed.has(position)
}

func (s *shard) markChanged(position int) {
	p := s.pageOf(position)
	p.changed.add(position)
	if !p.listed {
		p.listed = true
		s.changedPages = append(s.changedPages, position/pageSize)
	}
}

// markSaved notes that the entry's present state is the saved one.
func (s *shard) markSaved(position int) {
	e := s.entry(position)
	p := s.pageOf(position)
	p.changed.remove(position)
	if e.expires == 0 {
		p.saved.remove(position) // it was saved as a removal
	} else {
		p.saved.add(position)
	}
	if log := s.storedLog(position); log != nil {
		log.savedBefore = e.count().at
	}
}

// stopSaving drops the entry's unsaved changes, and has its saved state removed.
func (s *shard) stopSaving(position int) {
	p := s.pageOf(position)
	if p.saved.has(position) {
		s.removed = append(s.removed, s.entry(position).id)
	}
	p.saved.remove(position)
	p.changed.remove(position)
}

// moveSaveState moves the bits of an entry that a sweep moves to a vacant position.
func (s *shard) moveSaveState(from, to int) {
	source, target := s.pageOf(from), s.pageOf(to)
	if source.saved.has(from) {
		source.saved.remove(from)
		target.saved.add(to)
	}
	if source.changed.has(from) {
		source.changed.remove(from)
		target.changed.add(to)
	}
}

// listChangedPages rebuilds changedPages after entries have moved.
func (s *shard) listChangedPages() {
	s.changedPages = s.changedPages[:0]
	for i := range s.pages {
		p := &s.pages[i]
		p.listed = p.changed != pageSet{}
		if p.listed {
			s.changedPages = append(s.changedPages, i)
		}
	}
}
