package counter

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	pageSize = 128

	// keyBytes is what one key can cost: its entry, up to three places in the
	// index, and a pointer to a log.
	keyBytes       = 48 + 3*4 + 8
	eventBytes     = 16
	logHeaderBytes = 48

	// periodBytes is a [PeriodCount] with its share of the map that holds it.
	periodBytes = 96
)

// A page holds entries in a fixed block, so that a shard grows without copying.
type page struct {
	entries *[pageSize]entry
	logs    *[pageSize]*storedLog // nil until one of the entries needs a log

	saved   pageSet // rates that Snapshot or Changes has yielded
	changed pageSet // rates that Changes has yet to yield
	listed  bool    // in the shard's changedPages
}

// A storedLog is an entry's events, and how far they have been saved.
type storedLog struct {
	eventLog
	savedBefore int64 // events before this time are as they were saved, or have expired
}

// A shard is a hash table behind one lock. Entries lie in pages in order of
// arrival and are found through an open-addressed index. Only a sweep removes
// them, and it rebuilds the index, so nothing is ever deleted from the index.
type shard struct {
	mu    sync.Mutex
	index []uint32 // an ID's tag in the high bits and position + 1 in the low, or 0 if free
	pages []page
	count int

	// otherPeriods is for the few quotas that have been used under periods of
	// several lengths.
	otherPeriods map[counterID][]PeriodCount

	bytes, budget int64
	evictAt       int64 // is less than the budget, so that a batch finds room for all its keys
	sweptAt       int64
	cannotEvict   bool // the last sweep could not make room
	evictions     int64

	// Only a table with a ledger uses these.
	rows         map[counterID]*storedRow // by the counter's ID
	changedPages []int                    // the pages that have changed rates
	removed      []counterID              // saved rates whose removal Changes has yet to yield
	loads        []*load                  // records that are being read from the ledger
	trustedTime  func(now time.Time) time.Time

	_ [56]byte // keeps neighbouring locks off one cache line
}

func (s *shard) entry(position int) *entry {
	return &s.pages[uint(position)/pageSize].entries[uint(position)%pageSize]
}

func (s *shard) log(position int) *eventLog {
	if log := s.storedLog(position); log != nil {
		return &log.eventLog
	}
	return nil
}

func (s *shard) storedLog(position int) *storedLog {
	if logs := s.pages[uint(position)/pageSize].logs; logs != nil {
		return logs[uint(position)%pageSize]
	}
	return nil
}

func (s *shard) setLog(position int, log *storedLog) {
	p := s.pageOf(position)
	if p.logs == nil {
		if log == nil {
			return
		}
		p.logs = new([pageSize]*storedLog)
	}
	p.logs[position%pageSize] = log
}

func (s *shard) setOtherPeriods(id counterID, counts []PeriodCount) {
	s.bytes += int64(len(counts)-len(s.otherPeriods[id])) * periodBytes
	if len(counts) == 0 {
		delete(s.otherPeriods, id)
		return
	}
	if s.otherPeriods == nil {
		s.otherPeriods = map[counterID][]PeriodCount{}
	}
	s.otherPeriods[id] = counts
}

// sizeOf returns the bytes that an entry counts for.
func (s *shard) sizeOf(position int) int64 {
	id := s.entry(position).id
	periods := len(s.otherPeriods[id])
	return keyBytes + logBytes(s.log(position)) + int64(periods)*periodBytes + s.rows[id].size()
}

// find returns nil if the shard has no entry for id.
func (s *shard) find(id counterID) (e *entry, position int) {
	mask := uint32(len(s.index) - 1)
	for i := uint32(id.lo) & mask; s.index[i] != 0; i = (i + 1) & mask {
		untagged := s.index[i] ^ id.tag(mask)
		if untagged > mask {
			continue // the tag is another ID's
		}
		position = int(untagged) - 1
		e = s.entry(position)
		if e.id == id {
			return e, position
		}
	}
	return nil, 0
}

// tag fills the bits that no position needs, so that a search rarely has to
// fetch another key's entry.
func (id counterID) tag(mask uint32) uint32 { return uint32(id.lo>>32) &^ mask }

// insert adds an entry, of which the caller must set all but the ID.
func (s *shard) insert(id counterID) (e *entry, position int) {
	position = s.count
	if position == len(s.pages)*pageSize {
		s.pages = append(s.pages, page{entries: new([pageSize]entry)})
	}
	s.count++
	s.bytes += keyBytes
	e = s.entry(position)
	e.id = id
	s.addToIndex(position)
	return e, position
}

func (s *shard) addToIndex(position int) {
	id := s.entry(position).id
	mask := uint32(len(s.index) - 1)
	i := uint32(id.lo) & mask
	for s.index[i] != 0 {
		i = (i + 1) & mask
	}
	s.index[i] = id.tag(mask) | uint32(position+1)
}

// reindex builds an index that stays at most two thirds full with incoming
// more entries.
func (s *shard) reindex(incoming int) {
	size := 1 << bits.Len(uint(max(s.count+incoming, 8)*3/2))
	if size == len(s.index) {
		clear(s.index)
	} else {
		s.index = make([]uint32, size)
	}
	for position := range s.count {
		s.addToIndex(position)
	}
}

// growLog returns the entry's log with room for one more event, if the budget
// allows it.
func (s *shard) growLog(position int) *eventLog {
	log := s.log(position)
	if log != nil && log.head > cap(log.events)/4 {
		log.moveTo(log.events)
		return log
	}
	if s.full() {
		return log
	}
	return s.resizeLog(position, len(log.live())*3/2+2)
}

// resizeLog returns the entry's log with room for the given number of events.
func (s *shard) resizeLog(position, events int) *eventLog {
	s.bytes -= logBytes(s.log(position))
	if s.storedLog(position) == nil {
		s.setLog(position, new(storedLog))
	}
	log := s.log(position)
	log.moveTo(slices.Grow([]event(nil), events))
	s.bytes += logBytes(log)
	return log
}

func logBytes(log *eventLog) int64 {
	if log == nil {
		return 0
	}
	return logHeaderBytes + int64(cap(log.events))*eventBytes
}
