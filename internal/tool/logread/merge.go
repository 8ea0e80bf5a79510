package logread

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"
)

const (
	// maxLag is how much older a line may be than the lines before it.
	maxLag = 5 * time.Minute

	// maxPending bounds the entries that are held to be put in order.
	maxPending = 2_000_000
)

var errLate = errors.New("it is over 5 minutes older than the lines before it; give logs as separate files, not joined")

// Read calls visit for each request of the logs, in order of time. An entry is
// valid only during its visit. With a nil format, each line's format is detected.
func Read(inputs []Input, format *Format, visit func(*Entry)) (Skips, error) {
	m := merger{visit: visit}
	for _, input := range inputs {
		s, err := open(input, format)
		if err != nil {
			return Skips{}, err
		}
		m.sources = append(m.sources, s)
	}
	err := m.run()
	return m.skips, err
}

// A merger reads several logs at once, and puts their entries in order of time.
type merger struct {
	sources []*source // those that have not ended
	visit   func(*Entry)
	skips   Skips

	pending      timeQueue // entries that have been read but not visited
	free         []*Entry  // entries that have been visited, for reuse
	entriesRead  uint64
	visitedUntil int64 // the time of the last visit, in Unix microseconds
}

// run always reads from the log that is furthest behind. An entry is visited once every
// log is maxLag past it, since no earlier line should come after that.
func (m *merger) run() error {
	byPosition := func(a, b *source) int { return cmp.Compare(a.position, b.position) }
	for len(m.sources) > 0 {
		s := slices.MinFunc(m.sources, byPosition)
		m.visitUntil(s.position - maxLag.Microseconds())
		if err := m.readFrom(s); err != nil {
			return err
		}
	}
	m.visitUntil(math.MaxInt64)
	return nil
}

// visitUntil visits the pending entries up to a time in Unix microseconds, and later
// ones too while more than maxPending are held.
func (m *merger) visitUntil(until int64) {
	for m.pending.size() > 0 {
		e := m.pending.earliest()
		at := e.Time.UnixMicro()
		if at > until && m.pending.size() <= maxPending {
			return
		}
		m.pending.removeEarliest()

		// An entry that was let in late is moved forward, so that time never runs backwards.
		m.visitedUntil = max(m.visitedUntil, at)
		e.Time = time.UnixMicro(m.visitedUntil)
		m.visit(e)
		m.free = append(m.free, e)
	}
}

// readFrom reads one entry of s, or finds that s has ended.
func (m *merger) readFrom(s *source) error {
	e := m.newEntry()
	err := s.next(e, &m.skips)
	switch {
	case errors.Is(err, io.EOF):
		return m.endSource(s)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s is cut short at line %d", s.name, s.lineNumber)
	case err != nil:
		return fmt.Errorf("%s:%d: %w", s.name, s.lineNumber, err)
	}
	if m.isTooLate(e) {
		s.skip(&m.skips, errLate)
		m.free = append(m.free, e)
		return nil
	}
	e.readOrder = m.entriesRead
	m.entriesRead++
	s.advance(e.Time.UnixMicro())
	m.pending.push(e)
	return nil
}

func (m *merger) newEntry() *Entry {
	if len(m.free) == 0 {
		return new(Entry)
	}
	last := len(m.free) - 1
	e := m.free[last]
	m.free = m.free[:last]
	return e
}

// isTooLate reports whether e is older than what has been visited, with no good reason.
// A full queue is such a reason, since it forces early visits. So is a very long
// request, since it is logged only when it ends.
func (m *merger) isTooLate(e *Entry) bool {
	if e.Time.UnixMicro() >= m.visitedUntil {
		return false
	}
	return m.pending.size() < maxPending && e.Duration < maxLag
}

// endSource drops a log that has ended. An empty log is an error only if all of them
// are, since one among several may just have been rotated.
func (m *merger) endSource(s *source) error {
	if !s.hasEntries && s.firstSkip != nil {
		return fmt.Errorf("%s has no readable line; of line %d, %s", s.name, s.firstSkip.Line, s.firstSkip.Reason)
	}
	if len(m.sources) == 1 && m.entriesRead == 0 {
		return fmt.Errorf("%s has no readable line: it holds no requests", s.name)
	}
	m.sources = slices.DeleteFunc(m.sources, func(other *source) bool { return other == s })
	return nil
}
