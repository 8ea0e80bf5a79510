package apim

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

const maxDepth = 100

// A syntaxProblem is why a document could not be read to its end.
type syntaxProblem struct {
	line    int
	message string
}

// A scanner reads policy documents. encoding/xml cannot, because their
// expressions hold bare quotes, ampersands and angle brackets.
type scanner struct {
	rest string // the text that has not been read yet
	line int
	open []*element // the document, then the elements not yet closed
}

var (
	startTag       = regexp.MustCompile(`^<([A-Za-z_][\w.:-]{0,99})`)
	endTag         = regexp.MustCompile(`^</([\w.:-]{1,100})\s*>`)
	attributeStart = regexp.MustCompile(`^([\w.:-]{1,100})\s*=\s*(["'])`)
	entity         = regexp.MustCompile(`&(?:quot|apos|amp|lt|gt|#\d{1,7}|#x[\da-fA-F]{1,6});`)
)

// parseDocument returns a nameless element whose children are the document's. After a
// problem, it has those that could be read.
func parseDocument(text string) (*element, *syntaxProblem) {
	document := &element{}
	s := &scanner{rest: text, line: 1, open: []*element{document}}
	s.skipSpace()
	for s.rest != "" {
		if err := s.readNext(); err != nil {
			return document, &syntaxProblem{line: s.line, message: err.Error() + "; the rest of the file is not read"}
		}
		s.skipSpace()
	}
	if last := s.innermost(); last != document {
		return document, &syntaxProblem{line: last.line, message: "<" + last.name + "> is never closed"}
	}
	if len(document.children) == 0 {
		return document, &syntaxProblem{line: 1, message: "there is no policy in this file; give the XML of a policy document"}
	}
	return document, nil
}

func (s *scanner) innermost() *element { return s.open[len(s.open)-1] }

// take consumes and returns the next length bytes.
func (s *scanner) take(length int) string {
	taken := s.rest[:length]
	s.rest = s.rest[length:]
	s.line += strings.Count(taken, "\n")
	return taken
}

func (s *scanner) startsWith(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

func (s *scanner) skipSpace() {
	trimmed := strings.TrimLeft(s.rest, " \t\n")
	s.take(len(s.rest) - len(trimmed))
}

func (s *scanner) skipPast(end string) error {
	at := strings.Index(s.rest, end)
	if at < 0 {
		return fmt.Errorf("%s is missing after this", end)
	}
	s.take(at + len(end))
	return nil
}

// readNext reads one tag, or skips one stretch of anything else.
func (s *scanner) readNext() error {
	switch {
	case s.startsWith("<!--"):
		return s.skipPast("-->")
	case s.startsWith("<![CDATA["):
		return s.skipPast("]]>")
	case s.startsWith("<?"):
		return s.skipPast("?>")
	case s.startsWith("</"):
		return s.readEndTag()
	case s.startsWith("<"):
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
	match := endTag.FindStringSubmatch(s.rest)
	if match == nil {
		return s.unexpected()
	}
	name := match[1]
	if len(s.open) == 1 {
		return fmt.Errorf("</%s> closes nothing", name)
	}
	if open := s.innermost(); name != open.name {
		return fmt.Errorf("</%s> comes before <%s> of line %d is closed", name, open.name, open.line)
	}
	s.take(len(match[0]))
	s.open = s.open[:len(s.open)-1]
	return nil
}

func (s *scanner) readStartTag() error {
	match := startTag.FindStringSubmatch(s.rest)
	if match == nil {
		return s.unexpected()
	}
	if len(s.open) > maxDepth {
		return fmt.Errorf("elements are nested more than %d deep", maxDepth)
	}
	e := &element{name: match[1], line: s.line}
	s.take(len(match[0]))
	if err := s.readAttributes(e); err != nil {
		return err
	}
	parent := s.innermost()
	parent.children = append(parent.children, e)

	if s.startsWith("/>") {
		s.take(len("/>"))
		return nil
	}
	s.take(len(">"))
	if e.name == "set-body" { // its content is a template in any markup, and holds no policy
		return s.skipPast("</set-body>")
	}
	s.open = append(s.open, e)
	return nil
}

// readAttributes reads up to the > or /> that ends a start tag.
func (s *scanner) readAttributes(e *element) error {
	for {
		s.skipSpace()
		if s.startsWith(">") || s.startsWith("/>") {
			return nil
		}
		a, err := s.readAttribute()
		if err != nil {
			return err
		}
		e.attributes = append(e.attributes, a)
	}
}

func (s *scanner) readAttribute() (attribute, error) {
	match := attributeStart.FindStringSubmatch(s.rest)
	if match == nil {
		return attribute{}, s.unexpected()
	}
	name := match[1]
	quoteMark := match[2]
	line := s.line
	s.take(len(match[0]))
	s.skipSpace()

	// An expression may hold bare quotes, so the closing one is sought after it.
	var value string
	if isExpression(s.rest) {
		code, err := s.takeExpression()
		if err != nil {
			return attribute{}, err
		}
		value = code
	}
	length := strings.Index(s.rest, quoteMark)
	if length < 0 {
		return attribute{}, fmt.Errorf("the value of %s has no closing quote", name)
	}
	value += s.take(length)
	s.take(len(quoteMark))

	value = entity.ReplaceAllStringFunc(value, html.UnescapeString)
	return attribute{name: name, value: strings.TrimSpace(value), line: line}, nil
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
	return fmt.Errorf("%q is not a tag or a quoted attribute", importer.Excerpt(line))
}
