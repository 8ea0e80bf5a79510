package logread

import "fmt"

// skipsShown is how many skipped lines are kept to be shown.
const skipsShown = 5

// A Skip is a line that could not be used. Its text is not kept, because it may
// hold a secret.
type Skip struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// String returns "file:line: reason".
func (s Skip) String() string { return fmt.Sprintf("%s:%d: %s", s.File, s.Line, s.Reason) }

// Skips are how many lines could not be used, and the first few.
type Skips struct {
	Count int64
	First []Skip
}

func (s *Skips) add(skip Skip) {
	s.Count++
	if len(s.First) < skipsShown {
		s.First = append(s.First, skip)
	}
}
