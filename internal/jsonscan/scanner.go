package jsonscan

import (
	"bytes"
	"errors"
)

const (
	// maxDepth is how deep values may be nested. Deeper ones are not visited.
	maxDepth = 256

	// A name is kept up to maxNameBytes, which is enough for a long one spelt all in
	// escapes. A value's text is kept up to maxTextBytes.
	maxNameBytes = 1024
	maxTextBytes = 256
)

// The faults that a scanner notes.
var (
	ErrSyntax  = errors.New("the JSON is malformed or cut off")
	ErrTooDeep = errors.New("the JSON is nested too deeply")
)

// A Scanner is written objects and arrays, one after another, in pieces of any size.
// It notes the first fault in their structure, and then carries on as best it can.
type Scanner struct {
	visitor Visitor

	path   []Step
	starts []int64 // of the open objects and arrays
	beyond int     // how many more are open, deeper than maxDepth
	expect expectation

	token   token
	value   Value // the string or literal being read
	escaped bool  // the last byte was a backslash that begins an escape

	offset int64 // of the piece being scanned
	err    error
}

// An expectation is what may come next in an object or an array.
type expectation uint8

const (
	aDocument expectation = iota
	firstMember
	firstElement
	aName
	aColon
	aValue
	aComma
)

type token uint8

const (
	noToken token = iota
	inName
	inString
	inLiteral
)

// NewScanner returns a scanner that tells visitor of each value.
func NewScanner(visitor Visitor) *Scanner { return &Scanner{visitor: visitor} }

// Restart makes the next byte the first of a document.
func (s *Scanner) Restart() {
	s.path = s.path[:0]
	s.starts = s.starts[:0]
	s.beyond = 0
	s.expect = aDocument
	s.token = noToken
}

// Skip counts n bytes that are not written, so that offsets stay true.
func (s *Scanner) Skip(n int) { s.offset += int64(n) }

// Err returns the first fault so far. A document that has not ended is one.
func (s *Scanner) Err() error {
	if s.err == nil && len(s.path) > 0 {
		return ErrSyntax
	}
	return s.err
}

// HasFailed reports whether there is a fault that no further text can mend.
func (s *Scanner) HasFailed() bool { return s.err != nil }

// Write never fails.
func (s *Scanner) Write(p []byte) (int, error) {
	for i := 0; i < len(p); {
		if s.token == inName || s.token == inString {
			i = s.scanString(p, i)
		} else {
			s.scanByte(p[i], s.offset+int64(i))
			i++
		}
	}
	s.offset += int64(len(p))
	return len(p), nil
}

func (s *Scanner) scanByte(c byte, offset int64) {
	if s.token == inLiteral {
		if isLiteralByte(c) {
			s.keep([]byte{c})
			return
		}
		s.endScalar(offset)
	}
	switch c {
	case ' ', '\t', '\r', '\n':
	case '{', '[':
		s.open(c == '[', offset)
	case '}', ']':
		s.close(c == ']', offset+1)
	case ':':
		s.require(s.expect == aColon)
		s.expect = aValue
	case ',':
		s.nextItem()
	default:
		s.beginScalar(c, offset)
	}
}

// isLiteralByte allows more than JSON does, such as the NaN that Python writes.
func isLiteralByte(c byte) bool {
	isLetter := 'a' <= c|0x20 && c|0x20 <= 'z'
	isDigit := '0' <= c && c <= '9'
	return isLetter || isDigit || c == '-' || c == '+' || c == '.'
}

func (s *Scanner) require(wellFormed bool) {
	if !wellFormed {
		s.fail(ErrSyntax)
	}
}

func (s *Scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *Scanner) expectsValue() bool { return s.expect == aValue || s.expect == firstElement }

func (s *Scanner) open(isArray bool, offset int64) {
	if len(s.path) == maxDepth {
		s.beyond++
		s.fail(ErrTooDeep)
		return
	}
	s.require(s.expectsValue() || s.expect == aDocument)
	s.expect = firstMember
	if isArray {
		s.expect = firstElement
	}

	var nameBuffer []byte
	if len(s.path) < cap(s.path) {
		nameBuffer = s.path[:len(s.path)+1][len(s.path)].Name[:0] // of an earlier step at this depth
	}
	s.path = append(s.path, Step{InArray: isArray, Name: nameBuffer})
	s.starts = append(s.starts, offset)
}

