package sqlitestore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"sync"
)

// maxLogBytes is the size at which the write-ahead log gets an early checkpoint.
const maxLogBytes = 32 << 20

var errClosedFile = errors.New("the file has been closed")

// A file is the one connection to the database. One goroutine writes to it, and
// any may read.
type file struct {
	path string
	salt []byte

	mu         sync.Mutex
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	watcher

	// Only the writing goroutine uses these.
	lastSeq      int64
	lastRatesRow int64
	unsynced     bool
	buffer       []byte
}

func (f *file) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, statement := range f.statements {
		_ = statement.Close()
	}
	f.unreadable = cmp.Or(f.unreadable, errClosedFile)
	// The order matters. SQLite deletes the log, which Windows refuses while it is
	// open. And on Unix, closing any handle of the database drops its locks.
	return errors.Join(f.log.close(), f.conn.Close(), f.db.Close(), f.database.close())
}

func (f *file) prepared(query string) (*sql.Stmt, error) {
	if statement := f.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := f.conn.PrepareContext(context.Background(), query)
	if err == nil {
		f.statements[query] = statement
	}
	return statement, err
}

func (f *file) exec(query string, args ...any) error {
	statement, err := f.prepared(query)
	if err == nil {
		_, err = statement.ExecContext(context.Background(), args...)
	}
	return err
}

// execScript runs statements that are not worth preparing.
func (f *file) execScript(script string) error {
	_, err := f.conn.ExecContext(context.Background(), script)
	return err
}

func (f *file) row(query string) *sql.Row { return f.conn.QueryRowContext(context.Background(), query) }

func (f *file) readBlobs(query string, each func([]byte) error) error {
	rows, err := f.conn.QueryContext(context.Background(), query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var blob sql.RawBytes
		if err := rows.Scan(&blob); err != nil {
			return err
		}
		if err := each(blob); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (f *file) transaction(work func() error) error {
	err := f.exec("BEGIN IMMEDIATE")
	if err != nil {
		return err
	}
	err = work()
	if err == nil {
		err = f.exec("COMMIT")
	}
	if err != nil {
		_ = f.exec("ROLLBACK") // fails if SQLite has already done it
	}
	return err
}

// read runs queries, and fails if what they read may have been somebody else's.
// A file that has only lost its name can still be read.
func (f *file) read(queries func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unreadable != nil {
		return f.unreadable
	}
	err := queries()
	if displaced := f.checkContent(); displaced != nil {
		return displaced
	}
	return err
}

// write runs statements, unless the log that they would go to is no longer ours.
func (f *file) write(statements func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := cmp.Or(f.misplaced, f.checkLog()); err != nil {
		return err
	}
	f.unsynced = true
	err := statements()
	if displaced := f.acceptWrite(err); displaced != nil {
		return displaced
	}
	return err
}

// sync forces what has been committed onto the disk, with a checkpoint. That also
// frees the log's space on a full disk.
func (f *file) sync(clock clockState) error {
	stamp := []byte(rand.Text())
	stampErr := f.write(func() error {
		const update = "UPDATE checkpoint SET stamp = ?, trusted = ?, least_lead = ?, observed = ?"
		return f.exec(update, stamp, clock.trusted, clock.leastLead, clock.observed)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := cmp.Or(f.misplaced, f.checkContent()); err != nil {
		return err
	}
	err := f.exec("PRAGMA wal_checkpoint")
	if stampErr != nil || err != nil {
		stamp = nil // it may not have reached the database, so do not look for it
	}
	if displaced := f.acceptCheckpoint(stamp); displaced != nil {
		return displaced
	}
	f.unsynced = err != nil
	return err
}

// needsEarlyCheckpoint reports whether a checkpoint cannot wait for the next tick.
func (f *file) needsEarlyCheckpoint() bool {
	return !f.logMayRestart && f.log.size > maxLogBytes
}
