package replay

import (
	"context"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

const (
	// maxKeys bounds the keys that are told apart, over all rules.
	maxKeys = 5_000_000

	maxPathBytes = 200 // of a path in the report
)

// statistics are what a replay collects for its report.
type statistics struct {
	config    *config.Config
	counts    Counts
	malformed int64 // requests that were refused, but by no rule
	from, to  time.Time
	timeline  timeline
	byRule    []ruleStatistics
	keyCount  int // over all rules
	log       logTraits
	demand    *demandMeter // nil unless peaks are wanted
}

// logTraits say what the log holds and lacks, for the report's notes.
type logTraits struct {
	wholeSeconds   bool // some times have no fraction
	lacksDurations bool
	otherFormat    bool // some lines are not noren's own
	hasHost        bool
	hasCaller      bool
	hasHeader      map[string]bool // for each header that a condition reads
}

func (t *logTraits) observe(e *logread.Entry, caller *identity.Caller) {
	t.wholeSeconds = t.wholeSeconds || e.Coarse
	t.lacksDurations = t.lacksDurations || !e.Timed
	t.otherFormat = t.otherFormat || e.Own == nil
	t.hasHost = t.hasHost || e.Host != ""
	t.hasCaller = t.hasCaller || caller.Client != "" || e.User != ""
	for name, seen := range t.hasHeader {
		t.hasHeader[name] = seen || e.Values(name) != nil
	}
}

type ruleStatistics struct {
	Counts
	requests      int64
	missingTokens int64                 // calls whose tokens the log lacks
	missingKey    int64                 // requests that lacked a part of the key
	keys          map[string]*KeyReport // by the key as the store has it
	tooManyKeys   bool
}

func newStatistics(c *config.Config, options Options) *statistics {
	s := &statistics{
		config: c,
		byRule: make([]ruleStatistics, len(c.Limits)),
		log:    logTraits{hasHeader: map[string]bool{}},
	}
	for i, r := range c.Limits {
		s.byRule[i].keys = map[string]*KeyReport{}
		for _, name := range conditionHeaders(r) {
			s.log.hasHeader[name] = false
		}
	}
	if options.Peaks {
		s.demand = &demandMeter{store: noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: 4 << 30})}
	}
	return s
}

func (c *Counts) total() int64 { return c.Passed + c.Delayed + c.Rejected }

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

func (s *statistics) add(ctx context.Context, e *logread.Entry, ev *engine.Evaluation) {
	if s.from.IsZero() {
		s.from = e.Time
	}
	s.to = e.Time
	result := ev.Verdict.Result
	s.counts.add(result)
	s.timeline.bucketAt(e.Time).add(result)
	if result == engine.Rejected && ev.Verdict.By == nil {
		s.malformed++
	}
	s.log.observe(e, &ev.Subject.Caller)
	for effect := range ev.Effects() {
		s.addEffect(ctx, e.Time, &ev.Subject, effect)
		hasTokens := e.Own != nil && e.Own.Tokens != nil
		if effect.Rule.Cost.Tokens && effect.Op != nil && !hasTokens {
			s.byRule[effect.Rule.Index()].missingTokens++
		}
	}
}

// addEffect counts what one rule made of a request.
func (s *statistics) addEffect(ctx context.Context, at time.Time, subject *rule.Subject, effect engine.Effect) {
	stats := &s.byRule[effect.Rule.Index()]
	stats.add(effect.Result)
	stats.requests++
	if effect.KeyMissing {
		stats.missingKey++
	}
	if effect.Op == nil {
		return
	}

	k := stats.keys[effect.Op.Key]
	if k == nil {
		if s.keyCount >= maxKeys {
			stats.tooManyKeys = true
			return
		}
		k = &KeyReport{Key: subject.ShownKey(effect.Rule)}
		stats.keys[strings.Clone(effect.Op.Key)] = k
		s.keyCount++
	}
	k.Requests++
	if effect.Result == engine.Rejected {
		k.Rejected++
		if k.Path == "" {
			path := subject.AppendShownPath(nil)
			k.Path = string(path[:min(len(path), maxPathBytes)])
		}
	}
	hasPeaks := effect.Rule.Kind == rule.Rate || effect.Rule.Kind == rule.Quota
	if s.demand != nil && hasPeaks {
		k.Peak = max(k.Peak, s.demand.add(ctx, at, effect.Op))
	}
}

// A demandMeter counts what each key asks for, as if no limit had a bound.
type demandMeter struct {
	store *noren.MemoryStore

	// These are reused for each request, to spare allocations.
	ops       [1]noren.Op
	decisions [1]noren.Decision
}

// add counts op, and returns how much its key has asked for within its window or period.
func (m *demandMeter) add(ctx context.Context, at time.Time, op *noren.Op) int64 {
	unbounded := noren.Limit{Name: op.Limit.Name, Rate: noren.MaxAmount, Per: op.Limit.Per, Period: op.Limit.Period}
	m.ops[0] = noren.Op{Limit: unbounded, Key: op.Key, Cost: op.Cost}
	if err := m.store.Apply(ctx, at, m.ops[:], m.decisions[:]); err != nil {
		return 0
	}
	return m.decisions[0].Used
}
