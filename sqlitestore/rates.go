package sqlitestore

import (
	"iter"

	"github.com/noren/noren/internal/counter"
)

const (
	// Small pieces share a row, up to about this size.
	rateRowBytes = 1 << 20

	// rateSlack is how much the rates table may hold, beyond one and a half times
	// the memory in use, until it is compacted.
	rateSlack = 4 << 20
)

// A rateLog appends the changes of rates to their table. When the table has
// outgrown the counters that it describes, it appends a snapshot and deletes the
// rows before it. A snapshot is at most as large as the memory in use, so each is
// paid for by the changes since the last.
//
// Every step leaves rows that restore the newest saved state.
type rateLog struct {
	memory *counter.Table
	bytes  int64 // in the table, without the rows that a compaction will delete

	// unwritten must be written before memory is asked for more. So a failing
	// disk leaves further changes in memory, where they take no room.
	unwritten []byte

	// While a compaction runs:
	compacting   bool
	lastOldRow   int64
	nextPiece    func() ([]byte, bool)
	stopSnapshot func()
}

func (r *rateLog) restore(piece []byte) error {
	r.bytes += int64(len(piece))
	return r.memory.Restore(piece)
}

func (r *rateLog) saveChanges(f *file) error {
	if err := r.write(f); err != nil {
		return err
	}
	for piece := range r.memory.Changes() {
		r.unwritten = append(r.unwritten, piece...)
		if len(r.unwritten) < rateRowBytes {
			continue
		}
		if err := r.write(f); err != nil {
			return err
		}
	}
	return r.write(f)
}

func (r *rateLog) write(f *file) error {
	if len(r.unwritten) == 0 {
		return nil
	}
	if err := f.appendRates(r.unwritten); err != nil {
		return err
	}
	r.bytes += int64(len(r.unwritten))
	r.unwritten = r.unwritten[:0]
	return nil
}

func (r *rateLog) isTooLarge() bool {
	if r.compacting || r.bytes <= rateSlack {
		return false // and spare the shards' locks
	}
	return r.bytes > rateSlack+r.memory.Stats().Bytes*3/2
}

func (r *rateLog) beginCompaction(f *file) error {
	if err := r.write(f); err != nil {
		return err
	}
	r.endCompaction()
	r.compacting = true
	r.lastOldRow = f.lastRatesRow
	r.bytes = 0
	r.nextPiece, r.stopSnapshot = iter.Pull(r.memory.Snapshot())
	return nil
}

// compactStep writes the snapshot's next piece or, after the last, deletes old rows.
func (r *rateLog) compactStep(f *file) error {
	if err := r.write(f); err != nil {
		return err
	}
	if piece, more := r.nextPiece(); more {
		r.unwritten = append(r.unwritten, piece...)
		return r.write(f)
	}
	deleted, err := f.deleteOldestRates(r.lastOldRow)
	if err == nil && deleted == 0 {
		r.endCompaction()
	}
	return err
}

func (r *rateLog) endCompaction() {
	if r.compacting {
		r.stopSnapshot()
		r.compacting = false
	}
}

// saveAll leaves the table with one snapshot of every rate, long or short.
func (r *rateLog) saveAll(f *file) error {
	defer r.endCompaction()
	err := r.beginCompaction(f)
	for err == nil && r.compacting {
		err = r.compactStep(f)
	}
	return err
}
