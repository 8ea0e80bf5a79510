package logread

import "container/heap"

// A timeQueue gives entries in order of time. Those that are added in order, as most
// are, bypass the heap.
type timeQueue struct {
	inOrder    []*Entry
	outOfOrder entryHeap
}

func comesBefore(a, b *Entry) bool {
	if a.Time.Equal(b.Time) {
		return a.readOrder < b.readOrder
	}
	return a.Time.Before(b.Time)
}

func (q *timeQueue) size() int { return len(q.inOrder) + len(q.outOfOrder) }

func (q *timeQueue) push(e *Entry) {
	n := len(q.inOrder)
	if n > 0 && e.Time.Before(q.inOrder[n-1].Time) {
		heap.Push(&q.outOfOrder, e)
	} else {
		q.inOrder = append(q.inOrder, e)
	}
}

// earliest returns the next entry of a queue that is not empty.
func (q *timeQueue) earliest() *Entry {
	if q.earliestIsInHeap() {
		return q.outOfOrder[0]
	}
	return q.inOrder[0]
}

func (q *timeQueue) removeEarliest() {
	if q.earliestIsInHeap() {
		heap.Pop(&q.outOfOrder)
	} else {
		q.inOrder = q.inOrder[1:]
	}
}

func (q *timeQueue) earliestIsInHeap() bool {
	if len(q.outOfOrder) == 0 {
		return false
	}
	return len(q.inOrder) == 0 || comesBefore(q.outOfOrder[0], q.inOrder[0])
}

// An entryHeap implements [heap.Interface].
type entryHeap []*Entry

func (h entryHeap) Len() int           { return len(h) }
func (h entryHeap) Less(i, j int) bool { return comesBefore(h[i], h[j]) }
func (h entryHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }

func (h *entryHeap) Push(e any) {
	entry, _ := e.(*Entry)
	*h = append(*h, entry)
}

func (h *entryHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
