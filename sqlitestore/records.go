package sqlitestore

import (
	"context"
	"strconv"
	"time"

	"github.com/noren/noren/internal/counter"
	"github.com/noren/noren/internal/records"
	"github.com/noren/noren/internal/usage"
)

const blockList = "blocks"

// Records is for noren's gateway, which keeps usage, events and blocks beside the counters.
func (s *Store) Records() records.Store { return s.records }

// fileRecords are the [records.Store] of a file.
type fileRecords struct {
	store  *Store
	ledger *ledger
	outbox outbox
}

// whileOpen keeps the store from closing while work runs.
func (r *fileRecords) whileOpen(work func() error) error {
	r.store.mu.RLock()
	defer r.store.mu.RUnlock()
	if r.store.closed {
		return ErrClosed
	}
	return work()
}

// commit returns once the items are in the file.
func (r *fileRecords) commit(now time.Time, items ...counter.Record) error {
	return r.whileOpen(func() error {
		waitForCommit := r.ledger.Append(now, items)
		return waitForCommit()
	})
}

func (r *fileRecords) list(ctx context.Context, ranges []listRange, each func(counter.Record) error) error {
	return r.whileOpen(func() error { return r.ledger.list(ctx, ranges, each) })
}

func (r *fileRecords) Rows(ctx context.Context, limit string, from, to time.Time, each func(usage.Row)) error {
	var ranges []listRange
	for sizeBits := range counter.MaxSizeBits + 1 {
		latest := to.UnixMicro() + 1<<sizeBits
		ranges = append(ranges, listRange{list: counter.RowList(limit, sizeBits), from: from.UnixMicro() + 1, to: latest})
	}
	return r.list(ctx, ranges, func(record counter.Record) error {
		row, err := usage.ParseRow(record.Item.Data)
		if err == nil {
			each(row)
		}
		return err
	})
}

func (r *fileRecords) History(_ context.Context, limit, key string) (rows []usage.Row, err error) {
	var items map[counter.RecordID]counter.Record
	err = r.whileOpen(func() error {
		items, err = r.ledger.between((*counter.Table)(r.store.memory).RowIDs(limit, key))
		return err
	})
	for _, item := range items {
		row, err := usage.ParseRow(item.Item.Data)
		if err != nil {
			return nil, err
		}
		if row.IsReported() {
			rows = append(rows, row)
		}
	}
	return rows, err
}

func (r *fileRecords) BlocksVersion(context.Context) (string, error) {
	return strconv.FormatInt(r.ledger.blockWrites.Load(), 10), nil
}

func (r *fileRecords) Blocks(ctx context.Context) (map[string]time.Time, error) {
	blocks := map[string]time.Time{}
	err := r.list(ctx, []listRange{wholeList(blockList)}, func(record counter.Record) error {
		blocks[record.Item.Data] = time.Unix(record.Expires, 0)
		return nil
	})
	return blocks, err
}

func (r *fileRecords) SetBlock(_ context.Context, now time.Time, name string, until time.Time) error {
	id := r.ledger.idOf("block", name)
	if !until.After(now) {
		return r.commit(now, removal(id, blockList))
	}
	return r.commit(now, counter.Record{ID: id, Expires: expirySecond(until), Item: counter.Item{List: blockList, Data: name}})
}

func (r *fileRecords) Note(_ context.Context, now time.Time, name string) (text string, err error) {
	err = r.whileOpen(func() error {
		record, err := r.ledger.Load(r.ledger.idOf("note", name))
		if record.Expires > now.Unix() {
			text = record.Item.Data
		}
		return err
	})
	return text, err
}

func (r *fileRecords) SetNotes(_ context.Context, now time.Time, texts map[string]string, lifetime time.Duration) error {
	var items []counter.Record
	for name, text := range texts {
		id := r.ledger.idOf("note", name)
		items = append(items, counter.Record{ID: id, Expires: expirySecond(now.Add(lifetime)), Item: counter.Item{Data: text}})
	}
	return r.commit(now, items...)
}
