package logread

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

const (
	// maxLag is how much older a line may be than the lines before it.
	maxLag = 5 * time.Minute

	// These bound the entries that are held to be put in order. A log of up to
	// minPending lines may therefore be in any order at all.
	minPending = 25_000
	maxPending = 2_000_000
)

var errLate = errors.New("it is over 5 minutes older than the lines before it; give logs as separate files, or sort them by time")

// Read calls visit for each request of the logs, in order of time. An entry is valid only
// during its visit. With a nil format, each line's format is detected.
//
// What cannot be read is left out, and the summaries say so. It is an error only if no log
// has a request.
func Read(inputs []Input, format *Format, visit func(*Entry)) ([]Summary, error) {
	m := merger{visit: visit, standIns: standIns{}}
	var all []*source
	originals := map[fingerprint]*source{}
	for _, input := range inputs {
		s := open(input, format)
		all = append(all, s)
		beginning, isEmpty := s.fingerprint()
		if original := originals[beginning]; original != nil && !isEmpty {
			original.copies = append(original.copies, s)
			continue
		}
		originals[beginning] = s
		m.sources = append(m.sources, s)
	}
	m.run()

	var summaries []Summary
	var whyEmpty []error
	for _, s := range all {
		summaries = append(summaries, s.summary)
		whyEmpty = append(whyEmpty, s.summary.whyEmpty())
	}
	if m.entriesRead == 0 {
		return nil, errors.Join(whyEmpty...)
	}
	return summaries, nil
}

// A merger reads several logs at once, and puts their entries in order of time.
type merger struct {
	sources  []*source // those that have not ended
	visit    func(*Entry)
	standIns standIns

	pending      timeQueue // entries that have been read but not visited
	free         []*Entry  // entries that have been visited, for reuse
	entriesRead  uint64
	visitedUntil int64 // the time of the last visit, in Unix microseconds
}

// run always reads from the log that is furthest behind. An entry is visited once every
// log is maxLag past it, since no earlier line should come after that.
func (m *merger) run() {
	byPosition := func(a, b *source) int { return cmp.Compare(a.position, b.position) }
	for len(m.sources) > 0 {
		s := slices.MinFunc(m.sources, byPosition)
		for m.isNextDue(s.position - maxLag.Microseconds()) {
			m.visitNext()
		}
		m.readFrom(s)
	}
	for m.pending.size() > 0 {
		m.visitNext()
	}
}

// isNextDue reports whether the earliest entry is to be visited now. No more entries are
// expected before completeUntil, which is in Unix microseconds.
func (m *merger) isNextDue(completeUntil int64) bool {
	held := m.pending.size()
	return held > maxPending || (held > minPending && m.pending.earliest().Time.UnixMicro() <= completeUntil)
}

func (m *merger) visitNext() {
	e := m.pending.earliest()
	m.pending.removeEarliest()

	// An entry that was let in late is moved forward, so that time never runs backwards.
	m.visitedUntil = max(m.visitedUntil, e.Time.UnixMicro())
	e.Time = time.UnixMicro(m.visitedUntil)
	m.visit(e)
	m.free = append(m.free, e)
}

// readFrom reads one entry of s, or finds that s has ended.
func (m *merger) readFrom(s *source) {
	e := m.newEntry()
	if !s.next(e) {
		m.endSource(s)
		return
	}
	if m.isTooLate(e) {
		s.skip(errLate)
		m.free = append(m.free, e)
		return
	}
	if e.CallerName != "" {
		e.Addr = m.standIns.addressOf(e.CallerName)
	}
	e.readOrder = m.entriesRead
	m.entriesRead++
	s.summary.addRequest(s.parser.format)
	s.advance(e.Time.UnixMicro())
	m.pending.push(e)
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

// endSource drops a log that has ended, or goes on with a copy of it.
func (m *merger) endSource(s *source) {
	m.sources = slices.DeleteFunc(m.sources, func(other *source) bool { return other == s })
	if len(s.copies) > 0 {
		next := s.copies[0]
		next.takeOverFrom(s)
		m.sources = append(m.sources, next)
	}
}
