package meter

import (
	"encoding/json"
	"slices"
	"strconv"
)

const (
	maxDepth = 17  // deeper than any path, so nothing below needs a name
	maxWord  = 256 // longer than any name or number that matters
)

type reading struct {
	amount int64
	seen   bool
}

// A level is an open object or array.
type level struct {
	isArray bool
	index   int
	name    []byte
	named   bool // the member's name is read, so its value comes next
}

// A scanner follows JSON byte by byte, keeping only where it is. It checks no
// syntax. encoding/json would hold each whole string, which may be an image.
type scanner struct {
	paths []Path
	found []reading

	levels            [maxDepth]level
	depth             int
	inString, escaped bool
	word              []byte // the string or number being read
}

func (s *scanner) indexOf(path Path) int {
	return slices.IndexFunc(s.paths, func(p Path) bool { return slices.Equal(p, path) })
}

// restart makes the next byte the first of a document.
func (s *scanner) restart() {
	s.depth, s.inString, s.escaped, s.word = 0, false, false, s.word[:0]
}

func (s *scanner) Write(p []byte) (int, error) {
	for _, c := range p {
		if s.inString {
			s.stringByte(c)
			continue
		}
		switch c {
		case '"':
			s.inString, s.word = s.depth > 0, s.word[:0]
		case '{', '[':
			if s.word = s.word[:0]; s.depth < maxDepth {
				s.levels[s.depth] = level{isArray: c == '[', name: s.levels[s.depth].name}
			}
			s.depth++
		case '}', ']':
			s.endWord()
			s.depth = max(0, s.depth-1)
		case ',':
			s.endWord()
			if l := s.current(); l != nil {
				l.index, l.named = l.index+1, false
			}
		case ':', ' ', '\t', '\r', '\n':
			s.endWord()
		default:
			s.keep(c)
		}
	}
	return len(p), nil
}

func (s *scanner) stringByte(c byte) {
	switch {
	case c == '\n': // no string spans lines, so this line was cut short
		s.restart()
	case c == '"' && !s.escaped:
		s.inString = false
		if l := s.current(); l != nil && !l.isArray && !l.named {
			l.name, l.named = append(l.name[:0], unescape(s.word)...), true
			s.word = s.word[:0]
		}
		s.endWord()
	default:
		s.escaped = c == '\\' && !s.escaped
		s.keep(c)
	}
}

func unescape(word []byte) []byte {
	if !slices.Contains(word, '\\') {
		return word
	}
	var text string
	_ = json.Unmarshal(slices.Concat([]byte{'"'}, word, []byte{'"'}), &text)
	return []byte(text)
}

func (s *scanner) keep(c byte) {
	if len(s.word) < maxWord {
		s.word = append(s.word, c)
	}
}

func (s *scanner) current() *level {
	if s.depth == 0 || s.depth > maxDepth {
		return nil
	}
	return &s.levels[s.depth-1]
}

// endWord takes the word as a value, and notes it if it is a wanted number.
func (s *scanner) endWord() {
	word := s.word
	s.word = s.word[:0]
	if len(word) == 0 || s.current() == nil {
		return
	}
	levels := s.levels[:s.depth]
	for i, path := range s.paths {
		// Some APIs stream their documents as the elements of one array.
		if leadsTo(path, levels) || levels[0].isArray && leadsTo(path, levels[1:]) {
			if amount, ok := ParseCost(string(word)); ok {
				s.found[i] = reading{amount, true}
			}
		}
	}
}

func leadsTo(path Path, levels []level) bool {
	if len(path) != len(levels) {
		return false
	}
	for i := range levels {
		if l := &levels[i]; l.isArray && path[i] != strconv.Itoa(l.index) || !l.isArray && path[i] != string(l.name) {
			return false
		}
	}
	return true
}
