package counter

import (
	"encoding/binary"
	"errors"
)

var (
	errDamagedPiece = errors.New("noren: the snapshot is damaged")
	errNoLedger     = errors.New("noren: Restore needs a Ledger, without which a table cannot tell whose counters a snapshot holds")
)

// Restore applies a piece from [Table.Snapshot] or [Table.Changes] to
// a new table with the same [Ledger]. Pieces must come in the order in which they
// were yielded. It fails on a table without a ledger.
func (t *Table) Restore(piece []byte) error {
	if t.ledger == nil {
		return errNoLedger
	}
	reader := pieceReader{rest: piece}
	var rate savedRate
	for len(reader.rest) > 0 {
		if !reader.read(&rate) {
			return errDamagedPiece
		}
		t.shardOf(rate.id).restore(&rate)
	}
	return nil
}

// A savedRate is what [appendRate] has encoded.
type savedRate struct {
	entry
	from   int64 // see flagPartial
	events []event
}

type pieceReader struct {
	rest    []byte
	damaged bool
}

// read decodes the next rate, and reports whether it is sound.
func (r *pieceReader) read(rate *savedRate) bool {
	if len(r.rest) < len(RecordID{}) {
		return false
	}
	rate.id = RecordID(r.rest).counterID()
	r.rest = r.rest[len(RecordID{}):]
	rate.kind = Kind(r.number())
	flags := r.number()
	rate.pinned = flags&flagPinned != 0
	rate.rank = uint8(r.number())
	rate.expires = uint32(r.number())
	for i := range rate.state {
		rate.state[i] = r.number()
	}
	rate.from = 0
	if flags&flagPartial != 0 {
		rate.from = r.number()
	}
	rate.events = rate.events[:0]
	for left := r.number(); left > 0 && !r.damaged; left-- {
		rate.events = append(rate.events, event{at: r.number(), units: r.number()})
	}
	return !r.damaged && rate.isRate()
}

func (r *pieceReader) number() int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n >= 1<<53 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (s *shard) restore(rate *savedRate) {
	s.lock(beforeAnyExpiry, 1)
	defer s.mu.Unlock()
	e, position := s.find(rate.id)
	switch {
	case e != nil && !e.isRate():
		return // the limit is no longer a rate
	case e == nil && rate.expires == 0:
		return // there is nothing to remove
	case e == nil && s.full():
		s.removed = append(s.removed, rate.id)
		return
	case e == nil:
		e, position = s.insert(rate.id)
		*e = entry{id: rate.id}
	}
	if rate.kind == Sliding {
		s.restoreEvents(position, rate)
	}
	if e.pinned && !rate.pinned {
		s.cannotEvict = false // a sweep can make room again
	}
	*e = rate.entry
	s.markSaved(position)
}

// restoreEvents joins the rate's events to those that the entry has from earlier
// pieces. A piece does not list the events that have expired: they are the
// oldest ones, as far as the events add up to more than the rate has used.
func (s *shard) restoreEvents(position int, rate *savedRate) {
	e := s.entry(position)
	log := s.log(position)
	var loggedUnits int64
	if rate.from == 0 || e.kind != Sliding {
		log.clear()
	} else if log != nil {
		kept := firstEventFrom(log.live(), rate.from)
		old := e.count()
		loggedUnits = old.used - old.newestUnits - sumOfUnits(log.live()[kept:])
		log.events = log.events[:log.head+kept]
	}

	restored := rate.count()
	expired := loggedUnits + sumOfUnits(rate.events) + restored.newestUnits - restored.used
	if expired > 0 {
		window := counter{log: log}
		window.dropOldest(expired)
		loggedUnits = max(0, loggedUnits-expired)
	}

	fits := log != nil && len(log.events)+len(rate.events) <= cap(log.events)
	if !fits && len(rate.events) > 0 && !s.full() {
		log = s.resizeLog(position, len(log.live())*5/4+len(rate.events))
	}
	for _, saved := range rate.events {
		if log.hasRoom() {
			log.events = append(log.events, saved)
			loggedUnits += saved.units
		}
	}
	// Units whose events found no room, or were evicted, count as the newest.
	restored.newestUnits = max(0, restored.used-loggedUnits)
	restored.pack(&rate.state, Sliding)
}
