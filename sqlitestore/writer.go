package sqlitestore

import (
	"cmp"
	"context"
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
	shadow  shadowCopy
	quit    chan chan error

	toFold    []counter.Record
	foldedSeq int64 // the journal's end when the fold began
	ticks     int

	// backgroundFailure pauses compaction and copying until the next tick.
	backgroundFailure error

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
		w.shadow.close()
		return nil, err
	}
	if err := w.restoreGrants(); err != nil {
		w.shadow.close()
		return nil, errors.Join(err, w.file().close())
	}
	// Two steps put a small table in the shadow copy before the first request.
	w.stepBackground()
	w.stepBackground()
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
	w.rates.memory = table
	if err := f.readJournal(w.ledger.remember); err != nil {
		return err
	}
	if err := f.readRates(w.rates.restore); err != nil {
		return err
	}
	if err := w.shadow.renew(f.path); err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	}
	return nil
}

func (w *writer) restoreGrants() error {
	return w.ledger.list(context.Background(), []listRange{wholeList(counter.GrantList)}, func(grant counter.Record) error {
		(*counter.Table)(w.memory).RestoreGrant(grant.ID)
		return nil
	})
}

func (w *writer) file() *file { return w.ledger.file.Load() }

// run is the writer's loop. Commits wait for one small step of other work at most.
func (w *writer) run() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	always := make(chan struct{})
	close(always)
	for {
		var idle <-chan struct{} // nil, and so never ready, unless there is other work
		if w.isFolding() || w.hasBackgroundWork() {
			idle = always
		}
		select {
		case <-w.ledger.wake:
			runtime.Gosched() // lets the requests that are ready join the group
			committed := w.commit(retryIfFew)
			w.fold(foldStep + 2*committed)
		case <-idle:
			w.fold(foldStep)
			w.stepBackground()
		case result := <-w.ledger.flushes:
			w.flush(result)
		case <-ticker.C:
			w.maintain()
		case result := <-w.quit:
			result <- w.close()
			return
		}
		if w.file().needsEarlyCheckpoint() && w.file().displacement() == nil {
			_ = w.sync() // the next tick tries again, and reports it
		}
	}
}

func (w *writer) isFolding() bool { return len(w.toFold) > 0 && w.ledger.failure == nil }

func (w *writer) hasBackgroundWork() bool {
	return w.backgroundFailure == nil && (w.shadow.copying || w.rates.compacting)
}

// stepBackground takes one step of the work that no request waits for.
func (w *writer) stepBackground() {
	switch {
	case !w.hasBackgroundWork():
	case w.shadow.copying:
		w.backgroundFailure = w.shadow.copyStep(w.file())
	default:
		w.backgroundFailure = w.rates.compactStep(w.file())
	}
}

// beginBackgroundWork starts what is due, and resumes what has failed.
func (w *writer) beginBackgroundWork() error {
	failure := w.backgroundFailure
	w.backgroundFailure = nil
	if w.rates.isTooLarge() {
		failure = cmp.Or(w.rates.beginCompaction(w.file()), failure)
	}
	if w.shadow.isTooLarge() {
		failure = cmp.Or(w.shadow.renew(w.file().path), failure)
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
	err := w.save(retryIfFew)
	for _, result := range waiting {
		result <- err
	}
}

// save commits every change so far, to a file that is in its place.
func (w *writer) save(retry retryPolicy) error {
	ratesErr := w.file().checkPath(w.path)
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
	failure := w.save(retryAll)
	if w.ticks%60 == 0 {
		w.beginFold() // once a minute, however short the journal is
	}
	w.fold(foldStep)
	w.ticks++
	_ = w.file().prune(w.ticks%pruneSlices, w.clock.passedSecond()) // a slice that fails comes round again
	if w.file().unsynced {
		failure = cmp.Or(failure, cannotWrite(w.sync()))
	}
	failure = cmp.Or(failure, w.beginBackgroundWork())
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
	defer w.shadow.close()
	defer w.rates.endCompaction()
	var err error
	if w.file().checkPath(w.path) == nil {
		err = errors.Join(w.foldAll(), w.rates.saveAll(w.file()), w.sync())
	}
	if w.file().checkPath(w.path) != nil {
		err = w.repairAtClose()
	}
	return errors.Join(cannotWrite(err), w.file().close())
}
