package logread

import (
	"fmt"
	"slices"
)

// A Summary says what became of one log's lines.
type Summary struct {
	Name     string   `json:"name"`
	Formats  []string `json:"formats,omitempty"`
	Requests int64    `json:"requests"`
	Skipped  []Skip   `json:"skipped,omitempty"` // one for each reason

	// Problem says why a part of the file was not read at all.
	Problem string `json:"problem,omitempty"`
}

// A Skip stands for the lines of a file that could not be used for one reason. Their text
// is not kept, because it may hold a secret.
type Skip struct {
	File   string `json:"file"`
	Line   int    `json:"line"` // the first
	Lines  int64  `json:"lines"`
	Reason string `json:"reason"`
}

// String returns "file:line: reason".
func (s Skip) String() string {
	if s.Lines == 1 {
		return fmt.Sprintf("%s:%d: %s", s.File, s.Line, s.Reason)
	}
	return fmt.Sprintf("%s:%d and %d more: %s", s.File, s.Line, s.Lines-1, s.Reason)
}

func (s *Summary) addRequest(format string) {
	s.Requests++
	if !slices.Contains(s.Formats, format) {
		s.Formats = append(s.Formats, format)
	}
}

func (s *Summary) addSkip(line int, reason string) {
	i := slices.IndexFunc(s.Skipped, func(skip Skip) bool { return skip.Reason == reason })
	if i < 0 {
		i = len(s.Skipped)
		s.Skipped = append(s.Skipped, Skip{File: s.Name, Line: line, Reason: reason})
	}
	s.Skipped[i].Lines++
}

// whyEmpty returns the error for a log without requests. It gives the commonest reason,
// since a file may open with lines of another kind.
func (s *Summary) whyEmpty() error {
	var commonest Skip
	for _, skip := range s.Skipped {
		if skip.Lines > commonest.Lines {
			commonest = skip
		}
	}
	switch {
	case commonest.Lines > 0:
		return fmt.Errorf("%s has no readable line; of line %d, %s", s.Name, commonest.Line, commonest.Reason)
	case s.Problem != "":
		return fmt.Errorf("%s has no readable line: %s", s.Name, s.Problem)
	default:
		return fmt.Errorf("%s has no readable line: it holds no requests", s.Name)
	}
}
