package sqlitestore

import (
	"encoding/binary"
	"fmt"

	"github.com/noren/noren/internal/counter"
)

// An entry of the journal is a byte for its kind, and a body that the kind defines.
//
// A counter's body is its ID, then as varints its state, expiry and length code,
// and the number of its other periods, each as four more.
//
// An item's body is its ID, its expiry and its position, and then its list and its data,
// each after its length.
const (
	counterEntry = 1
	itemEntry    = 2
)

var errCutShort = fmt.Errorf("%w (an entry is cut short)", ErrCorrupt)

func appendEntries(dst []byte, records ...counter.Record) []byte {
	for _, r := range records {
		if r.Item.Data != "" {
			dst = appendItem(dst, &r)
			continue
		}
		dst = append(dst, counterEntry)
		dst = append(dst, r.ID[:]...)
		dst = appendNumbers(dst, r.State[:]...)
		dst = appendNumbers(dst, r.Expires, int64(r.LengthCode))
		dst = appendPeriods(dst, r.OtherPeriods)
	}
	return dst
}

func appendItem(dst []byte, r *counter.Record) []byte {
	dst = append(dst, itemEntry)
	dst = append(dst, r.ID[:]...)
	dst = appendNumbers(dst, r.Expires, r.Item.Position, int64(len(r.Item.List)))
	dst = append(dst, r.Item.List...)
	dst = appendNumbers(dst, int64(len(r.Item.Data)))
	return append(dst, r.Item.Data...)
}

func appendPeriods(dst []byte, periods []counter.PeriodCount) []byte {
	dst = appendNumbers(dst, int64(len(periods)))
	for _, p := range periods {
		dst = appendNumbers(dst, p.ChargedAt, p.End, p.Used, int64(p.LengthCode))
	}
	return dst
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// parseEntries decodes what appendEntries has written.
func parseEntries(entries []byte) ([]counter.Record, error) {
	var records []counter.Record
	d := decoder{rest: entries}
	for len(d.rest) > 0 && d.err == nil {
		var r counter.Record
		if len(d.rest) <= len(r.ID) {
			return nil, errCutShort
		}
		kind := d.rest[0]
		r.ID = counter.RecordID(d.rest[1:])
		d.rest = d.rest[1+len(r.ID):]
		switch kind {
		case counterEntry:
			d.counter(&r)
		case itemEntry:
			d.item(&r)
		default:
			return nil, ErrNewer
		}
		records = append(records, r)
	}
	return records, d.err
}

type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) counter(r *counter.Record) {
	for i := range r.State {
		r.State[i] = d.number()
	}
	r.Expires = d.number()
	r.LengthCode = uint8(d.number())
	r.OtherPeriods = d.periods()
}

func (d *decoder) item(r *counter.Record) {
	r.Expires = d.number()
	r.Item.Position = d.number()
	r.Item.List = d.text()
	r.Item.Data = d.text()
}

func (d *decoder) text() string {
	length := d.number()
	if length < 0 || length > int64(len(d.rest)) {
		d.err = errCutShort
		return ""
	}
	text := string(d.rest[:length])
	d.rest = d.rest[length:]
	return text
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.err = errCutShort
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) periods() (periods []counter.PeriodCount) {
	for count := d.number(); count > 0 && d.err == nil; count-- {
		var p counter.PeriodCount
		p.ChargedAt = d.number()
		p.End = d.number()
		p.Used = d.number()
		p.LengthCode = uint8(d.number())
		periods = append(periods, p)
	}
	return periods
}
