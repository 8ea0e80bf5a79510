package simulation

import (
	"container/heap"
	"time"
)

type event struct {
	at     time.Duration
	happen func()
}

func (w *world) after(delay time.Duration, happen func()) {
	heap.Push(&w.events, event{at: w.now + delay, happen: happen})
}

// An eventHeap has the earliest event on top.
type eventHeap []event

func (h eventHeap) Len() int { return len(h) }

func (h eventHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h *eventHeap) Push(x any) {
	e, _ := x.(event)
	*h = append(*h, e)
}

func (h *eventHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = (*h)[:last]
	return e
}