func (s *Scanner) close(isArray bool, end int64) {
	if s.beyond > 0 {
		s.beyond--
		return
	}
	depth := len(s.path) - 1
	if depth < 0 {
		s.fail(ErrSyntax)
		return
	}
	s.require(isArray == s.path[depth].InArray)
	s.require(s.expect == aComma || s.expect == firstMember || s.expect == firstElement)

	s.value = Value{Kind: Object, Start: s.starts[depth], End: end, Text: s.value.Text[:0]}
	if s.path[depth].InArray {
		s.value.Kind = Array
	}
	s.path = s.path[:depth]
	s.starts = s.starts[:depth]
	s.visitor.Visit(s.path, &s.value)
	s.expect = aComma
	if depth == 0 {
		s.expect = aDocument
	}
}

func (s *Scanner) nextItem() {
	s.require(s.expect == aComma)
	if len(s.path) == 0 || s.beyond > 0 {
		return
	}
	step := &s.path[len(s.path)-1]
	step.Index++
	s.expect = aName
	if step.InArray {
		s.expect = aValue
	}
}

func (s *Scanner) beginScalar(c byte, offset int64) {
	if len(s.path) == 0 { // text around the documents
		s.fail(ErrSyntax)
		return
	}
	s.value = Value{Kind: String, Start: offset, Text: s.value.Text[:0]}
	s.escaped = false
	switch {
	case c == '"' && (s.expect == firstMember || s.expect == aName):
		s.token = inName
	case c == '"':
		s.require(s.expectsValue())
		s.token = inString
	default:
		s.require(s.expectsValue() && isLiteralByte(c))
		s.token = inLiteral
		s.value.Kind = Literal
		s.keep([]byte{c})
	}
}

// scanString reads p from start up to the next quote, and returns where to go on.
func (s *Scanner) scanString(p []byte, start int) int {
	text := p[start:]
	quote := findQuote(text)
	if quote >= 0 {
		text = text[:quote]
	}
	if lineEnd := bytes.IndexByte(text, '\n'); lineEnd >= 0 {
		// No string spans lines, so this document was cut short.
		s.fail(ErrSyntax)
		s.Restart()
		return start + lineEnd + 1
	}
	s.keep(text)
	s.escaped = endsInEscape(text, s.escaped)
	if quote < 0 {
		return len(p)
	}

	next := start + quote + 1
	if s.escaped {
		s.keep([]byte{'"'})
		s.escaped = false
	} else {
		s.endScalar(s.offset + int64(next))
	}
	return next
}

// findQuote returns the index of a quote, or -1. For speed it passes over those that
// are plainly escaped, but not far, since a line break may void all that follows it.
func findQuote(text []byte) int {
	const maxPassedBytes = 512
	quote := bytes.IndexByte(text, '"')
	for quote >= 2 && quote < maxPassedBytes && text[quote-1] == '\\' && text[quote-2] != '\\' {
		next := bytes.IndexByte(text[quote+1:], '"')
		if next < 0 {
			break
		}
		quote += 1 + next
	}
	return quote
}

// endsInEscape reports whether the byte after text is escaped, given whether its first is.
func endsInEscape(text []byte, firstIsEscaped bool) bool {
	backslashes := 0
	for backslashes < len(text) && text[len(text)-1-backslashes] == '\\' {
		backslashes++
	}
	if backslashes == len(text) && firstIsEscaped {
		backslashes++
	}
	return backslashes%2 == 1
}

func (s *Scanner) keep(text []byte) {
	most := maxTextBytes
	if s.token == inName {
		most = maxNameBytes
	}
	room := most - len(s.value.Text)
	s.value.Text = append(s.value.Text, text[:min(len(text), room)]...)
}

func (s *Scanner) endScalar(end int64) {
	wasName := s.token == inName
	s.token = noToken
	switch {
	case s.beyond > 0:
	case wasName:
		step := &s.path[len(s.path)-1]
		step.Name = AppendUnescaped(step.Name[:0], s.value.Text)
		s.expect = aColon
	default:
		s.value.End = end
		s.visitor.Visit(s.path, &s.value)
		s.expect = aComma
	}
}
