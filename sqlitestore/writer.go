package sqlitestore

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/counter"
)

// A writer is the one goroutine that writes to the file.
type writer struct {
	path    string // as configured, so it may be a link
	options Options
	memory  *noren.MemoryStore
	ledger  *ledger
	clock   *trustedClock
	rates   rateLog
	spare   spare
	quit    chan chan error

	toFold    []counter.Record
	foldedSeq int64 // the journal's end when the fold began
	ticks     int

	// choreFailure pauses compaction and copying until the next tick.
	choreFailure error

	// After a repair has failed:
	repairFailure error
	nextRepair    time.Time
	keptAside     []string // not yet reported
}

func openWriter(path string, options Options) (*writer, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	w := &writer{path: path, options: options, ledger: newLedger(), quit: make(chan chan error)}
	if _, err := openFile(path, w.load); err != nil {
		w.spare.close()
		return nil, err
	}
	w.doChore() // a small table is in the spare before the first request
	w.doChore()
	return w, nil
}

// load reads all that is kept in memory.
func (w *writer) load(f *file) error {
	state, err := f.readClock()
	if err != nil {
		return err
	}
	w.clock = newTrustedClock(state)
	w.ledger.file.Store(f)
	w.memory = noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: w.options.MaxBytes})
	table := (*counter.Table)(w.memory)
	table.SetLedger(w.ledger, w.clock.observe)
	w.rates.table = table
	if err := f.readJournal(w.ledger.remember); err != nil {
		return err
	}
	if err := f.readRates(w.rates.restore); err != nil {
		return err
	}
	if err := w.spare.renew(f.path); err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	}
	return nil
}

func (w *writer) file() *file { return w.ledger.file.Load() }

// run is the writer's loop. Commits wait for one small step of other work at most.
func (w *writer) run() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	for {
		var idle <-chan struct{}
		if w.isFolding() || w.hasChore() {
			idle = always
		}
		select {
		case <-w.ledger.wake:
			runtime.Gosched() // lets the requests that are ready join the group
			committed := w.commit(false)
			w.fold(foldStep+2*committed, false)
		case <-idle:
			w.fold(foldStep, false)
			w.doChore()
		case result := <-w.ledger.flushes:
			w.flush(result)
		case <-ticker.C:
			w.maintain()
		case result := <-w.quit:
			result <- w.close()
			return
		}
		if w.file().logIsLong() && w.file().displacement() == nil {
			_ = w.sync() // the next tick tries again, and reports it
		}
	}
}

func (w *writer) isFolding() bool { return len(w.toFold) > 0 && w.ledger.failure == nil }

func (w *writer) hasChore() bool {
	return w.choreFailure == nil && (w.spare.copying || w.rates.compacting)
}

// doChore takes one step of the work that no request waits for.
func (w *writer) doChore() {
	switch {
	case !w.hasChore():
	case w.spare.copying:
		w.choreFailure = w.spare.copyStep(w.file())
	default:
		w.choreFailure = w.rates.compactStep(w.file())
	}
}

// beginChores also resumes those that have failed.
func (w *writer) beginChores() error {
	failure := w.choreFailure
	w.choreFailure = nil
	if w.rates.isOvergrown() {
		failure = cmp.Or(w.rates.beginCompaction(w.file()), failure)
	}
	if w.spare.isOvergrown() {
		failure = cmp.Or(w.spare.renew(w.file().path), failure)
	}
	return cannotWrite(failure)
}

// flush answers a call of [ledger.flush], and all others that are waiting.
func (w *writer) flush(first chan error) {
	waiting := []chan error{first}
	for more := true; more; {
		select {
		case result := <-w.ledger.flushes:
			waiting = append(waiting, result)
		default:
			more = false
		}
	}
	err := w.save(false)
	for _, result := range waiting {
		result <- err
	}
}

// save commits every change so far, to a file that is in its place.
func (w *writer) save(retry bool) error {
	ratesErr := w.file().checkPlace(w.path)
	if ratesErr == nil {
		ratesErr = w.rates.saveChanges(w.file())
	}
	if ratesErr != nil && w.file().displacement() != nil {
		ratesErr = w.repair()
	}
	w.commit(retry)
	return cmp.Or(cannotWrite(ratesErr), w.ledger.failure)
}

func (w *writer) sync() error { return w.file().sync(w.clock.state()) }

// maintain runs once a second.
func (w *writer) maintain() {
	if now := w.ledger.takeTime(); !now.IsZero() {
		w.clock.observe(now)
	}
	failure := w.save(true)
	w.fold(foldStep, w.ticks%60 == 0)
	w.ticks++
	_ = w.file().prune(w.ticks%pruneSlices, w.clock.passed()) // it comes round again
	if w.file().unsynced {
		failure = cmp.Or(failure, cannotWrite(w.sync()))
	}
	failure = cmp.Or(failure, w.beginChores())
	if failure != nil && w.options.OnFailure != nil {
		w.options.OnFailure(failure)
	}
}

// stop ends the writer, once everything is saved.
func (w *writer) stop() error {
	result := make(chan error)
	w.quit <- result
	return <-result
}

func (w *writer) close() error {
	defer w.spare.close()
	defer w.rates.endCompaction()
	var err error
	if w.file().checkPlace(w.path) == nil {
		err = errors.Join(w.foldAll(), w.rates.saveAll(w.file()), w.sync())
	}
	if w.file().checkPlace(w.path) != nil {
		err = w.repairAtClose()
	}
	return errors.Join(cannotWrite(err), w.file().close())
}
