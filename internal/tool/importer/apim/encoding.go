package apim

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns the same text however an editor has saved it.
func decode(content []byte) string {
	unmarked := unicode.UTF8
	// A document starts with ASCII, which in UTF-16 has a zero byte.
	if len(content) >= 2 && content[0] == 0 {
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	} else if len(content) >= 2 && content[1] == 0 {
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	// These decoders replace what is invalid, and never fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), content)
	return lineEnds.Replace(string(text))
}
