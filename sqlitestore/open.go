package sqlitestore

import (
	"context"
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

// openFile opens the file at path, or creates it, and brings it to the present
// format. If setUp fails, the file stays as it was.
func openFile(path string, setUp func(*file) error) (*file, error) {
	path = followLinks(path)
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
	if err := f.lockAndSetUp(setUp); err != nil {
		_ = f.close()
		return nil, classify(err)
	}
	return f, nil
}

// followLinks returns the name beside which SQLite keeps the write-ahead log. The
// file need not exist.
func followLinks(path string) string {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.EvalSymlinks(filepath.Dir(path))
			target = filepath.Join(folder, target)
		}
		path = target
	}
	return path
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
	return &file{path: path, db: db, conn: conn, statements: map[string]*sql.Stmt{}}, nil
}

// inspect checks an existing file through a connection that cannot change it.
func inspect(path string) error {
	query := "mode=ro"
	log, err := os.Open(path + logSuffix)
	if err != nil {
		query += "&immutable=1" // all is in the one file, so leave no others beside it
	} else if !logIsUsable(log, path) {
		return ErrCorrupt
	}
	f, err := connect(path, query)
	if err != nil {
		return err
	}
	defer f.close()
	var id, version, tables int
	const describe = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
	err = f.row(describe).Scan(&id, &version, &tables)
	switch {
	case err != nil:
		return err
	case id == 0 && tables == 0:
		return nil // an empty database becomes a state file
	case id != applicationID:
		return ErrCorrupt
	case version > formatVersion:
		return ErrNewer
	}
	var verdict string
	if err := f.row("PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return ErrCorrupt
	}
	return nil
}

// logIsUsable checks the write-ahead log, and closes it. SQLite would silently discard
// a log whose header is damaged or whose database is empty.
func logIsUsable(log *os.File, path string) bool {
	defer log.Close()
	magic := make([]byte, 3)
	if n, _ := log.Read(magic); n == 0 {
		return true
	}
	database, err := os.Stat(path)
	return string(magic) == "\x37\x7f\x06" && err == nil && database.Size() > 0
}

const logSuffix = "-wal"

// Checkpoints are ours to make, and the log is cut back after each, so that
// [file.checkContent] knows what both files must look like. Without fullfsync,
// macOS leaves what is synced in the disk's cache.
const settings = `
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA fullfsync = ON;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = 0;
PRAGMA cache_size = -16000`

// lockAndSetUp locks the file for as long as it is open, and starts to watch it.
func (f *file) lockAndSetUp(setUp func(*file) error) error {
	if err := f.execScript(settings); err != nil {
		return err
	}
	err := f.transaction(func() error {
		if err := f.upgrade(); err != nil {
			return err
		}
		if err := f.row("SELECT bytes FROM salt").Scan(&f.salt); err != nil {
			return ErrCorrupt
		}
		const lastRows = "SELECT (SELECT coalesce(max(seq), 0) FROM journal), (SELECT coalesce(max(rowid), 0) FROM rates)"
		if err := f.row(lastRows).Scan(&f.lastSeq, &f.lastRatesRow); err != nil {
			return err
		}
		return setUp(f)
	})
	if err != nil {
		return err
	}
	return f.watch()
}

// classify turns an error of SQLite into one of this package.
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
