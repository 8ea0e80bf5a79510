package sqlitestore

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/noren/noren/internal/counter"
)

const (
	applicationID = 0x6e6f7265 // "nore"
	formatVersion = 3
)

// A quota's or a ban's newest state is its last entry in the journal or, if it has
// none there, its row in counters. Appending a whole group of entries to the journal
// costs about as much as updating one row; they are folded into counters later.
//
// In counters, the columns at, used and part hold a [counter.State], and scale holds a
// length code. A row with data is no counter but a [counter.Item], such as a row of usage.
// So items share a charge's commit, and are folded, pruned and repaired with it.
//
// The rows of rates are pieces for [counter.Table.Restore], in rowid order.
const schemaOfFormat2 = `
CREATE TABLE salt (bytes BLOB NOT NULL);
CREATE TABLE counters (
	id BLOB PRIMARY KEY, at INTEGER NOT NULL, used INTEGER NOT NULL, part INTEGER NOT NULL, expires INTEGER NOT NULL,
	scale INTEGER NOT NULL DEFAULT 0, other_periods BLOB
) WITHOUT ROWID;
CREATE TABLE journal (seq INTEGER PRIMARY KEY, entries BLOB NOT NULL);
CREATE TABLE rates (piece BLOB NOT NULL);` + checkpointTable

// The checkpoint table's one row is rewritten before each checkpoint: a random stamp, and a clockState.
const checkpointTable = `
CREATE TABLE checkpoint (stamp BLOB NOT NULL, trusted INTEGER NOT NULL, least_lead INTEGER NOT NULL, observed INTEGER NOT NULL);
INSERT INTO checkpoint VALUES (x'', 0, 0, 0);`

// None of these rewrites a row, so a large file migrates as fast as a small one.
const format1To2 = `
ALTER TABLE counters ADD COLUMN scale INTEGER NOT NULL DEFAULT 0;
ALTER TABLE counters ADD COLUMN other_periods BLOB;
ALTER TABLE journal RENAME COLUMN records TO entries;
ALTER TABLE snapshot RENAME TO rates;` + checkpointTable

const format2To3 = `
ALTER TABLE counters ADD COLUMN list TEXT;
ALTER TABLE counters ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
ALTER TABLE counters ADD COLUMN data BLOB;
CREATE INDEX lists ON counters (list, position) WHERE list NOT NULL;`

// upgrade brings the file to the present format. It runs in one transaction, so
// a crash leaves either the old format or the new.
func (f *file) upgrade() error {
	var version int
	err := f.row("PRAGMA user_version").Scan(&version)
	if err != nil {
		return err
	}
	switch version {
	case formatVersion:
		return nil
	case 0:
		err = f.createTables()
	case 1:
		err = f.migrateFormat1()
	case 2:
	default:
		return ErrNewer
	}
	if err != nil {
		return err
	}
	return f.execScript(format2To3 + fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, formatVersion))
}

func (f *file) createTables() error {
	if err := f.execScript(schemaOfFormat2); err != nil {
		return err
	}
	return f.exec("INSERT INTO salt VALUES (?)", []byte(rand.Text()))
}

// migrateFormat1 rewrites the journal, where a record was its ID and four
// big-endian 64-bit numbers.
func (f *file) migrateFormat1() error {
	const recordBytes = 16 + 4*8
	var entries []byte
	err := f.readBlobs("SELECT records FROM journal ORDER BY seq", func(blob []byte) error {
		if len(blob)%recordBytes != 0 {
			return errCutShort
		}
		for b := range slices.Chunk(blob, recordBytes) {
			number := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[16+8*i:])) }
			record := counter.Record{
				ID:      counter.RecordID(b),
				State:   counter.State{number(0), number(1), number(2)},
				Expires: number(3),
			}
			entries = appendEntries(entries, record)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := f.execScript(format1To2 + "DELETE FROM journal"); err != nil {
		return err
	}
	if len(entries) == 0 {
		return nil
	}
	return f.exec("INSERT INTO journal VALUES (1, ?)", entries)
}
