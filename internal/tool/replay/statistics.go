package replay

import (
	"strings"
	"time"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

// maxKeys bounds the keys that are told apart, over all rules.
const maxKeys = 5_000_000

// statistics are what a replay collects for its report.
type statistics struct {
	config   *config.Config
	counts   Counts
	timeline timeline
	byRule   []ruleStatistics
	keyCount int // over all rules
	log      logTraits
	proxies  proxyTraffic

	allowances []engine.Allowance // scratch space
}

type ruleStatistics struct {
	Counts
	rule     *rule.Rule
	requests int64
	keys     map[string]*keyStatistics // by the key as the store has it
	plans    map[string]*PlanReport
	gaps     gaps
}

// keyStatistics are kept small, since there may be millions.
type keyStatistics struct {
	shown    string
	plan     *PlanReport // nil unless the rule has plans or overrides
	requests int64
	refusals *refusals // nil if it has had none

	// These are from the moment when the key had used the largest share of its allowance.
	peak, allowance int64
}

type refusals struct {
	count       int64
	first, last time.Time
	path        string // of the first
	isKeyless   bool   // they were for lack of the key, so an address stands for it
}

func newStatistics(c *config.Config, rules *rule.Set) *statistics {
	s := &statistics{
		config:   c,
		timeline: timeline{width: 1, rules: len(rules.Rules)},
		log:      newLogTraits(rules),
		proxies:  newProxyTraffic(&rules.Proxies),
	}
	for _, r := range rules.Rules {
		s.byRule = append(s.byRule, ruleStatistics{rule: r, keys: map[string]*keyStatistics{}, plans: map[string]*PlanReport{}})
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

// add counts a request that has just been decided.
func (s *statistics) add(e *logread.Entry, o *openRequest) {
	result := o.Verdict.Result
	s.counts.add(result)
	bucket := s.timeline.bucketAt(e.Time)
	bucket.add(result)
	s.log.observe(e, &o.Evaluation)
	s.proxies.observe(e, &o.Subject.View)

	o.keys = append(o.keys[:0], make([]*keyStatistics, len(s.byRule))...)
	for effect := range o.Effects() {
		i := effect.Rule.Index()
		s.byRule[i].gaps.observe(effect, &o.Verdict)
		o.keys[i] = s.addEffect(e, &o.Subject, effect)
		if effect.Result == engine.Rejected {
			bucket.rejectedBy[i]++
		}
	}
}

// addEffect counts what one rule made of a request, and returns its key, or nil.
func (s *statistics) addEffect(e *logread.Entry, subject *rule.Subject, effect engine.Effect) *keyStatistics {
	stats := &s.byRule[effect.Rule.Index()]
	stats.add(effect.Result)
	stats.requests++
	isRejected := effect.Result == engine.Rejected
	plan := stats.planOf(&subject.Caller)
	if plan != nil {
		plan.Requests++
	}
	if plan != nil && isRejected {
		plan.Rejected++
	}
	if effect.Op == nil && !isRejected {
		return nil
	}

	k := s.keyOf(e, subject, effect)
	if k == nil {
		stats.gaps.tooManyKeys = true
		return nil
	}
	k.requests++
	if k.refusals == nil {
		k.plan = plan // a refused key stays with the plan that refused it
	}
	if !isRejected {
		return k
	}
	if k.refusals == nil {
		path := readablePath(string(subject.AppendShownPath(nil)))
		k.refusals = &refusals{first: e.Time, path: path, isKeyless: effect.Op == nil && effect.KeyMissing}
	}
	k.refusals.count++
	k.refusals.last = e.Time
	return k
}

// keyOf returns nil once there are too many keys.
func (s *statistics) keyOf(e *logread.Entry, subject *rule.Subject, effect engine.Effect) *keyStatistics {
	var stored string
	if effect.Op != nil {
		stored = effect.Op.Key
	} else {
		stored = subject.Key(effect.Rule).Stored // refused before any counter was asked
	}
	keys := s.byRule[effect.Rule.Index()].keys
	if k := keys[stored]; k != nil || s.keyCount >= maxKeys {
		return k
	}

	shown := subject.ShownKey(effect.Rule)
	if e.CallerName != "" {
		shown = strings.ReplaceAll(shown, e.Addr.String(), e.CallerName)
	}
	if effect.Rule.Key.ReadsPath() {
		shown = readablePath(shown)
	}
	k := &keyStatistics{shown: shown}
	keys[strings.Clone(stored)] = k
	s.keyCount++
	return k
}

// planOf returns the row for the callers that have the same numbers as this one.
func (stats *ruleStatistics) planOf(caller *identity.Caller) *PlanReport {
	r := stats.rule
	if len(r.ByPlan)+len(r.ByClient) == 0 {
		return nil
	}
	name := "(default)"
	_, hasOverride := r.ByClient[caller.Client]
	if hasOverride {
		name = "(overrides)"
	} else if _, hasPlan := r.ByPlan[caller.Plan]; hasPlan {
		name = caller.Plan
	}

	plan := stats.plans[name]
	if plan == nil {
		plan = &PlanReport{Name: name, Allows: "each client's own numbers"}
		if !hasOverride {
			plan.Allows = config.Allows(r, r.LimitFor(caller))
		}
		stats.plans[name] = plan
	}
	return plan
}

// addPeaks notes how much of their allowances a request's keys have used by now, under the
// chosen rules.
func (s *statistics) addPeaks(o *openRequest, chosen func(*rule.Rule) bool) {
	s.allowances = o.AppendAllowances(s.allowances[:0])
	for i := range s.allowances {
		a := &s.allowances[i]
		k := o.keys[a.Rule.Index()]
		if k == nil || !chosen(a.Rule) {
			continue
		}
		allowance := a.Limit.Burst + a.Limit.Queue
		if a.Overage.IsAllowed() {
			allowance = a.Included
		}
		if k.allowance == 0 || shareOf(a.Decision.Used, allowance) > k.share() {
			k.peak = a.Decision.Used
			k.allowance = allowance
		}
	}
}

func shareOf(used, allowance int64) float64 { return float64(used) / float64(max(allowance, 1)) }

func (k *keyStatistics) share() float64 { return shareOf(k.peak, k.allowance) }
