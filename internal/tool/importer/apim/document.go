package apim

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

// An element is an XML element. Its text content is not kept.
type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
}

type attribute struct{ name, value string }

func (e *element) attribute(name string) (attribute, bool) {
	for _, a := range e.attributes {
		if a.name == name {
			return a, true
		}
	}
	return attribute{}, false
}

// value returns the value of an attribute, or "" if it is missing.
func (e *element) value(name string) string {
	a, _ := e.attribute(name)
	return a.value
}

// holds reports whether there is an element of this name at any depth inside e.
func (e *element) holds(name string) bool {
	return slices.ContainsFunc(e.children, func(child *element) bool { return child.name == name || child.holds(name) })
}

// parseDocument returns a nameless element whose children are the document's. After a
// problem, it has those that could be read.
func parseDocument(text string) (document *element, problem *xml.SyntaxError) {
	document = &element{}
	text, problem = toXML(text)
	problem = cmp.Or(problem, readElements(text, document))
	if problem == nil && len(document.children) == 0 {
		problem = &xml.SyntaxError{Line: 1, Msg: "there is no policy in this file; give the XML of a policy document"}
	}
	return document, problem
}

var (
	// foreignStart matches the start of an expression, or of text that holds no policy and
	// may be in any markup.
	foreignStart = regexp.MustCompile(`@[({]|<!--|<!\[CDATA\[|<\?|<set-body(?:[^<>]*[^<>/])?>`)
	foreignEnds  = map[string]string{"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>"}

	// An ampersand is left alone, since an expression may have been escaped already.
	expressionEscaper = strings.NewReplacer(`"`, "&quot;", "'", "&apos;", "<", "&lt;", ">", "&gt;")
)

// toXML escapes the bare quotes and angle brackets of expressions, and drops comments and
// templates. Every line keeps its number. After a problem, it returns what came before.
func toXML(text string) (string, *xml.SyntaxError) {
	var result strings.Builder
	for {
		found := foreignStart.FindStringIndex(text)
		if found == nil {
			return result.String() + text, nil
		}
		start := text[found[0]:found[1]]
		result.WriteString(text[:found[0]])
		text = text[found[0]:]

		var closed bool
		if isExpression(start) {
			var length int
			length, closed = expressionLength(text)
			result.WriteString(expressionEscaper.Replace(text[:length]))
			text = text[length:]
		} else {
			var dropped string
			dropped, text, closed = strings.Cut(text, cmp.Or(foreignEnds[start], "</set-body>"))
			if foreignEnds[start] == "" {
				result.WriteString("<set-body/>")
			}
			if closed {
				result.WriteString(strings.Repeat("\n", strings.Count(dropped, "\n")))
			}
		}
		if !closed {
			return result.String(), unreadFrom(1+strings.Count(result.String(), "\n"), start+" is never closed")
		}
	}
}

func readElements(text string, document *element) *xml.SyntaxError {
	const maxDepth = 100
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Strict = false // for the && of expressions
	open := []*element{document}
	for {
		parent := open[len(open)-1]
		line, _ := decoder.InputPos()
		token, err := decoder.RawToken() // Token would close elements by itself
		if errors.Is(err, io.EOF) && parent != document {
			return &xml.SyntaxError{Line: parent.line, Msg: "<" + parent.name + "> is never closed"}
		}
		if invalid, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return unreadFrom(invalid.Line, invalid.Msg)
		}
		if err != nil {
			return nil // the text has ended
		}

		switch tag := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return unreadFrom(line, fmt.Sprintf("elements are nested more than %d deep", maxDepth))
			}
			e := &element{name: tag.Name.Local, line: line}
			for _, a := range tag.Attr {
				e.attributes = append(e.attributes, attribute{name: a.Name.Local, value: strings.TrimSpace(a.Value)})
			}
			parent.children = append(parent.children, e)
			open = append(open, e)
		case xml.EndElement:
			if tag.Name.Local != parent.name {
				return unreadFrom(line, "</"+tag.Name.Local+"> does not close the element that is open here")
			}
			open = open[:len(open)-1]
		}
	}
}

func unreadFrom(line int, cause string) *xml.SyntaxError {
	return &xml.SyntaxError{Line: line, Msg: importer.Excerpt(cause) + "; the rest of the file is not read"}
}
