package sqlitestore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	applicationID = 0x6e6f7265 // "nore"
	formatVersion = 1
)

// A counter's newest state is its last record in the journal or, if it has none
// there, its row in counters. Appending a whole group of records to the journal
// costs about as much as updating one row; they are folded into counters later.
const schema = `
PRAGMA application_id = %d;
PRAGMA user_version = %d;
CREATE TABLE salt (bytes BLOB NOT NULL);
CREATE TABLE counters (
	id BLOB PRIMARY KEY, at INTEGER NOT NULL, used INTEGER NOT NULL, part INTEGER NOT NULL, expires INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE journal (seq INTEGER PRIMARY KEY, records BLOB NOT NULL);
CREATE TABLE snapshot (piece BLOB NOT NULL);`

func openFile(path string) (*file, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would create it readable by everyone.
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case err == nil:
		err = created.Close()
	case errors.Is(err, fs.ErrExist):
		err = inspect(path)
	default:
		err = fmt.Errorf("%w: %w", ErrUnwritable, errors.Unwrap(err))
	}
	if err != nil {
		return nil, classify(err)
	}

	f, err := connect(path, "mode=rw")
	if err != nil {
		return nil, classify(err)
	}
	if err := f.takeOver(); err != nil {
		_ = f.close()
		return nil, classify(err)
	}
	return f, nil
}

func connect(path, query string) (*file, error) {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &file{db: db, conn: conn, statements: map[string]*sql.Stmt{}}, nil
}

// inspect judges an existing file through a connection that cannot change it.
func inspect(path string) error {
	query := "mode=ro"
	if log, err := os.Open(path + "-wal"); err != nil {
		query += "&immutable=1" // all is in the one file, so leave no others beside it
	} else if usable := logIsUsable(log, path); !usable {
		return ErrCorrupt
	}
	f, err := connect(path, query)
	if err != nil {
		return err
	}
	defer f.close()
	var id, version, tables int
	err = f.row("SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version").Scan(&id, &version, &tables)
	switch {
	case err != nil || id == 0 && tables == 0:
		return err
	case id != applicationID:
		return ErrCorrupt
	case version > formatVersion:
		return ErrNewer
	}
	var verdict string
	if err = f.row("PRAGMA quick_check(1)").Scan(&verdict); err == nil && verdict != "ok" {
		return ErrCorrupt
	}
	return err
}

// logIsUsable closes the write-ahead log after a look. SQLite discards, without a
// word, a log whose header is damaged or whose database is empty.
func logIsUsable(log *os.File, path string) bool {
	defer log.Close()
	magic := make([]byte, 3)
	if n, _ := log.Read(magic); n == 0 {
		return true
	}
	database, err := os.Stat(path)
	return string(magic) == "\x37\x7f\x06" && err == nil && database.Size() > 0
}

// takeOver locks the file for as long as it is open, and sets it up if it is new.
func (f *file) takeOver() error {
	ctx := context.Background()
	if _, err := f.conn.ExecContext(ctx, `PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
		PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000; PRAGMA cache_size = -16000`); err != nil {
		return err
	}
	return f.transaction(func() error {
		var version int
		if err := f.row("PRAGMA user_version").Scan(&version); err != nil {
			return err
		}
		if version == 0 {
			if _, err := f.conn.ExecContext(ctx, fmt.Sprintf(schema, applicationID, formatVersion)); err != nil {
				return err
			}
			if err := f.exec("INSERT INTO salt VALUES (?)", []byte(rand.Text())); err != nil {
				return err
			}
		}
		if err := f.row("SELECT bytes FROM salt").Scan(&f.salt); err != nil {
			return ErrCorrupt
		}
		return nil
	})
}

func classify(err error) error {
	fault, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	switch fault.Code() & 0xff {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED:
		return ErrInUse
	case sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR:
		return ErrCorrupt
	default:
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	}
}
