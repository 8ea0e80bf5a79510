package sqlitestore

import (
	"bytes"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/noren/noren"
)

const (
	// The journal is folded when it holds this many records, or this many
	// counters. That bounds both memory and the time to start after a crash.
	foldAtRecords  = 200_000
	foldAtCounters = 20_000

	// foldStep is how many counters are folded between two commits.
	foldStep = 128

	// maxUnwritten bounds the counters that wait for a failing disk.
	maxUnwritten = 200_000
)

// A ledger is a [noren.Ledger] with one goroutine that writes.
type ledger struct {
	file *file
	wake chan struct{}
	quit chan chan error

	mu        sync.Mutex
	pending   *group                          // waits for the next commit
	recent    map[noren.RecordID]noren.Record // appended since the last fold began
	folding   map[noren.RecordID]noren.Record // on its way into the counters table
	journaled int                             // records in recent, with repeats
	failure   error                           // of the last commit
	now       time.Time                       // of the last append

	// Only the writer uses these.
	toFold    []noren.Record
	foldedSeq int64 // the journal's end when the fold began
	unsynced  bool
	pruned    int
}

// A group is the records that share a commit.
type group struct {
	records []noren.Record
	done    chan struct{}
	err     error
	wait    func() error
}

func newLedger(f *file) *ledger {
	return &ledger{file: f, wake: make(chan struct{}, 1), quit: make(chan chan error), recent: map[noren.RecordID]noren.Record{}}
}

func (l *ledger) Salt() []byte { return l.file.salt }

func (l *ledger) Load(id noren.RecordID) (noren.Record, error) {
	l.mu.Lock()
	record, found := l.recent[id]
	if !found {
		record, found = l.folding[id]
	}
	var err error
	if !found && len(l.recent) > maxUnwritten {
		err = l.failure
	}
	l.mu.Unlock()
	if found || err != nil {
		return record, err
	}
	if record, err = l.file.readCounter(id); err != nil {
		err = fmt.Errorf("cannot read the state file: %w", err)
	}
	return record, err
}

func (l *ledger) Append(now time.Time, records []noren.Record) func() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		g := &group{done: make(chan struct{}), records: make([]noren.Record, 0, 32)}
		g.wait = func() error { <-g.done; return g.err }
		l.pending = g
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	for _, record := range records {
		l.remember(record)
	}
	l.now, l.pending.records = now, append(l.pending.records, records...)
	return l.pending.wait
}

func (l *ledger) remember(record noren.Record) {
	l.recent[record.ID] = record
	l.journaled++
}

// write is the writer's loop. Committing comes first; folding fills the gaps.
func (l *ledger) write() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	for {
		var idle <-chan struct{}
		if len(l.toFold) > 0 && l.failure == nil {
			idle = always
		}
		select {
		case <-l.wake:
			runtime.Gosched() // lets the requests that are ready join the group
			l.fold(foldStep+2*l.commit(false), false)
		case <-idle:
			l.fold(foldStep, false)
		case <-ticker.C:
			l.maintain()
		case result := <-l.quit:
			result <- l.foldAll()
			return
		}
	}
}

// commit writes the pending group, and returns its size. After a failure it
// also writes, if told to retry, what that left unwritten.
func (l *ledger) commit(retry bool) int {
	l.mu.Lock()
	g, failure := l.pending, l.failure
	l.pending = nil
	var records []noren.Record
	switch {
	case failure != nil && (retry || len(l.recent)+len(l.folding) <= foldStep):
		records = slices.AppendSeq(slices.Collect(maps.Values(l.folding)), maps.Values(l.recent))
	case failure == nil && g != nil:
		records = g.records
	}
	l.mu.Unlock()

	if len(records) > 0 {
		if failure = l.file.appendJournal(records); failure != nil {
			failure = fmt.Errorf("cannot write the state file: %w", failure)
		}
		l.unsynced = true
		l.mu.Lock()
		l.failure = failure
		l.mu.Unlock()
	}
	if g != nil {
		g.err = failure
		close(g.done)
	}
	return len(records)
}

// maintain runs once a second.
func (l *ledger) maintain() {
	if l.unsynced {
		l.unsynced = l.file.sync() != nil // this also makes the log reusable on a full disk
	}
	l.commit(true)
	l.fold(foldStep, l.pruned%60 == 0)
	l.mu.Lock()
	now := l.now
	l.mu.Unlock()
	if l.pruned++; !now.IsZero() {
		_ = l.file.prune(l.pruned%pruneSlices, now.Unix()) // it comes round again
	}
}

// fold moves up to n counters from the journal into their table. It begins a
// fold if one is due, or early if told to. A step that fails is tried again.
func (l *ledger) fold(n int, early bool) {
	if len(l.toFold) == 0 && !l.beginFold(early) || l.failure != nil {
		return
	}
	if err := l.foldNext(n); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.failure = fmt.Errorf("cannot write the state file: %w", err)
	}
}

func (l *ledger) beginFold(early bool) bool {
	l.mu.Lock()
	due := len(l.recent) > 0 && (early || l.journaled >= foldAtRecords || len(l.recent) >= foldAtCounters)
	if due {
		l.folding, l.recent, l.journaled = l.recent, make(map[noren.RecordID]noren.Record, min(len(l.recent), foldAtCounters)), 0
	}
	l.mu.Unlock()
	if due {
		// In the table's own order, neighbours share their pages.
		l.toFold = slices.SortedFunc(maps.Values(l.folding), func(a, b noren.Record) int { return bytes.Compare(a.ID[:], b.ID[:]) })
		l.foldedSeq = l.file.lastSeq
	}
	return due
}

func (l *ledger) foldNext(n int) error {
	n = min(n, len(l.toFold))
	last := n == len(l.toFold)
	var seq int64
	if last {
		seq = l.foldedSeq
	}
	if err := l.file.writeCounters(l.toFold[:n], seq); err != nil {
		return err
	}
	if l.toFold = l.toFold[n:]; last {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.folding, l.toFold = nil, nil
	}
	return nil
}

func (l *ledger) foldAll() error {
	l.commit(true)
	for len(l.toFold) > 0 || l.beginFold(true) {
		if err := l.foldNext(len(l.toFold)); err != nil {
			return fmt.Errorf("cannot write the state file: %w", err)
		}
	}
	return nil
}

// stop ends the writer, once all is in the counters table.
func (l *ledger) stop() error {
	result := make(chan error)
	l.quit <- result
	return <-result
}
