package engine

import (
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// sharedModel returns what stands for the request's model in r's rows of usage, or "".
func (s *selector) sharedModel(r *rule.Rule) string {
	if !r.IsReported() || !r.Key.Has(key.Model) {
		return ""
	}
	model, _ := key.ModelOf(&s.subject.Subject)
	return s.subject.Set().SharedModel(r, model)
}

// addUsageOnlyCharge adds a charge that only keeps r's usage; see report.go in package rule. The
// caller's own limit may be nil. A request that cannot be counted passes all the same.
func (s *selector) addUsageOnlyCharge(r *rule.Rule, own *rule.Limit) {
	if !r.IsReported() || s.skipsUsageOnly {
		return
	}
	source := s.subject.KeySource(r)
	source.ModelAs = s.sharedModel(r)
	storedKey, missing, err := s.names.readKey(r, source)
	if err != nil || missing != nil {
		return
	}
	c := charge{rule: r, limit: r.UsageOnlyLimit(own), amount: r.Cost.Amount}
	if s.price(&c) != nil {
		return
	}
	c.counter = s.names.usageOnlyCounter(r, storedKey, &s.subject.Caller, source.ModelAs)
	c.reportedKey = s.names.reportedKey(r, source)
	s.batch.charges = append(s.batch.charges, c)
}
