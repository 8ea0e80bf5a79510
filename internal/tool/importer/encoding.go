package importer

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Decode returns the same text however an editor has saved it.
func Decode(content []byte) string {
	// Without a byte order mark, the encoding is guessed. A file starts with an
	// ASCII character, and in UTF-16 one of its two bytes is zero.
	guessed := unicode.UTF8
	if len(content) >= 2 && content[0] == 0 {
		guessed = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	} else if len(content) >= 2 && content[1] == 0 {
		guessed = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	// These decoders replace what is invalid, and never fail.
	decoder := unicode.BOMOverride(guessed.NewDecoder())
	text, _, _ := transform.Bytes(decoder, content)
	return lineEnds.Replace(string(text))
}
