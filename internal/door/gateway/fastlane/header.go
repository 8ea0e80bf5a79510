package fastlane

import (
	"iter"
	"strings"
)

// A Header is a message's fields in order. It finds names in any letter case.
type Header struct {
	names, values []string
	lengths       uint64 // a bit for each name's length, which ends most searches early

	// Lines are further fields, ready to be written. No search finds them.
	Lines []byte
}

func lengthBit(name string) uint64 { return 1 << (uint(len(name)) % 64) }

// Add adds a field, which the caller vouches for: it is written as it is.
func (h *Header) Add(name, value string) {
	h.names, h.values = append(h.names, name), append(h.values, value)
	h.lengths |= lengthBit(name)
}

// Values returns the values of the fields of one name.
func (h *Header) Values(name string) (values []string) {
	if h.lengths&lengthBit(name) == 0 {
		return nil
	}
	for i, other := range h.names {
		if !sameName(other, name) {
			continue
		}
		if values == nil {
			values = h.values[i : i+1 : i+1]
		} else {
			values = append(values, h.values[i])
		}
	}
	return values
}

// Del removes the fields of one name.
func (h *Header) Del(name string) {
	if h.lengths&lengthBit(name) == 0 {
		return
	}
	kept := 0
	for i, other := range h.names {
		if sameName(other, name) {
			continue
		}
		if kept < i {
			h.names[kept], h.values[kept] = other, h.values[i]
		}
		kept++
	}
	h.names, h.values = h.names[:kept], h.values[:kept]
}

// EndToEnd yields the fields that a proxy passes on.
func (h *Header) EndToEnd() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i, name := range h.names {
			if !EndsHere(name) && !yield(name, h.values[i]) {
				return
			}
		}
	}
}

func (h *Header) reset() { h.names, h.values, h.lengths, h.Lines = h.names[:0], h.values[:0], 0, nil }

func (h *Header) appendTo(dst []byte) []byte {
	for i, name := range h.names {
		dst = appendField(dst, name, h.values[i])
	}
	return append(dst, h.Lines...)
}

func sameName(a, b string) bool { return len(a) == len(b) && (a == b || strings.EqualFold(a, b)) }
