package counter

import (
	"encoding/binary"
	"iter"
)

// A piece is a run of saved rates. Each is its ID, then as unsigned varints its
// kind, flags, rank, expiry and [State], the number of events that follow,
// and the time and units of each. An expiry of 0 removes the rate.
const (
	flagPinned = 1 << iota

	// flagPartial is set for a sliding window that is saved without its older events.
	// One more number precedes the count of events: the time from which they
	// replace those that were saved before.
	flagPartial
)

// Snapshot yields every rate counter in pieces, for [Table.Restore]. It
// leaves out what the ledger keeps, and slots and reservations, which end with
// their requests. A piece is valid until the next.
//
// Once all its pieces are saved, earlier ones are no longer needed.
func (t *Table) Snapshot() iter.Seq[[]byte] {
	return t.pieces((*shard).appendSnapshot)
}

// Changes yields what has changed since [Table.Snapshot] or Changes last
// yielded it, for the rates that take a minute or more to reset. A shorter rate
// that has changed since a snapshot is yielded as removed. Every piece must be
// saved, in order, and is valid until the next.
//
// Only a table with a [Ledger] notes its changes.
func (t *Table) Changes() iter.Seq[[]byte] {
	return t.pieces((*shard).appendChanges)
}

// pieces yields a piece for each shard that has something to save.
func (t *Table) pieces(appendRates func(*shard, []byte) []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var piece []byte
		for i := range t.shards {
			sh := &t.shards[i]
			sh.mu.Lock()
			piece = sh.appendRemovals(piece[:0])
			piece = appendRates(sh, piece)
			sh.mu.Unlock()
			if len(piece) > 0 && !yield(piece) {
				return
			}
		}
	}
}

func (s *shard) appendRemovals(dst []byte) []byte {
	for _, id := range s.removed {
		// Restore may have evicted a rate that a later piece brought back.
		e, position := s.find(id)
		if e == nil || !s.isSaved(position) {
			dst = appendRate(dst, &entry{id: id}, nil, 0)
		}
	}
	s.removed = nil
	return dst
}

// appendSnapshot includes expired rates, since the clock that would tell may be wrong.
func (s *shard) appendSnapshot(dst []byte) []byte {
	for position := range s.count {
		if e := s.entry(position); e.isRate() {
			dst = appendRate(dst, e, s.eventsFrom(position, 0), 0)
			s.markSaved(position)
		}
	}
	return dst
}

func (s *shard) appendChanges(dst []byte) []byte {
	for _, number := range s.changedPages {
		p := &s.pages[number]
		p.listed = false
		for offset := range p.changed.members() {
			position := number*pageSize + offset
			var from int64
			if log := s.storedLog(position); log != nil && s.isSaved(position) {
				from = log.savedBefore
			}
			dst = appendRate(dst, s.entry(position), s.eventsFrom(position, from), from)
			s.markSaved(position)
		}
	}
	s.changedPages = s.changedPages[:0]
	return dst
}

// eventsFrom returns the events that an entry has in its log from the given time on.
func (s *shard) eventsFrom(position int, from int64) []event {
	if s.entry(position).kind != Sliding {
		return nil
	}
	events := s.log(position).live()
	return events[firstEventFrom(events, from):]
}

// appendRate encodes a rate with its events from the given time on, or with all of
// them if that is 0.
func appendRate(dst []byte, e *entry, events []event, from int64) []byte {
	var flags int64
	if e.pinned {
		flags |= flagPinned
	}
	if from != 0 {
		flags |= flagPartial
	}
	id := e.id.recordID()
	dst = append(dst, id[:]...)
	dst = appendNumbers(dst, int64(e.kind), flags, int64(e.rank), int64(e.expires))
	dst = appendNumbers(dst, e.state[:]...)
	if from != 0 {
		dst = appendNumbers(dst, from)
	}
	dst = appendNumbers(dst, int64(len(events)))
	for _, logged := range events {
		dst = appendNumbers(dst, logged.at, logged.units)
	}
	return dst
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}
