package meter

import (
	"encoding/json"
	"slices"
	"strconv"
)

const (
	maxDepth      = 17  // deeper than any path, so nothing below it needs a name
	maxTokenBytes = 256 // longer than any name or number that matters
)

// A scanner follows JSON byte by byte, and keeps only its position in the document.
// It checks no syntax. It stands in for encoding/json, which would hold each whole
// string in memory, even a large image.
type scanner struct {
	paths   []Path
	results []result // one for each path

	levels   [maxDepth]level
	depth    int
	inString bool
	escaped  bool   // the last byte was a backslash that begins an escape
	token    []byte // the string or number being read
}

// A result is the last number that was found at a path.
type result struct {
	amount int64
	found  bool
}

// A level is an open object or array.
type level struct {
	isArray bool
	index   int    // of an array's current element
	name    []byte // of an object's current member
	hasName bool   // that name has been read, so the member's value comes next
}

// isAt reports whether the current element or member is the one that step names.
func (l *level) isAt(step string) bool {
	if l.isArray {
		return step == strconv.Itoa(l.index)
	}
	return step == string(l.name)
}

func (s *scanner) amountAt(path Path) (amount int64, found bool) {
	for i := range s.paths {
		if slices.Equal(s.paths[i], path) {
			return s.results[i].amount, s.results[i].found
		}
	}
	return 0, false
}

// restart makes the next byte the first of a document.
func (s *scanner) restart() {
	s.depth = 0
	s.inString = false
	s.escaped = false
	s.clearToken()
}

func (s *scanner) Write(p []byte) (int, error) {
	for _, c := range p {
		if s.inString {
			s.scanStringByte(c)
			continue
		}
		switch c {
		case '"':
			s.clearToken()
			s.inString = s.depth > 0 // a quote outside any document may never be closed
		case '{', '[':
			s.clearToken()
			s.openLevel(c)
		case '}', ']':
			s.endToken()
			s.depth = max(0, s.depth-1)
		case ',':
			s.endToken()
			if l := s.currentLevel(); l != nil {
				l.index++
				l.hasName = false
			}
		case ':', ' ', '\t', '\r', '\n':
			s.endToken()
		default:
			s.addToToken(c)
		}
	}
	return len(p), nil
}

func (s *scanner) scanStringByte(c byte) {
	switch {
	case c == '\n':
		s.restart() // no string spans lines, so this line was cut short
	case c == '"' && !s.escaped:
		s.endString()
	default:
		s.escaped = c == '\\' && !s.escaped
		s.addToToken(c)
	}
}

// endString takes the token as a member's name if one is due, and else as a value.
func (s *scanner) endString() {
	s.inString = false
	l := s.currentLevel()
	if l == nil || l.isArray || l.hasName {
		s.endToken()
		return
	}
	l.name = append(l.name[:0], unescape(s.token)...)
	l.hasName = true
	s.clearToken()
}

func unescape(token []byte) []byte {
	if !slices.Contains(token, '\\') {
		return token
	}
	quote := []byte{'"'}
	var text string
	_ = json.Unmarshal(slices.Concat(quote, token, quote), &text)
	return []byte(text)
}

func (s *scanner) openLevel(bracket byte) {
	if s.depth < maxDepth {
		l := &s.levels[s.depth]
		*l = level{isArray: bracket == '[', name: l.name} // the name's buffer is reused
	}
	s.depth++
}

// currentLevel returns nil outside any document, and beyond maxDepth.
func (s *scanner) currentLevel() *level {
	if s.depth == 0 || s.depth > maxDepth {
		return nil
	}
	return &s.levels[s.depth-1]
}

func (s *scanner) clearToken() { s.token = s.token[:0] }

func (s *scanner) addToToken(c byte) {
	if len(s.token) < maxTokenBytes {
		s.token = append(s.token, c)
	}
}

// endToken takes the token as a value, and records it if it is a number at one of the paths.
func (s *scanner) endToken() {
	token := s.token
	s.clearToken()
	if len(token) == 0 || s.currentLevel() == nil {
		return
	}
	for i, path := range s.paths {
		if !s.isAt(path) {
			continue
		}
		if amount, ok := ParseCost(string(token)); ok {
			s.results[i] = result{amount: amount, found: true}
		}
	}
}

// isAt reports whether path leads to the scanner's position.
func (s *scanner) isAt(path Path) bool {
	levels := s.levels[:s.depth]
	// Some APIs stream their documents as the elements of one array.
	if levels[0].isArray && len(levels) == len(path)+1 {
		levels = levels[1:]
	}
	if len(levels) != len(path) {
		return false
	}
	for i := range levels {
		if !levels[i].isAt(path[i]) {
			return false
		}
	}
	return true
}
