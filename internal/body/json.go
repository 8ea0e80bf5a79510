package body

import (
	"bytes"
	"strconv"

	"github.com/noren/noren/internal/jsonscan"
)

// A jsonReader finds fields in JSON.
type jsonReader struct {
	document   []byte
	fields     Fields
	isDeclared bool // the Content-Type says that it is JSON

	documents int
}

func (r *jsonReader) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	if len(path) == 0 {
		r.endDocument()
		return
	}
	for i := range r.fields {
		field := &r.fields[i]
		if leads, isExact := leadsTo(field.names, path); leads {
			r.take(field, value, isExact && r.isDeclared)
		}
	}
}

// endDocument takes documents that follow one another for a batch.
func (r *jsonReader) endDocument() {
	r.documents++
	if r.documents == 2 {
		for i := range r.fields {
			r.fields[i].irregular = true
		}
	}
}

func (r *jsonReader) take(field *Field, value *jsonscan.Value, isRegular bool) {
	spelling := r.document[value.Start:value.End]
	switch {
	case value.Kind == jsonscan.Object:
		field.doubt = "is an object, not a plain value"
	case value.Kind == jsonscan.Array || value.IsNull():
		field.irregular = true // an array's elements have been visited
	case value.Kind == jsonscan.String:
		field.addBytes(spelling[1:len(spelling)-1], unescapeString, isRegular)
	default:
		field.addBytes(spelling, canonicalLiteral, isRegular)
	}
}

func unescapeString(spelling []byte) string { return string(jsonscan.Unescape(spelling)) }

// canonicalLiteral spells 42.0 and 4.2e1 as 42. Whole numbers stay as they are, since
// a float cannot hold a long one.
func canonicalLiteral(spelling []byte) string {
	text := string(spelling)
	if !bytes.ContainsAny(spelling, ".eE") {
		return text
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// leadsTo reports whether path leads to the field with these names. It may pass through
// arrays, as in a batch, and differ in letter case; if it does neither, it is exact.
func leadsTo(names []string, path []jsonscan.Step) (leads, isExact bool) {
	isExact = true
	for i := range path {
		step := &path[i]
		switch {
		case step.InArray && len(names) > 0 && isIndex(names[0]):
			if names[0] != strconv.Itoa(step.Index) {
				return false, false
			}
			names = names[1:]
		case step.InArray:
			isExact = false
		case len(names) > 0 && bytes.EqualFold(step.Name, []byte(names[0])):
			isExact = isExact && string(step.Name) == names[0]
			names = names[1:]
		default:
			return false, false
		}
	}
	return len(names) == 0, isExact
}

func isIndex(name string) bool {
	for i := range len(name) {
		if name[i] < '0' || name[i] > '9' {
			return false
		}
	}
	return true
}
