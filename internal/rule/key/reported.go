package key

import (
	"bytes"
	"strconv"
	"strings"
)

// A report names a key by its values, with spaces between them. Where there are several,
// a value with a space or a quotation mark is quoted, so that no two keys share a name.

// NoRoute stands for the one value that can be empty: the route of a request that has none.
const NoRoute = "(none)"

// AppendReported adds the key's name in a report to dst.
func (k Key) AppendReported(dst []byte, from Source) []byte {
	for i, part := range k {
		if i > 0 {
			dst = append(dst, ' ')
		}
		start := len(dst)
		dst, _ = part.AppendShown(dst, from)
		dst = k.respell(dst, start)
	}
	return dst
}

// respell rewrites the value at text[start:] as a report has it.
func (k Key) respell(text []byte, start int) []byte {
	switch value := text[start:]; {
	case len(value) == 0:
		return append(text, NoRoute...)
	case len(k) > 1 && bytes.ContainsAny(value, ` "`):
		return strconv.AppendQuote(text[:start], string(value))
	default:
		return text
	}
}

// SplitReported returns the values in a report's name for the key, or nil if it is none.
func (k Key) SplitReported(name string) (values []string) {
	if len(k) == 1 {
		return []string{name}
	}
	for name != "" {
		value, rest, _ := strings.Cut(name, " ")
		if quoted, err := strconv.QuotedPrefix(name); err == nil && name[0] == '"' {
			value, _ = strconv.Unquote(quoted)
			rest = strings.TrimPrefix(name[len(quoted):], " ")
		}
		values = append(values, value)
		name = rest
	}
	if len(values) != len(k) {
		return nil
	}
	return values
}
