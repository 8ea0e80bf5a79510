package counter

import (
	"time"

	"github.com/noren/noren/internal/usage"
)

// rowBytes is a [storedRow] with its share of the map that holds it, but without its texts.
const rowBytes = 320

// A storedRow is a row of usage, as the ledger has it. A shard keeps the one that each
// of its counters has last used.
type storedRow struct {
	id     counterID
	exists bool
	list   string
	usage.Row
}

func (r *storedRow) size() int64 {
	if r == nil {
		return 0
	}
	return rowBytes + int64(len(r.list)+len(r.Rule)+len(r.Key)+len(r.Plan))
}

// keepRow replaces a counter's row with a copy of row.
func (s *shard) keepRow(id counterID, row *storedRow) {
	kept := s.rows[id]
	s.bytes += row.size() - kept.size()
	if kept == nil {
		if s.rows == nil {
			s.rows = map[counterID]*storedRow{}
		}
		kept = new(storedRow)
		s.rows[id] = kept
	}
	*kept = *row
}

// read fills the row from its record, which is the zero Record if there is none.
func (r *storedRow) read(id counterID, record Record) (err error) {
	*r = storedRow{id: id}
	if record.Item.Data == "" {
		return nil
	}
	r.exists = true
	r.list = record.Item.List
	r.Row, err = usage.ParseRow(record.Item.Data)
	return err
}

// relabel takes the plan and the limit of a charge. The account's texts are its caller's.
func (r *storedRow) relabel(account *usage.Account) {
	r.Limit = account.Limit
	if r.Label == account.Label {
		return
	}
	r.Label = account.Label.Clone()
	r.list = ""
}

// record returns what the ledger is to save of a row of the named limit.
func (r *storedRow) record(limit string) Record {
	r.exists = true
	keptUntil := r.KeptUntil()
	switch {
	case !r.IsReported():
		r.list = GrantList
		keptUntil = r.End
	case r.list == "":
		r.list = RowList(limit, sizeBits(r.NextEnd()-r.Start))
	}
	var buffer [256]byte
	item := Item{List: r.list, Position: r.NextEnd(), Data: string(r.Append(buffer[:0]))}
	return Record{ID: r.id.recordID(), Expires: int64(expiry(keptUntil)), Item: item}
}

// UsagePeriod returns the period that a time lies in, as a row of usage describes it.
func (c *Calendar) UsagePeriod(at int64) usage.Period {
	p := c.periodAt(at)
	if c.IsLifetime() {
		return usage.Period{Start: p.start, End: p.end}
	}
	_, nextEnd := c.Bounds(time.UnixMicro(p.end))
	_, offset := time.UnixMicro(p.start).In(c.zone()).Zone()
	return usage.Period{Start: max(p.start, 0), End: p.end, NextLength: nextEnd.UnixMicro() - p.end, ZoneOffset: int64(offset)}
}
