package header

import (
	"iter"
	"net/netip"
	"slices"
	"strconv"
)

// Fields collects header fields in one buffer, spelt as HTTP/1.1 sends them. A
// reused value allocates nothing.
type Fields struct {
	fields []field
	text   []byte // each field with a line break before it
}

type field struct {
	name  string
	start int // the offset in the text of the field's line break
}

const (
	lineBreak = "\r\n"
	separator = ": "
)

// Reset empties f.
func (f *Fields) Reset() {
	f.fields = f.fields[:0]
	f.text = f.text[:0]
}

// Add adds a field.
func (f *Fields) Add(name, value string) {
	f.begin(name)
	f.appendText(value)
}

// AddBytes is Add for a value in a buffer.
func (f *Fields) AddBytes(name string, value []byte) {
	f.begin(name)
	f.text = append(f.text, value...)
}

// AddInt adds a field whose value is a number.
func (f *Fields) AddInt(name string, value int64) {
	f.begin(name)
	f.text = strconv.AppendInt(f.text, value, 10)
}

// SetInt is AddInt for a name that may have been added before.
func (f *Fields) SetInt(name string, value int64) {
	f.remove(name)
	f.AddInt(name, value)
}

// AddAddresses adds a field that lists addresses.
func (f *Fields) AddAddresses(name string, addresses ...netip.Addr) {
	f.begin(name)
	for i, addr := range addresses {
		if i > 0 {
			f.appendText(", ")
		}
		f.text = addr.AppendTo(f.text)
	}
}

// All yields the fields in order. A value is valid until f changes.
func (f *Fields) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for i := range f.fields {
			if !yield(f.fields[i].name, f.value(i)) {
				return
			}
		}
	}
}

// Lines returns the fields as lines of a message. They are valid until f changes.
func (f *Fields) Lines() []byte {
	f.text = slices.Grow(f.text, len(lineBreak))
	// The text has a line break before each field, and a message needs one after each.
	withFinalBreak := append(f.text, lineBreak...) //nolint:gocritic // f.text keeps its length, for further fields
	return withFinalBreak[len(lineBreak):]
}

// begin adds a field with an empty value.
func (f *Fields) begin(name string) {
	f.fields = append(f.fields, field{name: name, start: len(f.text)})
	f.text = append(f.text, lineBreak...)
	f.text = append(f.text, name...)
	f.text = append(f.text, separator...)
}

// appendText adds text to the last field's value.
func (f *Fields) appendText(text string) { f.text = append(f.text, text...) }

func (f *Fields) appendInt(prefix string, n int64) {
	f.text = append(f.text, prefix...)
	f.text = strconv.AppendInt(f.text, n, 10)
}

func (f *Fields) value(i int) []byte {
	start := f.fields[i].start + len(lineBreak) + len(f.fields[i].name) + len(separator)
	return f.text[start:f.end(i)]
}

func (f *Fields) end(i int) int {
	if i+1 < len(f.fields) {
		return f.fields[i+1].start
	}
	return len(f.text)
}

func (f *Fields) remove(names ...string) {
	for i := range slices.Backward(f.fields) {
		if !slices.Contains(names, f.fields[i].name) {
			continue
		}
		start := f.fields[i].start
		end := f.end(i)
		f.text = slices.Delete(f.text, start, end)
		f.fields = slices.Delete(f.fields, i, i+1)
		for later := i; later < len(f.fields); later++ {
			f.fields[later].start -= end - start
		}
	}
}
