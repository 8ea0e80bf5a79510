package counter

import (
	"cmp"
	"slices"
)

// An event is the units that were charged at one time.
type event struct{ at, units int64 }

// An eventLog is a queue of events, oldest first. A nil log is empty and has no
// room: its owner accounts for memory, and so decides when it grows.
type eventLog struct {
	events []event
	head   int // events before this one have expired
}

func (l *eventLog) live() []event {
	if l == nil {
		return nil
	}
	return l.events[l.head:]
}

func (l *eventLog) hasRoom() bool {
	return l != nil && len(l.events) < cap(l.events)
}

func (l *eventLog) clear() {
	if l != nil {
		l.events = l.events[:0]
		l.head = 0
	}
}

// remove deletes the live event at index i. It closes the gap from the nearer end,
// since holds are mostly released oldest first.
func (l *eventLog) remove(i int) {
	if live := l.live(); i < len(live)/2 {
		copy(live[1:], live[:i])
		l.head++
		return
	}
	l.events = slices.Delete(l.events, l.head+i, l.head+i+1)
}

// moveTo puts the live events at the start of buffer, which may be the log's own.
func (l *eventLog) moveTo(buffer []event) {
	n := copy(buffer[:cap(buffer)], l.live())
	l.events = buffer[:n]
	l.head = 0
}

// firstEventFrom returns the index of the first event that is not before the given time.
func firstEventFrom(events []event, from int64) int {
	first, _ := slices.BinarySearchFunc(events, from, func(e event, at int64) int { return cmp.Compare(e.at, at) })
	return first
}

func sumOfUnits(events []event) (units int64) {
	for _, e := range events {
		units += e.units
	}
	return units
}
