// Package sqlitestore is a [noren.Store] whose counts outlast the process.
//
// It decides in memory. A charge to a quota, and a ban, is committed to an
// SQLite file before it is answered, together with all that arrive meanwhile,
// so killing the process forgets none. So is a reset. Rates that take a minute
// or more to reset are saved each second, and shorter ones by [Store.Close].
//
// A commit reaches the operating system at once, and the disk within about a
// second. A power cut can lose that last second, and leaves the file sound.
//
// If the file is deleted, moved or replaced while it is open, the store writes it
// anew. See [Repair].
package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/usage"
)

// Why [Open] may refuse a file. It leaves such a file as it is.
var (
	ErrCorrupt    = errors.New("it is damaged, or is not a noren state file")
	ErrNewer      = errors.New("it was written by a newer version of noren")
	ErrInUse      = errors.New("another process is using it")
	ErrUnwritable = errors.New("it cannot be written")
)

// ErrClosed is returned by a store that has been closed.
var ErrClosed = errors.New("sqlitestore: the store is closed")

// Options configure a [Store]. The zero value is ready to use.
type Options struct {
	// MaxBytes is [noren.MemoryOptions.MaxBytes]. Quotas and bans that do not
	// fit are read back from the file when they are needed.
	MaxBytes int64

	// OnRepair is called when the file has been written anew, and OnFailure each
	// second while counts cannot be saved. Saving waits for them, so they must be
	// quick and must not use the store.
	OnRepair  func(Repair)
	OnFailure func(error)
}

// A Store owns one file. It is safe for concurrent use.
type Store struct {
	memory  *noren.MemoryStore
	writer  *writer
	records *fileRecords

	mu     sync.RWMutex // held for reading by each Apply
	closed bool
}

// Open opens the file at path, or creates it.
func Open(path string, options Options) (*Store, error) {
	w, err := openWriter(path, options)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state file %s: %w", path, err)
	}
	go w.run()
	s := &Store{memory: w.memory, writer: w}
	s.records = &fileRecords{store: s, ledger: w.ledger}
	return s, nil
}

// Apply implements [noren.Store]. If a charge to a quota cannot be committed,
// it undoes the batch's charges and returns the error. A reset that cannot be
// committed stays in force and is saved later, but returns the error too.
func (s *Store) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return ErrClosed
	}
	if err := s.memory.Apply(ctx, now, ops, out); err != nil {
		return err
	}
	for i := range ops {
		switch ops[i].Action {
		case noren.Reset:
			return s.save("reset")
		case usage.GrantAction:
			return s.save("grant")
		default:
		}
	}
	return nil
}

func (s *Store) save(change string) error {
	if err := s.writer.ledger.flush(); err != nil {
		return fmt.Errorf("the %s is in force, but a crash would undo it: %w", change, err)
	}
	return nil
}

// Stats describes the counters that are in memory.
func (s *Store) Stats() noren.MemoryStats { return s.memory.Stats() }

// Close saves every counter and releases the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	return s.writer.stop()
}
