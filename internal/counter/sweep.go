package counter

import (
	"math"
	"time"
)

const (
	// headroom covers what may come on top of a shard that is not yet full:
	// the growth of one log, and the unused end of a page.
	headroom = 48 << 10

	sweepEvery = 60 * second

	// beforeAnyExpiry stands in for the time while a table is being restored.
	beforeAnyExpiry = 0

	// The lowest and the highest rank. Evicting what the ledger has loses nothing.
	rankInLedger = 0
	rankUsedUp   = 255
)

// evictionRank orders keys for eviction: rankUsedUp for a key with no room, and
// eight ranks fewer for each halving of the share that is used.
func evictionRank(used, capacity int64) uint8 {
	if used >= capacity {
		return rankUsedUp
	}
	distance := eighthsOfLog2(capacity) - eighthsOfLog2(used)
	return uint8(max(rankInLedger+1, rankUsedUp-1-distance))
}

// eighthsOfLog2 reads a logarithm off a float's exponent and first three bits,
// which spares each decision a division.
func eighthsOfLog2(n int64) int {
	return int(math.Float32bits(float32(n)) >> 20)
}

// full reports whether the shard must refuse new keys, and longer logs.
func (s *shard) full() bool { return s.bytes >= s.budget-headroom }

// overflowing reports whether even the entries from a ledger have no more room.
func (s *shard) overflowing() bool { return s.bytes >= s.budget-headroom/2 }

func (s *shard) setBudget(bytes int64) {
	s.budget = bytes
	s.evictAt = (bytes - headroom) / 16 * 15
}

// lock locks the shard and readies it for a batch that may add incoming entries.
// Entries move only here, so positions hold for the length of a batch.
func (s *shard) lock(now int64, incoming int) {
	s.mu.Lock()
	if s.needsSweep(now, incoming) {
		s.sweep(now, incoming)
	}
}

func (s *shard) needsSweep(now int64, incoming int) bool {
	idle := now - s.sweptAt
	due := idle >= sweepEvery || idle <= -sweepEvery // the clock may have been set back
	indexFull := (s.count+incoming)*4 > len(s.index)*3
	mustEvict := s.bytes >= s.evictAt && (!s.cannotEvict || idle >= second)
	return due || indexFull || mustEvict
}

// sweep removes the expired entries and, if the shard would still be nearly full,
// evicts a sixteenth of it. Freeing that much at once keeps the cost per new
// key constant.
func (s *shard) sweep(now int64, incoming int) {
	liveBytes, keep := s.measure(now)
	var excess int64
	if s.bytes >= s.evictAt {
		excess = liveBytes - s.evictAt/16*15
	}
	for rank := 0; rank < len(keep) && excess > 0; rank++ {
		evicted := min(excess, keep[rank])
		keep[rank] -= evicted
		excess -= evicted
	}
	s.cannotEvict = excess > 0
	s.sweptAt = now

	s.compact(now, &keep)
	s.reindex(incoming)
}

type bytesByRank [rankUsedUp + 1]int64

// measure returns the size of the entries that have not expired, and of those among
// them that may be evicted.
func (s *shard) measure(now int64) (live int64, evictable bytesByRank) {
	for position := range s.count {
		e := s.entry(position)
		if e.expired(now) {
			continue
		}
		size := s.sizeOf(position)
		live += size
		if !e.pinned {
			evictable[e.rank] += size
		}
	}
	return live, evictable
}

// trustedNow returns the time by which a saved rate must have expired for a
// sweep to remove it. A shard that is nearly full cannot afford to wait for it.
func (s *shard) trustedNow(now int64) int64 {
	if s.trustedTime == nil || now == beforeAnyExpiry || s.bytes >= s.evictAt {
		return now
	}
	return min(now, s.trustedTime(time.UnixMicro(now)).UnixMicro())
}

// compact keeps the pinned entries and, of each rank, as many bytes as keep allows.
// Within a rank the oldest stay, so a flood of new keys evicts itself first.
func (s *shard) compact(now int64, keep *bytesByRank) {
	trustedNow := s.trustedNow(now)
	kept := 0
	for position := range s.count {
		e := s.entry(position)
		size := s.sizeOf(position)
		log := s.storedLog(position)
		s.setLog(position, nil)

		dropped := false
		switch {
		case e.expired(now):
			dropped = e.expired(trustedNow) || !s.isTracked(position)
		case !e.pinned:
			keep[e.rank] -= size
			dropped = keep[e.rank] < 0
			if dropped && e.rank != rankInLedger {
				s.evictions++
			}
		}
		if dropped {
			s.stopSaving(position)
			s.bytes -= size
			delete(s.otherPeriods, e.id)
			delete(s.rows, e.id)
			continue
		}
		*s.entry(kept) = *e
		s.setLog(kept, log)
		s.moveSaveState(position, kept)
		kept++
	}
	s.count = kept
	pages := (kept + pageSize - 1) / pageSize
	clear(s.pages[pages:])
	s.pages = s.pages[:pages]
	s.listChangedPages()
}
