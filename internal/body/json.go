package body

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/jsonscan"
)

// maxBatchDepth is how many arrays are followed on the way to a field. It bounds the
// work for each value.
const maxBatchDepth = 8

// A jsonReader finds fields in JSON.
type jsonReader struct {
	document   []byte
	fields     Fields
	isDeclared bool // the Content-Type says that it is JSON

	documents int
	text      []byte // of the last string, unescaped

	// seenParents has, for each field, a bit for each of its parents that has been visited.
	seenParents []uint32
}

func newJSONReader(document []byte, fields Fields, isDeclared bool) *jsonReader {
	return &jsonReader{document: document, fields: fields, isDeclared: isDeclared, seenParents: make([]uint32, len(fields))}
}

func (r *jsonReader) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	if len(path) == 0 {
		r.endDocument()
		return
	}
	for i := range r.fields {
		field := &r.fields[i]
		deepest := len(field.names) + maxBatchDepth
		if len(path) > deepest || field.doubt != "" {
			continue
		}
		remaining, isExact := follow(field.names, path)
		isContainer := value.Kind == jsonscan.Array || value.Kind == jsonscan.Object
		switch {
		case remaining == elsewhere:
		case len(path) == deepest && isContainer:
			field.doubt = "may be in arrays that are nested too deeply"
		case remaining == 0:
			r.take(field, value, isExact && r.isDeclared)
		default:
			r.visitParent(i, remaining)
		}
	}
}

// visitParent notes a parent that is given twice, since one may replace the other.
func (r *jsonReader) visitParent(field, remaining int) {
	bit := uint32(1) << remaining
	if r.seenParents[field]&bit != 0 {
		r.fields[field].irregular = true
	}
	r.seenParents[field] |= bit
}

// endDocument takes documents that follow one another for a batch.
func (r *jsonReader) endDocument() {
	r.documents++
	if r.documents == 2 {
		r.fields.markIrregular()
	}
}

func (r *jsonReader) take(field *Field, value *jsonscan.Value, isRegular bool) {
	spelling := r.document[value.Start:value.End]
	switch {
	case value.Kind == jsonscan.Object:
		field.doubt = "is an object, not a plain value"
	case value.Kind == jsonscan.Array || value.IsNull():
		field.irregular = true // an array's elements have been visited
	case !field.accepts(spelling):
	case value.Kind == jsonscan.String:
		r.text = jsonscan.AppendUnescaped(r.text[:0], spelling[1:len(spelling)-1])
		field.add(r.text, Fold, isRegular)
	default:
		field.add(spelling, FoldNumber, isRegular)
	}
}

// FoldNumber is [Fold] for a number in JSON: it spells 42.0 and 4.2e1 as 42. Whole
// numbers stay as they are, since a float cannot hold a long one.
func FoldNumber(text string) string {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		return Fold(text)
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// elsewhere stands for the remaining names of a path that does not lead to a field.
const elsewhere = -1

// follow returns how many of a field's names remain at the end of path. That may pass
// through arrays, as in a batch, and differ in letter case; if it does neither, it is exact.
func follow(names []string, path []jsonscan.Step) (remaining int, isExact bool) {
	isExact = true
	for i := range path {
		step := &path[i]
		switch {
		case step.InArray && len(names) > 0 && isIndex(names[0]):
			if index, _ := strconv.Atoi(names[0]); index != step.Index {
				return elsewhere, false
			}
			names = names[1:]
		case step.InArray:
			isExact = false
		case len(names) > 0 && isSameName(untilNUL(step.Name), names[0]):
			isExact = isExact && string(step.Name) == names[0]
			names = names[1:]
		default:
			return elsewhere, false
		}
	}
	return len(names), isExact
}

func isSameName(given []byte, name string) bool { return bytes.EqualFold(given, []byte(name)) }

// untilNUL ends a name where PHP and parsers in C do.
func untilNUL(name []byte) []byte {
	if end := bytes.IndexByte(name[:min(len(name), maxPathBytes+1)], 0); end >= 0 {
		return name[:end]
	}
	return name
}

func isIndex[Text string | []byte](name Text) bool {
	for i := range len(name) {
		if name[i] < '0' || name[i] > '9' {
			return false
		}
	}
	return true
}
