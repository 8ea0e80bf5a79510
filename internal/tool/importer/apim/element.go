package apim

import "slices"

// An element is an XML element. Its text content is not kept.
type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
}

type attribute struct {
	name  string
	value string
	line  int
}

func (e *element) attribute(name string) (attribute, bool) {
	for _, a := range e.attributes {
		if a.name == name {
			return a, true
		}
	}
	return attribute{}, false
}

// holds reports whether there is an element of this name at any depth inside e.
func (e *element) holds(name string) bool {
	return slices.ContainsFunc(e.children, func(child *element) bool { return child.name == name || child.holds(name) })
}

// value returns the value of an attribute, or "" if it is missing.
func (e *element) value(name string) string {
	a, _ := e.attribute(name)
	return a.value
}
