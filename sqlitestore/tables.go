package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/counter"
)

// appendJournal commits records as one row.
func (f *file) appendJournal(records []counter.Record) error {
	f.buffer = appendEntries(f.buffer[:0], records...)
	f.lastSeq++
	return f.write(func() error {
		return f.exec("INSERT INTO journal VALUES (?, ?)", f.lastSeq, f.buffer)
	})
}

func (f *file) readJournal(each func(counter.Record)) error {
	return f.readBlobs("SELECT entries FROM journal ORDER BY seq", func(entries []byte) error {
		records, err := parseEntries(entries)
		for _, record := range records {
			each(record)
		}
		return err
	})
}

// readCounter returns the zero Record if the table has none for id.
func (f *file) readCounter(id counter.RecordID) (counter.Record, error) {
	records, err := f.queryCounters("SELECT * FROM counters WHERE id = ?", id[:])
	if len(records) == 0 {
		return counter.Record{}, err
	}
	return records[0], err
}

// readCountersAfter returns the next thousand counters, in the order of their IDs.
func (f *file) readCountersAfter(id []byte) ([]counter.Record, error) {
	return f.queryCounters("SELECT * FROM counters WHERE id > coalesce(?, x'') ORDER BY id LIMIT 1000", id)
}

func (f *file) queryCounters(query string, args ...any) (records []counter.Record, err error) {
	err = f.read(func() error {
		statement, err := f.prepared(query)
		if err != nil {
			return err
		}
		rows, err := statement.QueryContext(context.Background(), args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			record, err := scanCounter(rows)
			if err != nil {
				return err
			}
			records = append(records, record)
		}
		return rows.Err()
	})
	return records, err
}

func scanCounter(rows *sql.Rows) (r counter.Record, err error) {
	var id, periods []byte
	var lengthCode int64
	var list, data sql.NullString
	err = rows.Scan(&id, &r.State[0], &r.State[1], &r.State[2], &r.Expires, &lengthCode, &periods, &list, &r.Item.Position, &data)
	if err != nil {
		return r, err
	}
	r.Item.List = list.String
	r.Item.Data = data.String
	copy(r.ID[:], id)
	r.LengthCode = uint8(lengthCode)
	if periods == nil {
		return r, nil
	}
	d := decoder{rest: periods}
	r.OtherPeriods = d.periods()
	return r, d.err
}

// writeCounters stores records, and drops the journal up to and including seq.
func (f *file) writeCounters(records []counter.Record, seq int64) error {
	statements := func() error {
		for i := range records {
			if err := f.writeCounter(&records[i]); err != nil {
				return err
			}
		}
		return f.exec("DELETE FROM journal WHERE seq <= ?", seq)
	}
	return f.write(func() error { return f.transaction(statements) })
}

func (f *file) writeCounter(r *counter.Record) error {
	switch {
	case r.Item.Data == "":
		var periods []byte
		if len(r.OtherPeriods) > 0 {
			periods = appendPeriods(nil, r.OtherPeriods)
		}
		const replace = "REPLACE INTO counters (id, at, used, part, expires, scale, other_periods) VALUES (?, ?, ?, ?, ?, ?, ?)"
		return f.exec(replace, r.ID[:], r.State[0], r.State[1], r.State[2], r.Expires, int64(r.LengthCode), periods)
	case isRemoved(r):
		return f.exec("DELETE FROM counters WHERE id = ?", r.ID[:])
	default:
		const replace = "REPLACE INTO counters VALUES (?, 0, 0, 0, ?, 0, NULL, nullif(?, ''), ?, ?)"
		return f.exec(replace, r.ID[:], r.Expires, r.Item.List, r.Item.Position, []byte(r.Item.Data))
	}
}

// pruneSlices is how many calls of prune it takes to visit every counter.
const pruneSlices = 1024

// prune deletes the expired counters in one slice of the IDs.
func (f *file) prune(slice int, now int64) error {
	const width = 1 << 16 / pruneSlices
	first := binary.BigEndian.AppendUint16(nil, uint16(slice*width))
	last := binary.BigEndian.AppendUint16(nil, uint16((slice+1)*width-1))
	last = append(last, slices.Repeat([]byte{0xff}, 14)...)

	wasUnsynced := f.unsynced
	deleted, err := f.deleteRows("DELETE FROM counters WHERE id BETWEEN ? AND ? AND expires <= ?", first, last, now)
	f.unsynced = wasUnsynced || deleted > 0 // an idle store leaves the disk alone
	return err
}

// appendRates numbers its rows itself. SQLite would start again from 1 in a table
// that a compaction has emptied, among the rows that it is deleting.
func (f *file) appendRates(piece []byte) error {
	f.lastRatesRow++
	return f.write(func() error {
		return f.exec("INSERT INTO rates (rowid, piece) VALUES (?, ?)", f.lastRatesRow, piece)
	})
}

func (f *file) readRates(each func([]byte) error) error {
	return f.readBlobs("SELECT piece FROM rates ORDER BY rowid", func(piece []byte) error {
		if err := each(piece); err != nil {
			return fmt.Errorf("%w (%w)", ErrCorrupt, err)
		}
		return nil
	})
}

// deleteOldestRates deletes a few rows, but none after lastRow.
func (f *file) deleteOldestRates(lastRow int64) (deleted int64, err error) {
	const oldest = "SELECT rowid FROM rates WHERE rowid <= ? ORDER BY rowid LIMIT 16"
	return f.deleteRows("DELETE FROM rates WHERE rowid IN ("+oldest+")", lastRow)
}

func (f *file) deleteRows(query string, args ...any) (deleted int64, err error) {
	err = f.write(func() error {
		statement, err := f.prepared(query)
		if err != nil {
			return err
		}
		result, err := statement.ExecContext(context.Background(), args...)
		if err != nil {
			return err
		}
		deleted, err = result.RowsAffected()
		return err
	})
	return deleted, err
}

func (f *file) readClock() (state clockState, err error) {
	err = f.row("SELECT trusted, least_lead, observed FROM checkpoint").Scan(&state.trusted, &state.leastLead, &state.observed)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrCorrupt
	}
	return state, err
}

// replaceSalt makes a new file take over the IDs of an old one.
func (f *file) replaceSalt(salt []byte) error {
	f.salt = salt
	return f.exec("UPDATE salt SET bytes = ?", salt)
}
