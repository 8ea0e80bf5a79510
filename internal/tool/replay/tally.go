package replay

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

const (
	// maxKeys bounds the keys that are told apart, over all limits.
	maxKeys = 5_000_000

	maxSpans = 180
)

type tally struct {
	config   *config.Config
	counts   Counts
	others   int64 // turned away by no limit
	from, to time.Time
	timeline timeline
	limits   []limitTally
	keys     int

	coarse, untimed      bool
	foreign              bool // some lines are not noren's own
	hostSeen, callerSeen bool
	headersSeen          map[string]bool // of those that conditions read

	// offered counts every request as if no limit had a bound. It is nil unless
	// peaks are wanted.
	offered *noren.MemoryStore
	op      [1]noren.Op
	out     [1]noren.Decision
}

type limitTally struct {
	Counts
	requests, keyless int64
	keys              map[string]*KeyReport
	tooManyKeys       bool
}

func newTally(c *config.Config, peaks bool) *tally {
	t := &tally{config: c, limits: make([]limitTally, len(c.Limits)), headersSeen: map[string]bool{}}
	for i, limit := range c.Limits {
		t.limits[i].keys = map[string]*KeyReport{}
		for _, name := range conditionHeaders(limit) {
			t.headersSeen[name] = false
		}
	}
	if peaks {
		t.offered = noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: 4 << 30})
	}
	return t
}

func (c *Counts) add(result engine.Result) {
	switch result {
	case engine.Rejected:
		c.Rejected++
	case engine.Delayed:
		c.Delayed++
	case engine.Passed:
		c.Passed++
	default:
	}
}

func (t *tally) add(ctx context.Context, e *logread.Entry, ev *engine.Evaluation) {
	v := &ev.Verdict
	if t.to = e.Time; t.from.IsZero() {
		t.from = e.Time
	}
	t.counts.add(v.Result)
	t.timeline.spanAt(e.Time).add(v.Result)
	if v.Result == engine.Rejected && v.By == nil {
		t.others++
	}
	t.coarse, t.untimed, t.foreign = t.coarse || e.Coarse, t.untimed || !e.Timed, t.foreign || e.Own == nil
	t.hostSeen, t.callerSeen = t.hostSeen || e.Host != "", t.callerSeen || ev.Subject.Caller.Client != "" || e.User != ""
	for name, seen := range t.headersSeen {
		t.headersSeen[name] = seen || e.Values(name) != nil
	}

	for effect := range ev.Effects() {
		l := &t.limits[effect.Rule.Index()]
		l.add(effect.Result)
		if l.requests++; effect.KeyMissing {
			l.keyless++
		}
		if effect.Op == nil {
			continue
		}
		k := l.keys[effect.Op.Key]
		if k == nil && t.keys >= maxKeys {
			l.tooManyKeys = true
			continue
		}
		if k == nil {
			k = &KeyReport{Key: ev.Subject.ShownKey(effect.Rule)}
			l.keys[strings.Clone(effect.Op.Key)], t.keys = k, t.keys+1
		}
		if k.Requests++; effect.Result == engine.Rejected {
			if k.Rejected++; k.Path == "" {
				path := ev.Subject.AppendShownPath(nil)
				k.Path = string(path[:min(len(path), 200)])
			}
		}
		if t.offered != nil && effect.Rule.Kind != rule.Concurrency && effect.Rule.Kind != rule.Bandwidth {
			k.Peak = max(k.Peak, t.offer(ctx, e.Time, effect.Op))
		}
	}
}

// offer returns how much op's key has asked for within its window or period.
func (t *tally) offer(ctx context.Context, at time.Time, op *noren.Op) int64 {
	unbounded := noren.Limit{Name: op.Limit.Name, Rate: noren.MaxAmount, Per: op.Limit.Per, Period: op.Limit.Period}
	t.op[0] = noren.Op{Limit: unbounded, Key: op.Key, Cost: op.Cost}
	if t.offered.Apply(ctx, at, t.op[:], t.out[:]) != nil {
		return 0
	}
	return t.out[0].Used
}

// roundSpans are in seconds. Each is a multiple of the one before.
var roundSpans = []int64{1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}

// A timeline is counts over spans of time, which widen as it grows.
type timeline struct {
	start, width int64 // Unix seconds
	spans        []Counts
}

func (t *timeline) spanAt(at time.Time) *Counts {
	if t.width == 0 {
		t.start, t.width = at.Unix(), 1
	}
	for (at.Unix()-t.start)/t.width >= maxSpans {
		factor := 2
		if next := slices.Index(roundSpans, t.width) + 1; next > 0 && next < len(roundSpans) {
			factor = int(roundSpans[next] / t.width)
		}
		wider := make([]Counts, (len(t.spans)+factor-1)/factor)
		for i, span := range t.spans {
			sum := &wider[i/factor]
			*sum = Counts{sum.Passed + span.Passed, sum.Delayed + span.Delayed, sum.Rejected + span.Rejected}
		}
		t.spans, t.width = wider, int64(factor)*t.width
	}
	i := int((at.Unix() - t.start) / t.width)
	for len(t.spans) <= i {
		t.spans = append(t.spans, Counts{})
	}
	return &t.spans[i]
}
