package body

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/noren/noren/internal/jsonscan"
)

// A body is searched in windows. They overlap by the longest name, in escapes and UTF-32.
const (
	windowBytes  = 64 << 10
	overlapBytes = maxPathBytes * len(`\u0000`) * 4
)

// doubtIfMentioned is for text that is not JSON to us, but may be to another parser. That
// can find only a field whose name is in it, so other text and binary data are in no doubt.
func (fs Fields) doubtIfMentioned(text []byte, why string) {
	fs.markIrregular()
	names := make([][]byte, len(fs))
	for i := range fs {
		names[i] = fs[i].searchedName()
	}

	var narrow, plain []byte
	for start := 0; start < len(text); start += windowBytes {
		window := text[start:min(len(text), start+windowBytes+overlapBytes)]
		narrow = slices.DeleteFunc(append(narrow[:0], window...), func(c byte) bool { return c == 0 })
		plain = jsonscan.AppendUnescaped(plain[:0], narrow)
		lowerASCII(plain)
		for i, name := range names {
			if bytes.Contains(plain, name) {
				fs[i].doubt = why
			}
		}
	}
}

// searchedName returns the field's last name in lower case. It is empty, and so found
// in any text, if it cannot be searched for.
func (f *Field) searchedName() []byte {
	for _, name := range slices.Backward(f.names) {
		if utf8.RuneCountInString(name) != len(name) {
			return nil
		}
		if !isIndex(name) {
			return []byte(strings.ToLower(name))
		}
	}
	return nil
}

func lowerASCII(text []byte) {
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c + 'a' - 'A'
		}
	}
}
