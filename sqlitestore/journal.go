package sqlitestore

import (
	"bytes"
	"maps"
	"slices"

	"github.com/noren/noren/internal/counter"
)

const (
	// The journal is folded when it holds this many records, or this many
	// counters. That bounds both memory and the time to start after a crash.
	foldAtRecords  = 200_000
	foldAtCounters = 20_000

	// foldStep is how many counters are folded between two commits.
	foldStep = 128
)

// commit writes the pending group, and returns its size. After a failure it
// also writes, if told to retry, what that left unwritten.
func (w *writer) commit(retry bool) int {
	l := w.ledger
	l.mu.Lock()
	g, failure := l.pending, l.failure
	l.pending = nil
	var records []counter.Record
	switch {
	case failure != nil && (retry || len(l.recent)+len(l.folding) <= foldStep):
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
	}
	return len(records)
}

// fold moves up to n counters from the journal into their table. It begins a
// fold if one is due, or early if told to. A step that fails is tried again.
func (w *writer) fold(n int, early bool) {
	if len(w.toFold) == 0 {
		w.beginFold(early)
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

func (w *writer) beginFold(early bool) bool {
	l := w.ledger
	l.mu.Lock()
	due := len(l.recent) > 0 && (early || l.journaled >= foldAtRecords || len(l.recent) >= foldAtCounters)
	if due {
		l.folding = l.recent
		l.recent = make(map[counter.RecordID]counter.Record, min(len(l.folding), foldAtCounters))
		l.journaled = 0
	}
	l.mu.Unlock()
	if due {
		// In the table's own order, neighbours share their pages.
		w.toFold = slices.SortedFunc(maps.Values(l.folding), compareIDs)
		w.foldedSeq = w.file().lastSeq
	}
	return due
}

func compareIDs(a, b counter.Record) int { return bytes.Compare(a.ID[:], b.ID[:]) }

func (w *writer) foldNext(n int) error {
	n = min(n, len(w.toFold))
	last := n == len(w.toFold)
	var seq int64
	if last {
		seq = w.foldedSeq
	}
	if err := w.spare.current.append(w.toFold[:n]); err != nil {
		return err
	}
	if err := w.file().writeCounters(w.toFold[:n], seq); err != nil {
		return err
	}
	w.toFold = w.toFold[n:]
	if last {
		w.ledger.mu.Lock()
		defer w.ledger.mu.Unlock()
		w.ledger.folding, w.toFold = nil, nil
	}
	return nil
}

func (w *writer) foldAll() error {
	w.commit(true)
	for len(w.toFold) > 0 || w.beginFold(true) {
		if err := w.foldNext(len(w.toFold)); err != nil {
			return err
		}
	}
	return nil
}
