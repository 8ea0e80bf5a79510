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

	// Refusals are the rejected requests of the history, by their cause.
	Refusals map[string]int64 `json:"refusals"`
}

// A sample is the counts of one second, or of all time.
type sample struct {
	results  Counts
	refusals [len(causeNames)]int64
}

func (s sample) minus(earlier sample) sample {
	for i := range s.results {
		s.results[i] -= earlier.results[i]
	}
	for i := range s.refusals {
		s.refusals[i] -= earlier.refusals[i]
	}
	return s
}

// A resultCounter counts requests by result, and remembers the recent seconds.
type resultCounter struct {
	counts   [len(results)]atomic.Int64
	refusals [len(causeNames)]atomic.Int64

	mu           sync.Mutex
	atLastSample sample
	history      []sample
}

// count ignores the cause unless the request was rejected.
func (c *resultCounter) count(result engine.Result, why cause) {
	i := slices.Index(results[:], result)
	c.counts[i].Add(1)
	if result == engine.Rejected {
		c.refusals[why].Add(1)
	}
}

func (c *resultCounter) load() (total sample) {
	for i := range total.results {
		total.results[i] = c.counts[i].Load()
	}
	for i := range total.refusals {
		total.refusals[i] = c.refusals[i].Load()
	}
	return total
}

// sample appends what was counted since the last sample to the history.
func (c *resultCounter) sample() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.history) == historySeconds {
		c.history = c.history[1:]
	}
	current := c.load()
	c.history = append(c.history, current.minus(c.atLastSample))
	c.atLastSample = current
}

func (c *resultCounter) activity() Activity {
	c.mu.Lock()
	defer c.mu.Unlock()
	activity := Activity{Total: c.load().results, History: make([]Counts, len(c.history)), Refusals: map[string]int64{}}
	for i, second := range c.history {
		activity.History[i] = second.results
		for why, count := range second.refusals {
			if count > 0 {
				activity.Refusals[causeNames[why]] += count
			}
		}
	}
	return activity
}
