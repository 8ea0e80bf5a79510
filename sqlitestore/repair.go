package sqlitestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/noren/noren/internal/counter"
)

// A Repair tells that the file or its write-ahead log was deleted, moved or
// replaced while it was open, and that the store has written it anew.
type Repair struct {
	// Cause says what was noticed.
	Cause error

	// KeptAside has the new names of the files that were found in its place.
	KeptAside []string

	// Incomplete means that quotas and bans may be missing, because the file was
	// overwritten before the store had read it through once.
	Incomplete bool
}

// repair writes a displaced file anew. After a failure it backs off, for longer if the
// attempt was long, and meanwhile returns that failure.
func (w *writer) repair() error {
	start := time.Now()
	if start.Before(w.nextRepair) {
		return w.repairFailure
	}
	err := w.replaceFile()
	if err != nil {
		w.repairFailure = fmt.Errorf("%w, and cannot be written anew: %w", w.file().displacement(), err)
		w.nextRepair = time.Now().Add(time.Second/2 + 4*time.Since(start))
		return w.repairFailure
	}
	return nil
}

// repairAtClose has no later chance, so if the repair fails it saves the counts under
// another name.
func (w *writer) repairAtClose() error {
	w.nextRepair = time.Time{}
	err := w.repair()
	if err == nil {
		return nil
	}
	if !errors.Is(err, ErrInUse) {
		// As it closes, SQLite would write into what it takes for its own files.
		_ = w.clearPath(followLinks(w.path))
	}
	if len(w.keptAside) > 0 {
		err = fmt.Errorf("%w; what was in its place is kept as %s", err, strings.Join(w.keptAside, ", "))
	}
	for _, folder := range []string{filepath.Dir(w.path), os.TempDir()} {
		path := uniqueName(filepath.Join(folder, filepath.Base(w.path)), "saved")
		if w.writeCopy(path) == nil {
			return fmt.Errorf("%w; the counts are saved in %s", err, path)
		}
	}
	return err
}

func (w *writer) replaceFile() error {
	old, path := w.file(), followLinks(w.path)
	if belongsToAnotherStore(old, path) {
		return ErrInUse // taking it would make two stores evict each other for ever
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	newPath := uniqueName(path, "new")
	if err := w.writeCopy(newPath); err != nil {
		return err
	}
	defer os.Remove(newPath) // if it has not been renamed

	if err := w.clearPath(path); err != nil {
		return err
	}
	if err := os.Rename(newPath, path); err != nil {
		return err
	}
	syncFolder(filepath.Dir(path))
	fresh, err := openFile(path, func(*file) error { return nil })
	if err != nil {
		return err
	}
	fresh.lastSeq = old.lastSeq + 1
	w.ledger.file.Store(fresh)
	repair := Repair{Cause: old.displacement(), KeptAside: w.keptAside, Incomplete: !w.shadow.isComplete()}
	// SQLite sees that the name has gone to another file, and leaves its log alone.
	_ = old.close()

	w.keptAside = nil
	w.backgroundFailure = nil
	_ = w.ledger.setFailure(nil)
	if w.options.OnRepair != nil {
		w.options.OnRepair(repair)
	}
	return nil
}

// belongsToAnotherStore reports whether another store has opened a file of its own at path.
func belongsToAnotherStore(old *file, path string) bool {
	if _, err := os.Stat(path + logSuffix); err != nil {
		return false
	}
	if old.database.checkName(path) == nil || old.log.checkName(path+logSuffix) == nil {
		return false
	}
	return errors.Is(classify(inspect(path)), ErrInUse)
}

// writeCopy writes all that the store holds to a new file at path, and closes it.
func (w *writer) writeCopy(path string) error {
	if err := w.completeShadow(); err != nil {
		return err
	}
	f, err := openFile(path, func(f *file) error { return f.replaceSalt(w.ledger.Salt()) })
	if err == nil {
		err = errors.Join(w.fill(f), f.close())
	}
	if err != nil {
		_ = os.Remove(path)
		_ = os.Remove(path + logSuffix)
	}
	return err
}

// completeShadow finishes the first copy of the counters table, as far as the old
// file can still be read. One that has only lost its name can.
func (w *writer) completeShadow() error {
	for !w.shadow.isComplete() {
		err := w.shadow.copyStep(w.file())
		if err != nil && w.file().isReadable() {
			return err
		}
		if err != nil {
			break
		}
	}
	return nil
}

// fill writes the counters, the journal and the rates to a new file.
func (w *writer) fill(f *file) error {
	err := w.shadow.replay(func(records []counter.Record) error {
		if err := f.writeCounters(records, 0); err != nil {
			return err
		}
		if !f.needsEarlyCheckpoint() {
			return nil
		}
		return f.sync(w.clock.state())
	})
	if err != nil {
		return err
	}

	w.ledger.mu.Lock()
	unfolded := w.ledger.unfolded()
	w.ledger.mu.Unlock()
	if len(unfolded) > 0 {
		f.lastSeq = w.file().lastSeq // so that a fold in progress leaves this row
		if err := f.appendJournal(unfolded); err != nil {
			return err
		}
	}

	w.rates.unwritten = nil // the snapshot is newer
	if err := w.rates.saveAll(f); err != nil {
		return err
	}
	return f.sync(w.clock.state())
}

// clearPath makes way for a new database at path. It renames the files there that are
// not ours, and ours too if they may hold more than the new one. Otherwise it removes
// our log, which SQLite would apply to the new database.
func (w *writer) clearPath(path string) error {
	aside := uniqueName(path, "found")
	for _, suffix := range []string{"", logSuffix, "-journal"} {
		_, err := os.Lstat(path + suffix)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case !w.file().owns(path+suffix) || !w.shadow.isComplete():
			if err := os.Rename(path+suffix, aside+suffix); err != nil {
				return err
			}
			w.keptAside = append(w.keptAside, aside+suffix)
		case suffix == logSuffix:
			if err := os.Remove(path + suffix); err != nil {
				return err
			}
		}
	}
	return nil
}

// uniqueName returns a name such as noren.db-found-20300101T000000Z-K7Q2M4XA.
func uniqueName(path, purpose string) string {
	return fmt.Sprintf("%s-%s-%s-%s", path, purpose, time.Now().UTC().Format("20060102T150405Z"), rand.Text()[:8])
}

// syncFolder makes a rename outlast a power cut, where the system can.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
