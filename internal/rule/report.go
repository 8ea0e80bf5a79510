package rule

import (
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/usage"
)

// A quota's usage is kept beside its first counter. Two kinds of call have no counter
// that could keep it, and are charged to a usage-only counter, which never refuses:
//
//   - An unlimited caller's. On a key that is shared, that is a counter of its own,
//     so that it spends nothing of the others'.
//   - One to a model that the config does not list by name. Callers can make up such
//     names, so all that match one entry of models, or none, share one.

const usageOnlySuffix = "#usage#"

// otherModels stands for those that match no entry of models.
const otherModels = "(other)"

// HasAccounts reports whether the rule's keys can be granted more.
func (r *Rule) HasAccounts() bool { return r.derived.hasAccounts }

// IsReported reports whether the rule keeps a row of usage for each key and period.
func (r *Rule) IsReported() bool { return r.derived.isReported }

// UsageOnlyLimit returns the limit of a usage-only counter. The caller's own may be nil.
func (r *Rule) UsageOnlyLimit(own *Limit) *Limit {
	if own == nil || *own.Period == *r.Limit.Period {
		return r.derived.usageOnly
	}
	return newUsageOnlyLimit(own)
}

func newUsageOnlyLimit(like *Limit) *Limit {
	endless := noren.Limit{Name: like.Name, Rate: noren.MaxAmount, Period: like.Period, OnStoreError: noren.AllowOnError}.Resolved()
	return &Limit{Limit: endless, enforced: endless, isUsageOnly: true}
}

// AppendUsageOnlySuffix adds what follows the key in a usage-only counter's name.
func (r *Rule) AppendUsageOnlySuffix(name []byte, caller *identity.Caller, sharedModel string) []byte {
	if sharedModel == "" && r.hasOwnCounter(caller) {
		return name
	}
	return append(name, usageOnlySuffix...)
}

// SharedModel returns what stands for a model in a rule's rows of usage, or "" if that
// is its own name.
func (s *Set) SharedModel(r *Rule, model string) string {
	if !r.Key.Has(key.Model) {
		return ""
	}
	switch pattern := s.Models.Find(model).Pattern; {
	case pattern == "":
		return otherModels
	case strings.Contains(pattern, "*"):
		return pattern
	default:
		return ""
	}
}

// Account returns what goes with an op under one of a rule's limits. The key is empty for a
// counter that keeps no usage.
func (s *Set) Account(r *Rule, limit *Limit, reportedKey string, caller *identity.Caller) usage.Account {
	account := usage.Account{Limit: limit.Rate}
	if limit.isUsageOnly {
		account.Limit = usage.Unlimited
	}
	if reportedKey == "" {
		return account
	}
	account.Label = usage.Label{Rule: r.Name, Key: reportedKey, Plan: caller.Plan}
	if !r.DryRun && !limit.isUsageOnly {
		account.Thresholds = s.Thresholds
	}
	return account
}

// ReportedKey returns the name under which a key is reported, or "" if it is not.
func (s *Set) ReportedKey(r *Rule, value key.Value) string {
	if !r.IsReported() || value.ByAddress || s.SharedModel(r, value.Model) != "" {
		return ""
	}
	return value.Reported
}

// StandsForModels reports whether a key's model is the name of a shared row, and so of no model.
func (s *Set) StandsForModels(r *Rule, value key.Value) bool {
	return value.Model != "" && s.SharedModel(r, value.Model) == value.Model
}

// ReportedCounters returns the names of the counters that may hold a key's rows.
func (r *Rule) ReportedCounters(value key.Value) []string {
	if !r.IsReported() {
		return nil
	}
	return []string{value.Stored, value.Stored + usageOnlySuffix}
}
