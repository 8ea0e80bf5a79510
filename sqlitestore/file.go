package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/noren/noren"
)

// A file is the one connection to the database, and all the SQL that it runs.
type file struct {
	salt []byte

	mu         sync.Mutex
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	lastSeq    int64
	buffer     []byte
}

func (f *file) close() error {
	for _, statement := range f.statements {
		_ = statement.Close()
	}
	return errors.Join(f.conn.Close(), f.db.Close())
}

func (f *file) prepared(query string) (statement *sql.Stmt, err error) {
	if statement = f.statements[query]; statement == nil {
		if statement, err = f.conn.PrepareContext(context.Background(), query); err == nil {
			f.statements[query] = statement
		}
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

func (f *file) row(query string) *sql.Row { return f.conn.QueryRowContext(context.Background(), query) }

func (f *file) transaction(work func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.exec("BEGIN IMMEDIATE")
	if err != nil {
		return err
	}
	if err = work(); err == nil {
		err = f.exec("COMMIT")
	}
	if err != nil {
		_ = f.exec("ROLLBACK") // fails if SQLite has already done it
	}
	return err
}

// In the journal a record is its ID and four big-endian 64-bit numbers.
const recordBytes = 16 + 4*8

// appendJournal commits records as one row.
func (f *file) appendJournal(records []noren.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.buffer = f.buffer[:0]
	for _, r := range records {
		f.buffer = append(f.buffer, r.ID[:]...)
		for _, n := range [...]int64{r.At, r.Used, r.Part, r.Expires} {
			f.buffer = binary.BigEndian.AppendUint64(f.buffer, uint64(n))
		}
	}
	f.lastSeq++
	return f.exec("INSERT INTO journal VALUES (?, ?)", f.lastSeq, f.buffer)
}

func (f *file) readJournal(each func(noren.Record)) error {
	if err := f.row("SELECT coalesce(max(seq), 0) FROM journal").Scan(&f.lastSeq); err != nil {
		return err
	}
	return f.readBlobs("SELECT records FROM journal ORDER BY seq", func(blob []byte) error {
		if len(blob)%recordBytes != 0 {
			return errors.New("a journal entry is cut short")
		}
		for b := range slices.Chunk(blob, recordBytes) {
			number := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[16+8*i:])) }
			each(noren.Record{ID: noren.RecordID(b), At: number(0), Used: number(1), Part: number(2), Expires: number(3)})
		}
		return nil
	})
}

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

func (f *file) readCounter(id noren.RecordID) (noren.Record, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	statement, err := f.prepared("SELECT at, used, part, expires FROM counters WHERE id = ?")
	if err != nil {
		return noren.Record{}, err
	}
	r := noren.Record{ID: id}
	err = statement.QueryRowContext(context.Background(), id[:]).Scan(&r.At, &r.Used, &r.Part, &r.Expires)
	if errors.Is(err, sql.ErrNoRows) {
		return noren.Record{}, nil
	}
	return r, err
}

// writeCounters stores records, and drops the journal up to and with seq.
func (f *file) writeCounters(records []noren.Record, seq int64) error {
	return f.transaction(func() error {
		for _, r := range records {
			if err := f.exec("REPLACE INTO counters VALUES (?, ?, ?, ?, ?)", r.ID[:], r.At, r.Used, r.Part, r.Expires); err != nil {
				return err
			}
		}
		return f.exec("DELETE FROM journal WHERE seq <= ?", seq)
	})
}

// pruneSlices is how many calls of prune it takes to visit every counter.
const pruneSlices = 1024

// prune deletes the expired counters in one slice of the IDs.
func (f *file) prune(slice int, now int64) error {
	const width = 1 << 16 / pruneSlices
	first := binary.BigEndian.AppendUint16(nil, uint16(slice*width))
	last := append(binary.BigEndian.AppendUint16(nil, uint16((slice+1)*width-1)), slices.Repeat([]byte{0xff}, 14)...)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.exec("DELETE FROM counters WHERE id BETWEEN ? AND ? AND expires <= ?", first, last, now)
}

// sync forces what has been committed onto the disk.
func (f *file) sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.exec("PRAGMA wal_checkpoint")
}

func (f *file) writeSnapshot(pieces iter.Seq[[]byte]) error {
	return f.transaction(func() error {
		if err := f.exec("DELETE FROM snapshot"); err != nil {
			return err
		}
		for piece := range pieces {
			if err := f.exec("INSERT INTO snapshot VALUES (?)", piece); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *file) readSnapshot(each func([]byte) error) error {
	return f.readBlobs("SELECT piece FROM snapshot", each)
}
