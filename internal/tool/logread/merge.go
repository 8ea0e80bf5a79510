package logread

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"
)

const (
	// disorder is how far a line may lag behind the lines before it.
	disorder = 5 * time.Minute

	// maxWaiting bounds the entries that are held to be put in order.
	maxWaiting = 2_000_000

	skipsShown = 5
)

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

func (s *Skips) add(from *source, why error) {
	if s.Count++; from.first == nil || len(s.First) < skipsShown {
		skip := Skip{from.name, from.line, why.Error()}
		from.first, s.First = cmp.Or(from.first, &skip), append(s.First, skip)[:min(len(s.First)+1, skipsShown)]
	}
}

var errLate = errors.New("it is over 5 minutes older than the lines before it; give logs as separate files, not joined")

// Read calls visit for each request of the logs, in order of time. An entry is
// valid only during its visit. A nil format means that formats are recognised.
func Read(inputs []Input, format *Format, visit func(*Entry)) (skips Skips, err error) {
	var sources []*source
	for _, input := range inputs {
		s, err := open(input, format)
		if err != nil {
			return skips, err
		}
		sources = append(sources, s)
	}

	var line queue
	var spare []*Entry
	var clock int64 // of the last entry visited
	release := func(until int64) {
		for next := line.first(); next != nil && (next.Time.UnixMicro() <= until || line.size() > maxWaiting); next = line.first() {
			line.drop(next)
			clock = max(clock, next.Time.UnixMicro())
			next.Time = time.UnixMicro(clock)
			visit(next)
			spare = append(spare, next)
		}
	}
	behindmost := func(a, b *source) int { return cmp.Compare(a.reached, b.reached) }
	for order := uint64(0); len(sources) > 0; order++ {
		s := slices.MinFunc(sources, behindmost)
		release(s.reached - disorder.Microseconds())
		if len(spare) == 0 {
			spare = append(spare, new(Entry))
		}
		e := spare[len(spare)-1]
		switch err := s.next(e, skips.add); {
		case errors.Is(err, io.EOF) && s.read == 0 && s.first != nil:
			return skips, fmt.Errorf("%s has no readable line; of line %d, %s", s.name, s.first.Line, s.first.Reason)
		case errors.Is(err, io.EOF) && len(sources) == 1 && clock == 0 && line.size() == 0: // beside others, it has just been rotated
			return skips, fmt.Errorf("%s has no readable line: it holds no requests", s.name)
		case errors.Is(err, io.EOF):
			sources = slices.DeleteFunc(sources, func(other *source) bool { return other == s })
		case errors.Is(err, io.ErrUnexpectedEOF):
			return skips, fmt.Errorf("%s is cut short at line %d", s.name, s.line)
		case err != nil:
			return skips, fmt.Errorf("%s:%d: %w", s.name, s.line, err)
		case e.Time.UnixMicro() < clock && line.size() < maxWaiting && e.Duration < disorder:
			skips.add(s, errLate)
		default:
			e.order, spare = order, spare[:len(spare)-1]
			s.advance(e.Time.UnixMicro())
			line.add(e)
		}
	}
	release(math.MaxInt64)
	return skips, nil
}

// A queue gives entries in order of time. Those that come in order, as most do,
// pass by the heap.
type queue struct {
	inOrder    []*Entry
	stragglers stragglers
}

func before(a, b *Entry) bool {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.order, b.order)) < 0
}

func (q *queue) size() int { return len(q.inOrder) + len(q.stragglers) }

func (q *queue) add(e *Entry) {
	if n := len(q.inOrder); n > 0 && e.Time.Before(q.inOrder[n-1].Time) {
		heap.Push(&q.stragglers, e)
	} else {
		q.inOrder = append(q.inOrder, e)
	}
}

func (q *queue) first() *Entry {
	switch {
	case len(q.stragglers) > 0 && (len(q.inOrder) == 0 || before(q.stragglers[0], q.inOrder[0])):
		return q.stragglers[0]
	case len(q.inOrder) > 0:
		return q.inOrder[0]
	default:
		return nil
	}
}

func (q *queue) drop(first *Entry) {
	if len(q.inOrder) > 0 && q.inOrder[0] == first {
		q.inOrder = q.inOrder[1:]
	} else {
		heap.Pop(&q.stragglers)
	}
}

type stragglers []*Entry

func (s stragglers) Len() int           { return len(s) }
func (s stragglers) Less(i, j int) bool { return before(s[i], s[j]) }
func (s stragglers) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }

func (s *stragglers) Push(e any) {
	entry, _ := e.(*Entry)
	*s = append(*s, entry)
}

func (s *stragglers) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
