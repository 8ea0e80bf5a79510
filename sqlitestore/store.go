// Package sqlitestore is a [noren.Store] whose counts outlast the process.
//
// It decides in memory. A charge to a quota, and a ban, is committed to an
// SQLite file before it is answered, together with all that arrive meanwhile,
// so killing the process forgets none. Other counters are saved by
// [Store.Close].
//
// A commit reaches the operating system at once, and the disk within about a
// second. A power cut can lose that last second, and leaves the file sound.
package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/noren/noren"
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
}

// A Store owns one file. It is safe for concurrent use.
type Store struct {
	memory *noren.MemoryStore
	ledger *ledger

	mu     sync.RWMutex // held for reading by each Apply
	closed bool
}

// Open opens the file at path, or creates it.
func Open(path string, options Options) (*Store, error) {
	f, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state file %s: %w", path, err)
	}
	l := newLedger(f)
	s := &Store{ledger: l, memory: noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: options.MaxBytes, Ledger: l})}
	if err = f.readJournal(l.remember); err == nil {
		err = f.readSnapshot(s.memory.Restore)
	}
	if err != nil {
		_ = f.close()
		return nil, fmt.Errorf("cannot use the state file %s: %w (%w)", path, ErrCorrupt, err)
	}
	go l.write()
	return s, nil
}

// Apply implements [noren.Store]. If a charge to a quota cannot be committed,
// it undoes the batch's charges and returns the error.
func (s *Store) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return ErrClosed
	}
	return s.memory.Apply(ctx, now, ops, out)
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
	f := s.ledger.file
	return errors.Join(s.ledger.stop(), f.writeSnapshot(s.memory.Snapshot()), f.close())
}
