package monitor

import (
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// An Observer counts for one set of rules.
type Observer struct {
	monitor *Monitor
	byRule  []*ruleStats // by the rule's index
}

// Watch returns the observer for rules, and drops the counts of any others.
func (m *Monitor) Watch(rules *rule.Set) *Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &Observer{monitor: m}
	kept := map[string]*ruleStats{}
	for _, r := range rules.Rules {
		stats := m.byRule[r.Name]
		if stats == nil {
			stats = &ruleStats{}
		}
		kept[r.Name] = stats
		o.byRule = append(o.byRule, stats)
	}
	m.byRule = kept
	return o
}

// Decided counts a verdict.
func (o *Observer) Decided(ev *engine.Evaluation) {
	v := &ev.Verdict
	o.monitor.total.count(v.Result)
	if v.Delay > 0 {
		o.monitor.delays.Observe(v.Delay.Seconds())
	}
	for effect := range ev.Effects() {
		if effect.Result == "" {
			continue
		}
		stats := o.byRule[effect.Rule.Index()]
		stats.results.count(effect.Result)
		if effect.Op != nil {
			stats.top.count(&ev.Subject, effect)
		}
	}
}

// Finished counts a response.
func (o *Observer) Finished(ev *engine.Evaluation, status int) {
	o.monitor.responseCounter(status).Inc()
	if r := ev.Estimated(); r != nil {
		o.monitor.missingCosts.WithLabelValues(r.Name).Inc()
	}
}

// Total returns the activity of all requests.
func (o *Observer) Total() Activity { return o.monitor.total.activity() }

// Rule returns one rule's activity, and its busiest keys.
func (o *Observer) Rule(r *rule.Rule) (Activity, []TopKey) {
	stats := o.byRule[r.Index()]
	return stats.results.activity(), stats.top.list()
}

// TrackedKeys returns all of a rule's busy keys, each with the caller last seen behind it.
func (o *Observer) TrackedKeys(r *rule.Rule) (keys []key.Value) {
	for _, top := range o.byRule[r.Index()].top.all() {
		keys = append(keys, top.value)
	}
	return keys
}

// FindKey returns the busy key that is shown as text, with the caller last seen
// behind it.
func (o *Observer) FindKey(r *rule.Rule, text string) (key.Value, bool) {
	for _, top := range o.byRule[r.Index()].top.all() {
		if top.Key == text {
			return top.value, true
		}
	}
	return key.Value{}, false
}
