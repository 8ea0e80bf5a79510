package usage

import (
	"encoding/binary"
	"errors"
)

// In the state file, a row is its numbers as varints, then the three texts of its label,
// each after its length, and then two numbers for each notice. An event is its threshold
// and its time, and then its row. A grant is its three numbers and its length codes.

var errMalformed = errors.New("a row of usage is malformed")

// Append adds the row to dst.
func (r *Row) Append(dst []byte) []byte {
	for _, n := range r.Numbers() {
		dst = binary.AppendVarint(dst, *n)
	}
	for _, text := range [...]string{r.Rule, r.Key, r.Plan} {
		dst = appendText(dst, text)
	}
	for _, notice := range r.Notices {
		dst = binary.AppendVarint(dst, notice.Threshold)
		dst = binary.AppendVarint(dst, notice.Allowance)
	}
	return dst
}

// Append adds the event to dst.
func (e *Event) Append(dst []byte) []byte {
	dst = binary.AppendVarint(dst, e.Threshold)
	dst = binary.AppendVarint(dst, e.At)
	return e.Row.Append(dst)
}

// Append adds the grants to dst.
func (gs Grants) Append(dst []byte) []byte {
	for _, g := range gs {
		dst = binary.AppendVarint(dst, g.End)
		dst = binary.AppendVarint(dst, g.Above)
		dst = binary.AppendVarint(dst, g.Amount)
		dst = appendText(dst, g.LengthCodes)
	}
	return dst
}

func appendText(dst []byte, text string) []byte {
	dst = binary.AppendVarint(dst, int64(len(text)))
	return append(dst, text...)
}

// ParseGrants reads what [Grants.Append] has written.
func ParseGrants(data string) (grants Grants, err error) {
	d := decoder{rest: []byte(data)}
	for len(d.rest) > 0 && d.err == nil {
		var g Grant
		g.End = d.number()
		g.Above = d.number()
		g.Amount = d.number()
		g.LengthCodes = d.text()
		if g.LengthCodes == "" {
			return nil, errMalformed
		}
		grants = append(grants, g)
	}
	return grants, d.err
}

// ParseRow reads what [Row.Append] has written.
func ParseRow(data string) (Row, error) {
	d := decoder{rest: []byte(data)}
	row := d.row()
	return row, d.err
}

// ParseEvent reads what [Event.Append] has written.
func ParseEvent(data string) (event Event, err error) {
	d := decoder{rest: []byte(data)}
	event.Threshold = d.number()
	event.At = d.number()
	event.Row = d.row()
	return event, d.err
}

type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) row() (r Row) {
	for _, n := range r.Numbers() {
		*n = d.number()
	}
	r.Rule = d.text()
	r.Key = d.text()
	r.Plan = d.text()
	for len(d.rest) > 0 && d.err == nil {
		var notice Notice
		notice.Threshold = d.number()
		notice.Allowance = d.number()
		r.Notices = append(r.Notices, notice)
	}
	return r
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.err = errMalformed
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) text() string {
	length := d.number()
	if length < 0 || length > int64(len(d.rest)) {
		d.err = errMalformed
		return ""
	}
	text := string(d.rest[:length])
	d.rest = d.rest[length:]
	return text
}
