package apim

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"strings"
)

const maxDepth = 100

type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
}

type attribute struct {
	name, value string
	line        int
}

func (e *element) attribute(name string) (attribute, bool) {
	for _, a := range e.attributes {
		if a.name == name {
			return a, true
		}
	}
	return attribute{}, false
}

func (e *element) value(name string) string {
	a, _ := e.attribute(name)
	return a.value
}

type syntaxFault struct {
	line int
	what string
}

// A scanner reads policy documents. encoding/xml cannot, because their
// expressions hold bare quotes, ampersands and angle brackets.
type scanner struct {
	rest string
	line int
	open []*element // the document, then the elements not yet closed
}

var (
	startTag       = regexp.MustCompile(`^<([A-Za-z_][\w.:-]{0,99})`)
	endTag         = regexp.MustCompile(`^</([\w.:-]{1,100})\s*>`)
	attributeStart = regexp.MustCompile(`^([\w.:-]{1,100})\s*=\s*(["'])`)
	entity         = regexp.MustCompile(`&(?:quot|apos|amp|lt|gt|#\d{1,7}|#x[\da-fA-F]{1,6});`)
)

// parseDocument returns a nameless element that holds all that could be read.
func parseDocument(text string) (*element, *syntaxFault) {
	document := &element{}
	s := &scanner{rest: text, line: 1, open: []*element{document}}
	for s.skipSpace(); s.rest != ""; s.skipSpace() {
		if err := s.readNext(); err != nil {
			return document, &syntaxFault{s.line, err.Error() + "; the rest of the file is not read"}
		}
	}
	if last := s.innermost(); last != document {
		return document, &syntaxFault{last.line, "<" + last.name + "> is never closed"}
	}
	if len(document.children) == 0 {
		return document, &syntaxFault{1, "there is no policy in this file; give the XML of a policy document"}
	}
	return document, nil
}

func (s *scanner) innermost() *element { return s.open[len(s.open)-1] }

func (s *scanner) take(length int) string {
	taken := s.rest[:length]
	s.rest, s.line = s.rest[length:], s.line+strings.Count(taken, "\n")
	return taken
}

func (s *scanner) skipSpace() { s.take(len(s.rest) - len(strings.TrimLeft(s.rest, " \t\n"))) }

func (s *scanner) skipPast(end string) error {
	at := strings.Index(s.rest, end)
	if at < 0 {
		return fmt.Errorf("%s is missing after this", end)
	}
	s.take(at + len(end))
	return nil
}

func (s *scanner) readNext() error {
	switch {
	case strings.HasPrefix(s.rest, "<!--"):
		return s.skipPast("-->")
	case strings.HasPrefix(s.rest, "<![CDATA["):
		return s.skipPast("]]>")
	case strings.HasPrefix(s.rest, "<?"):
		return s.skipPast("?>")
	case strings.HasPrefix(s.rest, "</"):
		return s.readEndTag()
	case s.rest[0] == '<':
		return s.readStartTag()
	case isExpression(s.rest):
		_, err := s.takeExpression()
		return err
	}
	text, _, _ := strings.Cut(s.rest, "<")
	s.take(len(text))
	return nil
}

func (s *scanner) readEndTag() error {
	tag := endTag.FindStringSubmatch(s.rest)
	switch {
	case tag == nil:
		return s.unexpected()
	case len(s.open) == 1:
		return fmt.Errorf("</%s> closes nothing", tag[1])
	case tag[1] != s.innermost().name:
		return fmt.Errorf("</%s> comes before <%s> of line %d is closed", tag[1], s.innermost().name, s.innermost().line)
	}
	s.take(len(tag[0]))
	s.open = s.open[:len(s.open)-1]
	return nil
}

func (s *scanner) readStartTag() error {
	tag := startTag.FindStringSubmatch(s.rest)
	if tag == nil {
		return s.unexpected()
	}
	if len(s.open) > maxDepth {
		return fmt.Errorf("elements are nested more than %d deep", maxDepth)
	}
	e := &element{name: tag[1], line: s.line}
	s.take(len(tag[0]))
	for s.skipSpace(); !strings.HasPrefix(s.rest, ">") && !strings.HasPrefix(s.rest, "/>"); s.skipSpace() {
		a, err := s.readAttribute()
		if err != nil {
			return err
		}
		e.attributes = append(e.attributes, a)
	}
	s.innermost().children = append(s.innermost().children, e)
	if s.take(strings.IndexByte(s.rest, '>')+1) == "/>" {
		return nil
	}
	if e.name == "set-body" { // a template of any markup, which holds no policy
		return s.skipPast("</set-body>")
	}
	s.open = append(s.open, e)
	return nil
}

func (s *scanner) readAttribute() (attribute, error) {
	start := attributeStart.FindStringSubmatch(s.rest)
	if start == nil {
		return attribute{}, s.unexpected()
	}
	a := attribute{name: start[1], line: s.line}
	s.take(len(start[0]))
	s.skipSpace()
	if isExpression(s.rest) {
		var err error
		if a.value, err = s.takeExpression(); err != nil {
			return a, err
		}
	}
	length := strings.Index(s.rest, start[2])
	if length < 0 {
		return a, fmt.Errorf("the value of %s has no closing quote", a.name)
	}
	a.value = strings.TrimSpace(entity.ReplaceAllStringFunc(a.value+s.take(length), html.UnescapeString))
	s.take(1)
	return a, nil
}

func (s *scanner) takeExpression() (string, error) {
	length, closed := expressionLength(s.rest)
	if !closed {
		return "", fmt.Errorf("the expression that starts with %s is never closed", s.rest[:2])
	}
	return s.take(length), nil
}

func (s *scanner) unexpected() error {
	if s.rest == "" {
		return errors.New("the file ends inside a tag")
	}
	line, _, _ := strings.Cut(s.rest, "\n")
	return fmt.Errorf("%q is not a tag or a quoted attribute", excerpt(line))
}
