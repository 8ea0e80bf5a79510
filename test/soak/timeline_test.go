//go:build unix

package soak

import (
	"sync"
	"time"
)

// An edge is a set of circumstances in which the manual promises less.
type edge uint8

const (
	outage       edge = 1 << iota // a gateway does without Redis
	crash                         // a gateway is killed, with its requests in flight
	ratesLost                     // a gateway with a state file is killed
	cleanStop                     // a gateway takes no new requests
	upstreamDown                  // requests get 502
)

type span struct{ from, to time.Time }

func since(from time.Time) span { return span{from, time.Now()} }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (s span) overlaps(other span) bool { return !s.to.Before(other.from) && !other.to.Before(s.from) }

// A disturbance is a time during which some edges apply.
type disturbance struct {
	edges edge

	mu       sync.Mutex
	from, to time.Time // to is zero while it lasts
}

func (d *disturbance) end(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.to = at
}

func (d *disturbance) lasts() bool {
	if d == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.to.IsZero()
}

func (d *disturbance) span() span {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.to.IsZero() {
		return since(d.from)
	}
	return span{d.from, d.to}
}

// A timeline is the disturbances of one deployment.
type timeline struct {
	mu           sync.Mutex
	disturbances []*disturbance
}

func (t *timeline) begin(edges edge, at time.Time) *disturbance {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &disturbance{edges: edges, from: at}
	t.disturbances = append(t.disturbances, d)
	return d
}

// count returns how many disturbances with any of these edges overlap s.
func (t *timeline) count(edges edge, s span) (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.disturbances {
		if d.edges&edges != 0 && d.span().overlaps(s) {
			n++
		}
	}
	return n
}
