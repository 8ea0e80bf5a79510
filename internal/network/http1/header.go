// Package http1 has the parts of HTTP/1.1 that both ends of the gateway read and write
// themselves, without allocating.
package http1

import (
	"iter"
	"strings"
)

// A Header is a message's fields, in order. Lookups ignore the letter case of names.
type Header struct {
	names  []string
	values []string // values[i] belongs to names[i]

	// nameLengths has a bit set for the length of each name. Most lookups are for a
	// field that is absent, and this ends them without a search.
	nameLengths uint64

	// Lines are further fields that are already formatted for the wire. They are
	// written after the others, and lookups do not see them.
	Lines []byte
}

func lengthBit(name string) uint64 { return 1 << (uint(len(name)) % 64) }

// mayHave reports false only if there is no field with this name.
func (h *Header) mayHave(name string) bool { return h.nameLengths&lengthBit(name) != 0 }

// Add adds a field. It is written without any check, so name and value must be valid.
func (h *Header) Add(name, value string) {
	h.names = append(h.names, name)
	h.values = append(h.values, value)
	h.nameLengths |= lengthBit(name)
}

// Values returns the values of the fields of one name.
func (h *Header) Values(name string) (values []string) {
	if !h.mayHave(name) {
		return nil
	}
	for i, other := range h.names {
		if !sameName(other, name) {
			continue
		}
		if values == nil {
			// One value needs no allocation. The capacity of 1 makes a later append copy it.
			values = h.values[i : i+1 : i+1]
		} else {
			values = append(values, h.values[i])
		}
	}
	return values
}

// Del removes the fields of one name.
func (h *Header) Del(name string) {
	if !h.mayHave(name) {
		return
	}
	kept := 0
	for i, other := range h.names {
		if sameName(other, name) {
			continue
		}
		if kept < i {
			h.names[kept] = other
			h.values[kept] = h.values[i]
		}
		kept++
	}
	h.names = h.names[:kept]
	h.values = h.values[:kept]
}

// EndToEnd yields the fields that a proxy passes on.
func (h *Header) EndToEnd() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i, name := range h.names {
			if IsHopByHop(name) {
				continue
			}
			if !yield(name, h.values[i]) {
				return
			}
		}
	}
}

// Len returns the number of fields.
func (h *Header) Len() int { return len(h.names) }

// Reset empties the header, and keeps its memory.
func (h *Header) Reset() {
	h.names = h.names[:0]
	h.values = h.values[:0]
	h.nameLengths = 0
	h.Lines = nil
}

// AppendTo adds every field's line.
func (h *Header) AppendTo(dst []byte) []byte {
	for i, name := range h.names {
		dst = AppendField(dst, name, h.values[i])
	}
	return append(dst, h.Lines...)
}

// sameName is strings.EqualFold with the cheap comparisons first.
func sameName(a, b string) bool {
	return len(a) == len(b) && (a == b || strings.EqualFold(a, b))
}
