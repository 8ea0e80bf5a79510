package sqlitestore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"math"
	"slices"
	"time"

	"github.com/noren/noren/internal/counter"
)

// pageSize is how many items are read at a time. Commits go on between two pages.
const pageSize = 200

// readList calls each for the items of a list whose positions are within from and to.
func (f *file) readList(ctx context.Context, list string, from, to int64, each func(counter.Record) error) error {
	// Items of one position come first, so that SQLite can resume among a great many.
	const rest = "SELECT * FROM counters WHERE list = ? AND position = ? AND id > ? ORDER BY id LIMIT ?"
	const next = "SELECT * FROM counters WHERE list = ? AND position BETWEEN ? AND ? ORDER BY position, id LIMIT ?"
	var last *counter.Record // of a position that may have more
	for ctx.Err() == nil {
		var page []counter.Record
		var err error
		if last != nil {
			page, err = f.queryCounters(rest, list, last.Item.Position, last.ID[:], pageSize)
		} else {
			page, err = f.queryCounters(next, list, from, to, pageSize)
		}
		if err != nil {
			return cannotRead(err)
		}
		for _, record := range page {
			if err := each(record); err != nil {
				return err
			}
		}

		switch {
		case len(page) == pageSize:
			last = &page[pageSize-1]
			from = last.Item.Position + 1
		case last != nil:
			last = nil
		default:
			return nil
		}
	}
	return ctx.Err()
}

// unfoldedItems returns the newest state of the chosen items that may be missing from the table.
func (l *ledger) unfoldedItems(chosen func(*counter.Record) bool) map[counter.RecordID]counter.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	items := map[counter.RecordID]counter.Record{}
	var record counter.Record
	for _, records := range []map[counter.RecordID]counter.Record{l.folding, l.recent} {
		for _, record = range records {
			if record.Item.Data != "" && chosen(&record) {
				items[record.ID] = record
			}
		}
	}
	return items
}

// A listRange is a list, and the positions in it that are wanted.
type listRange struct {
	list     string
	from, to int64
}

func wholeList(list string) listRange { return listRange{list: list, to: math.MaxInt64} }

// list calls each for the items in the ranges, in any order. It leaves out those that
// have been removed.
func (l *ledger) list(ctx context.Context, ranges []listRange, each func(counter.Record) error) error {
	byList := map[string]listRange{}
	for _, r := range ranges {
		byList[r.list] = r
	}
	unfolded := l.unfoldedItems(func(record *counter.Record) bool {
		r, found := byList[record.Item.List]
		return found && r.from <= record.Item.Position && record.Item.Position <= r.to
	})
	for _, r := range ranges {
		err := l.file.Load().readList(ctx, r.list, r.from, r.to, func(record counter.Record) error {
			if _, isOutdated := unfolded[record.ID]; isOutdated {
				return nil
			}
			return each(record)
		})
		if err != nil {
			return err
		}
	}
	for _, record := range unfolded {
		if isRemoved(&record) {
			continue
		}
		if err := each(record); err != nil {
			return err
		}
	}
	return nil
}

// between returns the items whose IDs are within first and last.
func (l *ledger) between(first, last counter.RecordID) (map[counter.RecordID]counter.Record, error) {
	items := l.unfoldedItems(func(record *counter.Record) bool {
		return bytes.Compare(first[:], record.ID[:]) <= 0 && bytes.Compare(record.ID[:], last[:]) <= 0
	})
	const query = "SELECT * FROM counters WHERE id BETWEEN ? AND ? AND data NOT NULL"
	folded, err := l.file.Load().queryCounters(query, first[:], last[:])
	if err != nil {
		return nil, cannotRead(err)
	}
	for _, record := range folded {
		if _, isOutdated := items[record.ID]; !isOutdated {
			items[record.ID] = record
		}
	}
	return items, nil
}

// idOf returns the ID of an item of the store's own.
func (l *ledger) idOf(kind, name string) counter.RecordID {
	sum := sha256.Sum256(slices.Concat(l.Salt(), []byte("\x00"+kind+"\x00"+name)))
	return counter.RecordID(sum[:16])
}

// removal returns the record that removes an item from a list.
func removal(id counter.RecordID, list string) counter.Record {
	return counter.Record{ID: id, Item: counter.Item{List: list, Data: "removed"}}
}

func isRemoved(record *counter.Record) bool { return record.Expires == 0 }

// expirySecond rounds up.
func expirySecond(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
