package sqlitestore

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/counter"
)

// maxUnwritten bounds the counters that wait for a failing disk.
const maxUnwritten = 200_000

// A ledger is a [counter.Ledger]. It queues records for the [writer], and keeps them
// at hand until they are in the counters table.
type ledger struct {
	file    atomic.Pointer[file] // changes with a repair
	wake    chan struct{}
	flushes chan chan error

	// These count appended items, so that a reader can tell when to read their list again.
	blockWrites, eventWrites atomic.Int64

	mu        sync.Mutex
	pending   *group                              // waits for the next commit
	spare     []counter.Record                    // an earlier group's memory, for the next
	recent    map[counter.RecordID]counter.Record // appended since the last fold began
	folding   map[counter.RecordID]counter.Record // on its way into the counters table
	journaled int                                 // records in recent, with repeats
	failure   error                               // of the last commit
	now       time.Time                           // of the last append, until the writer takes it
}

// A group is the records that share a commit.
type group struct {
	records []counter.Record
	done    chan struct{}
	err     error
	wait    func() error
}

func newLedger() *ledger {
	return &ledger{
		wake:    make(chan struct{}, 1),
		flushes: make(chan chan error),
		recent:  map[counter.RecordID]counter.Record{},
	}
}

func (l *ledger) Salt() []byte { return l.file.Load().salt }

func (l *ledger) Load(id counter.RecordID) (counter.Record, error) {
	l.mu.Lock()
	record, found := l.recent[id]
	if !found {
		record, found = l.folding[id]
	}
	var err error
	if !found && len(l.recent) > maxUnwritten {
		err = l.failure // takes on no more counters while they cannot be written
	}
	l.mu.Unlock()
	if found || err != nil {
		return record, err
	}

	f := l.file.Load()
	record, err = f.readCounter(id)
	if err != nil && f.displacement() != nil {
		_ = l.flush() // repairs the file; if it cannot, reading fails again
		record, err = l.file.Load().readCounter(id)
	}
	if err != nil {
		return counter.Record{}, cannotRead(err)
	}
	return record, nil
}

func (l *ledger) Append(now time.Time, records []counter.Record) func() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		g := &group{done: make(chan struct{}), records: l.spare}
		l.spare = nil
		g.wait = func() error {
			<-g.done
			return g.err
		}
		l.pending = g
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	for _, record := range records {
		l.remember(record)
	}
	if !now.IsZero() {
		l.now = now
	}
	l.pending.records = append(l.pending.records, records...)
	return l.pending.wait
}

func (l *ledger) remember(record counter.Record) {
	l.recent[record.ID] = record
	l.journaled++
	switch {
	case record.Item.List == blockList:
		l.blockWrites.Add(1)
	case record.Item.List == counter.EventList && !isRemoved(&record):
		l.eventWrites.Add(1)
	}
}

// flush waits until every change so far is committed, those of rates included.
func (l *ledger) flush() error {
	result := make(chan error, 1)
	l.flushes <- result
	return <-result
}

// unfolded returns the records that may be missing from the counters table, the
// older first. The caller holds the lock.
func (l *ledger) unfolded() []counter.Record {
	older := slices.Collect(maps.Values(l.folding))
	return slices.AppendSeq(older, maps.Values(l.recent))
}

// setFailure records how the last write went, and returns that.
func (l *ledger) setFailure(cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = cannotWrite(cause)
	return l.failure
}

func cannotRead(cause error) error { return fmt.Errorf("cannot read the state file: %w", cause) }

func cannotWrite(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("cannot write the state file: %w", cause)
}

// takeTime returns the time of the last append, or zero if there has been none
// since the last call.
func (l *ledger) takeTime() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now
	l.now = time.Time{}
	return now
}
