package monitor

import (
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// An Observer counts for one set of rules.
type Observer struct {
	monitor *Monitor
	byRule  []ruleStats // by the rule's index

	backends map[string]*backend
}

// ruleStats are what is known of one rule's traffic.
type ruleStats struct {
	results *resultCounter
	top     *topKeys
	keying  keying // of the top keys
}

// A keying is what decides which counter a request is charged to. When a reload changes
// it, the top keys so far stand for counters that are no longer used.
type keying struct {
	key        string
	counter    string // a dry run has one of its own
	ipv6Prefix int
}

// Watch returns the observer for rules, and drops the counts of any others.
func (m *Monitor) Watch(rules *rule.Set) *Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	o := &Observer{monitor: m}
	kept := map[string]ruleStats{}
	for _, r := range rules.Rules {
		stats, found := m.byRule[r.Name]
		if !found {
			stats.results = &resultCounter{}
		}
		current := keying{key: r.Key.String(), counter: r.Limit.Name, ipv6Prefix: rules.IPv6Prefix}
		if stats.keying != current {
			stats.keying = current
			stats.top = &topKeys{}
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
	if ev.Slot.Result == engine.Shed {
		o.monitor.total.count(engine.Rejected, shed)
	} else {
		o.monitor.total.count(v.Result, causeOf(v.Reason))
	}
	if v.Delay > 0 {
		o.monitor.delays.Observe(v.Delay.Seconds())
	}
	for effect := range ev.Effects() {
		if effect.Result == "" {
			continue
		}
		stats := &o.byRule[effect.Rule.Index()]
		if effect.Op != nil {
			stats.results.count(effect.Result, overLimit)
			stats.top.count(effect.Op.Key, &ev.Subject, effect)
		} else {
			stats.results.count(effect.Result, causeOf(v.Reason))
			stats.top.count(uncountedID(&ev.Subject, effect), &ev.Subject, effect)
		}
	}
}

// Finished counts a response.
func (o *Observer) Finished(ev *engine.Evaluation, status int) {
	o.monitor.responseCounter(status).Inc()
	if c := ev.Slot.Capacity; c != nil {
		o.backends[c.Backend].countSlot(&ev.Slot)
	}
	if r := ev.Estimated(); r != nil {
		o.monitor.missingCosts.WithLabelValues(r.Name).Inc()
	}
}

// Total returns the activity of all requests.
func (o *Observer) Total() Activity { return o.monitor.total.activity() }

// Activity returns that of one rule.
func (o *Observer) Activity(r *rule.Rule) Activity { return o.byRule[r.Index()].results.activity() }

// TopKeys returns all of a rule's busy keys, the most refused first and then the busiest.
func (o *Observer) TopKeys(r *rule.Rule) []TopKey { return o.byRule[r.Index()].top.all() }

// FindKey returns the busy key that is shown as text, with the caller last seen
// behind it.
func (o *Observer) FindKey(r *rule.Rule, text string) (key.Value, bool) {
	for _, top := range o.TopKeys(r) {
		if !top.Keyless && top.Value.Shown == text {
			return top.Value, true
		}
	}
	return key.Value{}, false
}
