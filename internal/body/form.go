package body

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

const (
	// maxNameBytes is more than the name of any field that a config can give, all in escapes.
	maxNameBytes = 8 << 10

	// maxSurePairs is how many of a form's pairs PHP and Express read.
	maxSurePairs = 1000
)

// A formReader finds fields in URL-encoded text.
type formReader struct {
	fields Fields

	name, text []byte // of the pair being read, decoded
}

// readForm finds fields in URL-encoded text. isDeclared says whether the API is sure to read it so.
func (fs Fields) readForm(form []byte, isDeclared bool) {
	r := formReader{fields: fs}
	hasSemicolon := bytes.IndexByte(form, ';') >= 0
	pairs := 0
	for pair := range bytes.SplitSeq(form, []byte{'&'}) {
		pairs++
		r.readPair(pair, isDeclared && pairs <= maxSurePairs)
		if !hasSemicolon || bytes.IndexByte(pair, ';') < 0 {
			continue
		}
		for part := range bytes.SplitSeq(pair, []byte{';'}) { // older servers split there too
			r.readPair(part, false)
		}
	}
}

func (r *formReader) readPair(pair []byte, isDeclared bool) {
	if len(pair) == 0 {
		return
	}
	name, text, hasValue := bytes.Cut(pair, []byte{'='})
	if len(name) > maxNameBytes {
		name = withoutLeadingSpaces(name)
		name = name[:min(len(name), maxNameBytes)]
		isDeclared = false
	}
	r.name = appendUnescaped(r.name[:0], name)
	for i := range r.fields {
		field := &r.fields[i]
		switch relation := field.relationTo(r.name); {
		case relation == unrelated:
		case relation == parentName || !hasValue: // either may replace the value
			field.irregular = true
		case field.accepts(text):
			r.text = appendUnescaped(r.text[:0], text)
			field.add(r.text, Fold, relation == exactName && isDeclared)
		}
	}
}

func withoutLeadingSpaces(spelling []byte) []byte {
	for {
		rest, found := bytes.CutPrefix(bytes.TrimLeft(spelling, " +"), []byte("%20"))
		if !found {
			return rest
		}
		spelling = rest
	}
}

// appendUnescaped leaves a stray '%' as it is and decodes the rest, as most servers do.
// It also reads %u0041, as ASP.NET does.
func appendUnescaped(dst, spelling []byte) []byte {
	var number [2]byte
	for i := 0; i < len(spelling); i++ {
		switch c, rest := spelling[i], spelling[i+1:]; {
		case c == '+':
			dst = append(dst, ' ')
		case c != '%':
			dst = append(dst, c)
		case decodeHex(number[:1], rest):
			dst = append(dst, number[0])
			i += len("00")
		case len(rest) > 0 && rest[0] == 'u' && decodeHex(number[:], rest[1:]):
			dst = utf8.AppendRune(dst, rune(number[0])<<8|rune(number[1]))
			i += len("u0000")
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// decodeHex fills dst from the beginning of digits, and reports whether it could.
func decodeHex(dst, digits []byte) bool {
	if len(digits) < 2*len(dst) {
		return false
	}
	_, err := hex.Decode(dst, digits[:2*len(dst)])
	return err == nil
}

// A relation is what a name in a form has to do with a field.
type relation uint8

const (
	unrelated  relation = iota
	parentName          // user, to user.email
	looseName           // some servers take it for the field
	exactName
)

// relationTo allows for user.email and user[email], in any letter case, and for a list of it.
func (f *Field) relationTo(given []byte) relation {
	if string(given) == string(f.path) || string(given) == f.bracketed {
		return exactName
	}
	name := untilNUL(bytes.TrimLeft(given, " "))
	if len(f.names) == 1 && isSameNameInPHP(name, f.names[0]) {
		return looseName
	}

	wanted := f.names
	for len(name) > 0 {
		var part []byte
		part, name = cutNamePart(name)
		if !isIndex(part) {
			wanted = withoutIndexes(wanted) // items[][id] may be items.0.id
		}
		switch {
		case len(part) == 0:
		case len(wanted) > 0 && isSameName(part, wanted[0]):
			wanted = wanted[1:]
		case !isIndex(part), len(wanted) > 0 && isIndex(wanted[0]):
			return unrelated
		}
	}
	switch {
	case len(wanted) == len(f.names):
		return unrelated
	case len(withoutIndexes(wanted)) > 0:
		return parentName
	default:
		return looseName
	}
}

func cutNamePart(name []byte) (part, rest []byte) {
	for i, c := range name {
		if c == '.' || c == '[' || c == ']' {
			return name[:i], name[i+1:]
		}
	}
	return name, nil
}

// withoutIndexes drops the array indexes that names begin with.
func withoutIndexes(names []string) []string {
	for len(names) > 0 && isIndex(names[0]) {
		names = names[1:]
	}
	return names
}

// isSameNameInPHP allows for PHP, which reads a dot, a space or a bracket as an underscore.
func isSameNameInPHP(given []byte, name string) bool {
	if len(given) != len(name) || !strings.Contains(name, "_") {
		return false
	}
	respelt := append(make([]byte, 0, maxPathBytes), given...)
	for i, c := range respelt {
		if c == '.' || c == ' ' || c == '[' {
			respelt[i] = '_'
		}
	}
	return isSameName(respelt, name)
}
