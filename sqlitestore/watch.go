package sqlitestore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// A watcher notices when the database or its write-ahead log stops being ours.
// SQLite does not: it goes on writing to a deleted file, and into a file that
// somebody has copied over its own. The file's lock guards the watcher.
//
// It compares bytes and not modification times, which network file systems update
// late.
type watcher struct {
	database, log watchedFile

	// logMayRestart is set from a checkpoint until the next commit, which gives
	// the log a new header and cuts it back.
	logMayRestart bool

	// Once either is set, the file is displaced, and nothing more is written to it.
	misplaced  error // a name no longer leads to our file
	unreadable error // the content is no longer ours
}

// A watchedFile knows a file's size, and a sample that tells it from any copy made
// before the last checkpoint.
type watchedFile struct {
	handle   *os.File
	identity fs.FileInfo

	size     int64
	sampleAt int64
	sample   []byte
	scratch  []byte
}

// watch samples the log's header, and the database's page that holds the stamp.
func (f *file) watch() error {
	const logHeaderBytes = 32
	var page, pageBytes int64
	const query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'checkpoint'"
	if err := f.row(query).Scan(&page, &pageBytes); err != nil {
		return err
	}
	if err := f.database.open(f.path, (page-1)*pageBytes, pageBytes); err != nil {
		return err
	}
	if err := f.log.open(f.path+logSuffix, 0, logHeaderBytes); err != nil {
		return err
	}
	f.logMayRestart = true
	f.unsynced = f.log.size > 0
	return nil
}

// checkPath reports whether path still leads to our files, as we left them.
func (f *file) checkPath(path string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.misplaced = cmp.Or(f.misplaced, f.database.checkName(path), f.log.checkName(f.path+logSuffix))
	return cmp.Or(f.misplaced, f.checkContent())
}

// displacement returns what a check has found, without making one.
func (f *file) displacement() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.misplaced, f.unreadable)
}

func (f *file) isReadable() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unreadable == nil
}

// owns reports whether the file at path is the database or its log, as we left it.
func (f *file) owns(path string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, watched := range []*watchedFile{&f.database, &f.log} {
		if watched.checkName(path) == nil && watched.checkContent() == nil {
			return true
		}
	}
	return false
}

func (w *watcher) checkContent() error {
	if w.unreadable == nil {
		w.unreadable = w.database.checkContent()
	}
	return w.checkLog()
}

func (w *watcher) checkLog() error {
	if w.unreadable == nil {
		w.unreadable = w.log.checkContent()
	}
	return w.unreadable
}

// acceptWrite takes note of a write, unless more has changed than a write can change.
func (w *watcher) acceptWrite(writeErr error) error {
	size, header, err := w.log.readSample()
	restarted := size < w.log.size || !bytes.Equal(header, w.log.sample)
	if err != nil || (restarted && !w.logMayRestart) {
		w.unreadable = w.log.overwritten(err)
		return w.unreadable
	}
	if writeErr == nil && (restarted || size > w.log.size) {
		w.logMayRestart = false
	}
	w.log.accept(size, header)
	return nil
}

// acceptCheckpoint takes note of a checkpoint, unless the stamp that it has
// written is gone already.
func (w *watcher) acceptCheckpoint(stamp []byte) error {
	w.logMayRestart = true
	size, page, err := w.database.readSample()
	if err != nil || !bytes.Contains(page, stamp) {
		w.unreadable = w.database.overwritten(err)
		return w.unreadable
	}
	w.database.accept(size, page)
	return nil
}

func (w *watchedFile) open(path string, sampleAt, sampleBytes int64) (err error) {
	w.handle, err = os.Open(path)
	if err != nil {
		return err
	}
	w.identity, err = w.handle.Stat()
	if err != nil {
		return err
	}
	w.sampleAt = sampleAt
	w.scratch = make([]byte, sampleBytes)
	size, sample, err := w.readSample()
	w.accept(size, sample)
	return err
}

func (w *watchedFile) close() error {
	if w.handle == nil {
		return nil
	}
	return w.handle.Close()
}

// readSample returns the file's present size and sample, which is valid until the next call.
func (w *watchedFile) readSample() (size int64, sample []byte, err error) {
	size, err = w.handle.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, nil, err
	}
	n, err := w.handle.ReadAt(w.scratch, w.sampleAt)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return size, w.scratch[:n], err
}

func (w *watchedFile) accept(size int64, sample []byte) {
	w.size = size
	w.sample = append(w.sample[:0], sample...)
}

func (w *watchedFile) checkContent() error {
	size, sample, err := w.readSample()
	if err != nil || size != w.size || !bytes.Equal(sample, w.sample) {
		return w.overwritten(err)
	}
	return nil
}

// overwritten names the fault. A file that cannot be read, as after it is deleted
// on another machine, is as good as overwritten.
func (w *watchedFile) overwritten(readErr error) error {
	if readErr != nil {
		return readErr
	}
	return fmt.Errorf("%s was overwritten", w.handle.Name())
}

// checkName fails if path no longer leads to the file. It ignores an error that says
// nothing about the file, such as a folder that may no longer be searched.
func (w *watchedFile) checkName(path string) error {
	found, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
		return fmt.Errorf("%s was deleted or moved", path)
	case !os.SameFile(found, w.identity):
		return fmt.Errorf("%s was replaced", path)
	default:
		return nil
	}
}
