// Package jsonscan follows JSON as it streams by, and tells where each value stands.
//
// Its memory does not grow with the text, and it skips strings at the speed of a
// search for their closing quote. encoding/json would hold and check each whole
// string, which may be an image or a long prompt.
package jsonscan

import "strconv"

// A Step leads from an object or an array to one of its values.
type Step struct {
	InArray bool
	Index   int    // of the element or the member
	Name    []byte // of the member, unescaped
}

// Is reports whether the step is the member of that name, or the element of that number.
func (s *Step) Is(name string) bool {
	if s.InArray {
		return strconv.Itoa(s.Index) == name
	}
	return string(s.Name) == name
}

// A Kind is a type of value.
type Kind uint8

// The kinds.
const (
	String  Kind = iota
	Literal      // a number, true, false or null
	Object
	Array
)

// A Value is one that has just ended.
type Value struct {
	Kind Kind

	// Start and End are its offsets in all that has been written, with its quotes or brackets.
	Start, End int64

	// Text is the beginning of a literal, or of a string as it is spelt between its quotes.
	Text []byte
}

// IsNull reports whether the value is null.
func (v *Value) IsNull() bool { return v.Kind == Literal && string(v.Text) == "null" }

// A Visitor is told of each value, the inner ones first. It must keep neither argument.
type Visitor interface {
	Visit(path []Step, value *Value)
}

// Visitors are several that share one scanner.
type Visitors []Visitor

// Visit tells each of them.
func (vs Visitors) Visit(path []Step, value *Value) {
	for _, v := range vs {
		v.Visit(path, value)
	}
}
