package capacity

import (
	"cmp"
	"container/heap"
	"container/list"
	"time"
)

// A Caller is whoever gets a fair share.
type Caller struct {
	Key    string
	Weight float64

	// IsAnonymous callers have one share together, and divide that by their keys.
	IsAnonymous bool
}

// newestFirstAfter is how long a caller's oldest request may wait before its newest goes
// first. In a queue that does not clear, serving the oldest would make every request slow.
const newestFirstAfter = 100 * time.Millisecond

// A fairQueue gives the next slot to the caller that has used the least of the backend's
// time for its weight. This is start-time fair queueing, on two levels.
type fairQueue struct {
	callers   scheduler
	addresses scheduler // among the anonymous callers
	length    int

	meanSlotTime float64 // in seconds, of all callers
}

// anonymous is the key of the anonymous callers' share. No caller has an empty one.
const anonymous = ""

// A place is one request in the queue and, once it has a slot, what it was charged for that.
type place struct {
	ticket  *Ticket
	weight  float64
	since   time.Time // of its arrival, and then of its slot
	element *list.Element
	charged float64

	share   *share
	address *share // nil unless the caller is anonymous
}

// own returns the share in whose list the request waits.
func (p *place) own() *share {
	if p.address != nil {
		return p.address
	}
	return p.share
}

func (q *fairQueue) push(p *place, caller Caller, now time.Time) {
	p.weight = caller.Weight
	p.since = now
	if caller.IsAnonymous {
		p.share = q.callers.join(anonymous, now)
		p.address = q.addresses.join(caller.Key, now)
	} else {
		p.share = q.callers.join(caller.Key, now)
	}
	p.element = p.own().requests.PushBack(p)
	q.length++
}

// pop returns the request that is next, and charges its caller what that usually takes.
func (q *fairQueue) pop(now time.Time) *place {
	next := q.callers.next()
	if next.key == anonymous {
		next = q.addresses.next()
	}
	p, _ := next.requests.Front().Value.(*place)
	if now.Sub(p.since) > newestFirstAfter {
		p, _ = next.requests.Back().Value.(*place)
	}

	p.since = now
	usualTime := cmp.Or(next.meanSlotTime, q.meanSlotTime)
	p.charged = max(usualTime, minSlotTime)
	q.callers.begin(p.share, p.charged/p.weight)
	if p.address != nil {
		q.addresses.begin(p.address, p.charged/p.weight)
	}
	q.unlink(p)
	return p
}

// minSlotTime, in seconds, makes callers take turns before any time has been measured.
const minSlotTime = 1e-6

// remove is for a request that gives up waiting.
func (q *fairQueue) remove(p *place) {
	q.unlink(p)
	p.share = nil
}

func (q *fairQueue) unlink(p *place) {
	p.own().requests.Remove(p.element)
	q.callers.stopWaiting(p.share)
	if p.address != nil {
		q.addresses.stopWaiting(p.address)
	}
	q.length--
}

// finish corrects the charge for a slot. One that was taken without waiting has none.
func (q *fairQueue) finish(p *place, now time.Time) {
	if p.share == nil {
		return
	}
	took := max(now.Sub(p.since).Seconds(), minSlotTime)
	q.meanSlotTime = movingAverage(q.meanSlotTime, took)
	p.own().meanSlotTime = movingAverage(p.own().meanSlotTime, took)
	correction := (took - p.charged) / p.weight
	maxCredit := 2 * p.own().meanSlotTime / p.weight
	q.callers.end(p.share, correction, maxCredit)
	if p.address != nil {
		q.addresses.end(p.address, correction, maxCredit)
	}
	p.share = nil
}

func movingAverage(mean, sample float64) float64 {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/10
}

// A share is one caller's account. It is kept only while the caller waits or holds a slot.
type share struct {
	key          string
	used         float64 // seconds of the backend's time, divided by the weight
	meanSlotTime float64
	waitingSince time.Time

	requests         list.List // of *place, the oldest first
	waiting, holding int
	index            int // in the heap, while any request waits
}

// A scheduler orders the shares of one level.
type scheduler struct {
	shares  map[string]*share
	waiting shareHeap

	// floor is the most that any share had used when its turn came.
	floor float64
}

func (s *scheduler) join(key string, now time.Time) *share {
	sh := s.shares[key]
	if sh == nil {
		if s.shares == nil {
			s.shares = map[string]*share{}
		}
		sh = &share{key: key}
		s.shares[key] = sh
	}
	sh.waiting++
	if sh.waiting == 1 {
		sh.used = max(sh.used, s.start())
		sh.waitingSince = now
		heap.Push(&s.waiting, sh)
	}
	return sh
}

// start is where a share begins to wait: no further back than the others, so that it cannot
// save up turns while it is idle.
func (s *scheduler) start() float64 {
	if len(s.waiting) == 0 {
		return s.floor
	}
	return min(s.floor, s.next().used)
}

func (s *scheduler) next() *share { return s.waiting[0] }

func (s *scheduler) begin(sh *share, charge float64) {
	s.floor = max(s.floor, sh.used)
	sh.holding++
	s.charge(sh, charge)
}

// end lets a share fall at most maxCredit behind the floor. When a backlog at the backend
// clears, many charges prove too high, and their refunds would lock out all other callers.
func (s *scheduler) end(sh *share, correction, maxCredit float64) {
	sh.holding--
	s.charge(sh, max(correction, s.floor-maxCredit-sh.used))
	s.forgetIfIdle(sh)
}

func (s *scheduler) charge(sh *share, amount float64) {
	sh.used += amount
	if sh.waiting > 0 {
		heap.Fix(&s.waiting, sh.index)
	}
}

func (s *scheduler) stopWaiting(sh *share) {
	sh.waiting--
	if sh.waiting == 0 {
		heap.Remove(&s.waiting, sh.index)
		s.forgetIfIdle(sh)
	}
}

func (s *scheduler) forgetIfIdle(sh *share) {
	if sh.waiting == 0 && sh.holding == 0 {
		delete(s.shares, sh.key)
	}
}

// A shareHeap has the share that has used least on top. Of those that are level, as a flood
// of newcomers is, the latest comes first, for the same reason as within a caller.
type shareHeap []*share

func (h shareHeap) Len() int { return len(h) }

func (h shareHeap) Less(i, j int) bool {
	if h[i].used != h[j].used {
		return h[i].used < h[j].used
	}
	return h[i].waitingSince.After(h[j].waitingSince)
}

func (h shareHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *shareHeap) Push(x any) {
	sh, _ := x.(*share)
	sh.index = len(*h)
	*h = append(*h, sh)
}

func (h *shareHeap) Pop() any {
	last := len(*h) - 1
	sh := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return sh
}
