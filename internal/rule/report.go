package rule

import (
	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/usage"
)

// A quota's usage is kept beside its first counter. Two kinds of call have no counter
// that could keep it, and are charged to a tally, which is a quota that never refuses:
//
//   - An unlimited caller's. On a key that is shared, the tally is a counter of its own,
//     so that it spends nothing of the others'.
//   - One to a model that the config does not list by name. Callers can make up such
//     names, so all that match one entry of models, or none, share a tally.

const tallySuffix = "#tally#"

// otherModels stands for those that match no entry of models.
const otherModels = "(other)"

// HasAccounts reports whether the rule's keys can be granted more.
func (r *Rule) HasAccounts() bool { return r.derived.hasAccounts }

// IsReported reports whether the rule keeps a row of usage for each key and period.
func (r *Rule) IsReported() bool { return r.derived.isReported }

// TallyLimit returns the limit of a tally for a caller with the given one, which may be nil.
func (r *Rule) TallyLimit(own *Limit) *Limit {
	if own == nil || *own.Period == *r.Limit.Period {
		return r.derived.tally
	}
	return newTally(own)
}

func newTally(like *Limit) *Limit {
	endless := noren.Limit{Name: like.Name, Rate: noren.MaxAmount, Period: like.Period, OnStoreError: noren.AllowOnError}.Resolved()
	return &Limit{Limit: endless, enforced: endless, isTally: true}
}

// AppendTallySuffix adds what follows the key in a tally's name.
func (r *Rule) AppendTallySuffix(name []byte, caller *identity.Caller, sharedModel string) []byte {
	if sharedModel == "" && r.hasOwnCounter(caller) {
		return name
	}
	return append(name, tallySuffix...)
}

// SharedModel returns what stands for a model in a rule's rows of usage, or "" if that
// is its own name.
func (s *Set) SharedModel(r *Rule, model string) string {
	if !r.Key.Has(key.Model) {
		return ""
	}
	switch entry := s.Models.Find(model); entry.Pattern {
	case "":
		return otherModels
	case model:
		return ""
	default:
		return entry.Pattern
	}
}

// Account returns what goes with an op under one of a rule's limits. The key is empty for a
// counter that keeps no usage.
func (s *Set) Account(r *Rule, limit *Limit, reportedKey string, caller *identity.Caller) usage.Account {
	account := usage.Account{Limit: limit.Rate}
	if limit.isTally {
		account.Limit = usage.Unlimited
	}
	if reportedKey == "" {
		return account
	}
	account.Label = usage.Label{Rule: r.Name, Key: reportedKey, Plan: caller.Plan}
	if !r.DryRun && !limit.isTally {
		account.Thresholds = s.Thresholds
	}
	return account
}

// ReportedKey returns the name under which a key is reported, or "" if it is not.
func (s *Set) ReportedKey(r *Rule, value key.Value) string {
	if !r.IsReported() || value.ByAddress || s.SharedModel(r, value.Model) != "" {
		return ""
	}
	return OrNone(value.Shown)
}

// OrNone names the one key that can be empty: the route of a request that has none.
func OrNone(shownKey string) string {
	if shownKey == "" {
		return "(none)"
	}
	return shownKey
}

// ReportedCounters returns the names of the counters that may hold a key's rows.
func (r *Rule) ReportedCounters(value key.Value) []string {
	if !r.IsReported() {
		return nil
	}
	return []string{value.Stored, value.Stored + tallySuffix}
}
