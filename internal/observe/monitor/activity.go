package monitor

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/noren/noren/internal/engine"
)

const historySeconds = 120

var results = [...]engine.Result{engine.Passed, engine.Delayed, engine.Rejected, engine.DelayedDryRun, engine.RejectedDryRun}

// Counts are requests by result, in this order: passed, delayed, rejected, delayed
// in a dry run, and rejected in a dry run.
type Counts [len(results)]int64

// Activity is the counts since the start, and those of each recent second, oldest
// first.
type Activity struct {
	Total   Counts   `json:"total"`
	History []Counts `json:"history"`
}

// ruleStats are what is known of one rule's traffic.
type ruleStats struct {
	results resultCounter
	top     topKeys
	samples int // guarded by Monitor.mu
}

func (s *ruleStats) sample() {
	s.results.sample()
	s.samples++
	if s.samples%topKeysSeconds == 0 {
		s.top.rotate()
	}
}

// A resultCounter counts requests by result, and remembers the recent seconds.
type resultCounter struct {
	counts [len(results)]atomic.Int64

	mu           sync.Mutex
	atLastSample Counts
	history      []Counts
}

func (c *resultCounter) count(result engine.Result) {
	i := slices.Index(results[:], result)
	c.counts[i].Add(1)
}

func (c *resultCounter) load() (counts Counts) {
	for i := range counts {
		counts[i] = c.counts[i].Load()
	}
	return counts
}

// sample appends what was counted since the last sample to the history.
func (c *resultCounter) sample() {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.load()
	var increase Counts
	for i := range current {
		increase[i] = current[i] - c.atLastSample[i]
	}
	c.atLastSample = current
	if len(c.history) == historySeconds {
		c.history = c.history[1:]
	}
	c.history = append(c.history, increase)
}

func (c *resultCounter) activity() Activity {
	c.mu.Lock()
	defer c.mu.Unlock()
	history := append([]Counts{}, c.history...) // never nil, which JSON would write as null
	return Activity{Total: c.load(), History: history}
}
