package importer

import (
	"maps"
	"slices"
	"strings"
)

// HeaderField and a header's name make the field of a [Condition] that tests that header.
const HeaderField = "header:"

// A Condition holds if each of its fields, such as path, has one of the listed values.
// So an empty one always holds.
type Condition map[string][]string

// And returns the condition that holds where both do. A config cannot say that if they
// test the same field.
func (c Condition) And(other Condition) (both Condition, ok bool) {
	both = Condition{}
	maps.Copy(both, c)
	maps.Copy(both, other)
	return both, len(both) == len(c)+len(other)
}

// String returns the condition as a YAML map, or "" if it always holds.
func (c Condition) String() string {
	var fields, headers []string
	for _, field := range slices.Sorted(maps.Keys(c)) {
		if name, isHeader := strings.CutPrefix(field, HeaderField); isHeader {
			headers = append(headers, Quote(name)+": "+QuoteList(c[field]))
		} else {
			fields = append(fields, field+": "+QuoteList(c[field]))
		}
	}
	if headers != nil {
		fields = append(fields, "header: "+Mapping(headers...))
	}
	return Mapping(fields...)
}

// A Selection is the requests that a limit applies to. The zero value is all of them.
type Selection struct {
	Match  []Condition // one of them must hold, if there are any
	Except []Condition // none of them may hold
}

// IsAll reports whether the selection is every request.
func (s Selection) IsAll() bool { return len(s.Match)+len(s.Except) == 0 }

// maxConditions bounds a selection, which each And can multiply.
const maxConditions = 2000

// And returns the requests that are in both selections, if a config can say that.
func (s Selection) And(other Selection) (both Selection, ok bool) {
	both.Except = slices.Concat(s.Except, other.Except)
	if len(both.Except) > maxConditions || len(s.Match)*len(other.Match) > maxConditions {
		return Selection{}, false
	}
	if len(s.Match) == 0 || len(other.Match) == 0 {
		both.Match = slices.Concat(s.Match, other.Match)
		return both, true
	}
	for _, a := range s.Match {
		for _, b := range other.Match {
			condition, ok := a.And(b)
			if !ok {
				return Selection{}, false
			}
			both.Match = append(both.Match, condition)
		}
	}
	return both, true
}

// Not returns the other requests, if there are any and a config can say that.
func (s Selection) Not() (others Selection, ok bool) {
	onlyMatches := len(s.Except) == 0
	onlyExcepts := len(s.Match) == 0
	return Selection{Match: s.Except, Except: s.Match}, onlyMatches != onlyExcepts
}

// Select writes a limit's match and except.
func (w *Writer) Select(s Selection) {
	w.setConditions("match", s.Match)
	w.setConditions("except", s.Except)
}

func (w *Writer) setConditions(name string, conditions []Condition) {
	switch len(conditions) {
	case 0:
	case 1:
		w.Set(Indent+name, conditions[0].String())
	default:
		w.WriteString(Indent + name + ":\n")
		for _, c := range conditions {
			w.WriteString(Indent + "  - " + c.String() + "\n")
		}
	}
}
