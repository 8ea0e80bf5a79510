package sqlitestore

import (
	"bytes"
	"maps"
	"slices"

	"github.com/noren/noren/internal/counter"
)

const (
	// The journal is folded when it holds this many records, or this many
	// counters and rows. That bounds both memory and the time to start after a crash.
	foldAtRecords  = 400_000
	foldAtCounters = 80_000

	// foldStep is how many counters are folded between two commits.
	foldStep = 128
)

// A retryPolicy says how much a commit writes again after a failure.
type retryPolicy int

const (
	retryIfFew retryPolicy = iota // so that requests do not wait for a long write that may fail
	retryAll
)

// commit writes the pending group, and returns the number of records written. After a
// failure it must write all that is not yet folded, so it tries only if retry allows.
func (w *writer) commit(retry retryPolicy) int {
	l := w.ledger
	l.mu.Lock()
	g := l.pending
	l.pending = nil
	failure := l.failure
	fewUnfolded := len(l.recent)+len(l.folding) <= foldStep
	var records []counter.Record
	switch {
	case failure != nil && (retry == retryAll || fewUnfolded):
		records = l.unfolded()
	case failure == nil && g != nil:
		records = g.records
	}
	l.mu.Unlock()

	if len(records) > 0 {
		err := w.file().appendJournal(records)
		if err != nil && w.file().displacement() != nil {
			err = w.repair() // the new file has the records
		}
		failure = l.setFailure(err)
	}
	if g != nil {
		g.err = failure
		close(g.done)
		l.recycle(g)
	}
	return len(records)
}

func (l *ledger) recycle(g *group) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare = g.records[:0]
}

// fold moves up to n counters from the journal into their table. It begins a fold if
// the journal is long enough. A step that fails is tried again.
func (w *writer) fold(n int) {
	if w.ledger.journalIsLong() {
		w.beginFold()
	}
	if !w.isFolding() {
		return
	}
	err := w.foldNext(n)
	if err != nil && w.file().displacement() != nil {
		err = w.repair()
	}
	_ = w.ledger.setFailure(err)
}

func (l *ledger) journalIsLong() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.journaled >= foldAtRecords || len(l.recent) >= foldAtCounters
}

// beginFold sets the journal's records aside to be folded, unless there are none or a
// fold is under way.
func (w *writer) beginFold() {
	if len(w.toFold) > 0 {
		return
	}
	l := w.ledger
	l.mu.Lock()
	if len(l.recent) == 0 {
		l.mu.Unlock()
		return
	}
	l.folding = l.recent
	l.recent = make(map[counter.RecordID]counter.Record, min(len(l.folding), foldAtCounters))
	l.journaled = 0
	l.mu.Unlock()

	// In the table's own order, neighbours share their pages.
	w.toFold = slices.SortedFunc(maps.Values(l.folding), compareIDs)
	w.foldedSeq = w.file().lastSeq
}

func compareIDs(a, b counter.Record) int { return bytes.Compare(a.ID[:], b.ID[:]) }

// foldNext folds up to n counters. With the last of them it drops their journal rows.
func (w *writer) foldNext(n int) error {
	n = min(n, len(w.toFold))
	last := n == len(w.toFold)
	var seq int64
	if last {
		seq = w.foldedSeq
	}
	if err := w.shadow.current.append(w.toFold[:n]); err != nil {
		return err
	}
	if err := w.file().writeCounters(w.toFold[:n], seq); err != nil {
		return err
	}
	w.toFold = w.toFold[n:]
	if last {
		w.ledger.mu.Lock()
		defer w.ledger.mu.Unlock()
		w.ledger.folding = nil
		w.toFold = nil
	}
	return nil
}

func (w *writer) foldAll() error {
	w.commit(retryAll)
	for {
		w.beginFold()
		if len(w.toFold) == 0 {
			return nil
		}
		if err := w.foldNext(len(w.toFold)); err != nil {
			return err
		}
	}
}
