// Package usage is the record that quotas are billed from: a row for each key and
// period. A store changes a row in the same step as its counter, so the two are equally
// exact and durable.
//
// Times are Unix microseconds. usage.lua in package redisstore mirrors the arithmetic.
package usage

import "strings"

// Unlimited is the limit of a caller who has none.
const Unlimited = -1

// lastPublicAction is the number of noren.Reset. That package imports this one.
const lastPublicAction = 4

// GrantAction is a noren.Action that is kept out of the library's API, because it needs an
// [Account]. It adds the op's cost to the allowance of the running period. Its decision
// is not allowed if the account's GrantID has been used before.
const GrantAction = lastPublicAction + 1

// An Account goes with an op on a quota, and says how to keep its row. Any quota with an
// account can be granted more, and a call is charged wholly to the period that admitted it.
type Account struct {
	Label

	// Limit is what the plan includes, or Unlimited. The op's own limit also has the overage.
	Limit int64

	// Thresholds are the percentages of the allowance at which an [Event] is due.
	Thresholds []int64

	// GrantID, unless it is empty, makes a grant count only once.
	GrantID string

	// OnlyForFormat1 marks a quota's second counter, which is where format 1 kept the count.
	// It is enforced only in a period in which it has held such a count. In any other, the
	// first counter has all that it has, so it answers as if it were granted [MaxGranted].
	OnlyForFormat1 bool
}

// Clone returns a copy that outlasts the op, whose texts are its caller's to reuse.
func (a *Account) Clone() *Account {
	clone := *a
	clone.Label = a.Label.Clone()
	return &clone
}

// A Label says whose a row is.
type Label struct {
	Rule string
	Key  string // in clear; empty if the key is left out of reports
	Plan string
}

// Clone returns a label with texts of its own.
func (l *Label) Clone() Label {
	return Label{Rule: strings.Clone(l.Rule), Key: strings.Clone(l.Key), Plan: strings.Clone(l.Plan)}
}

// IsReported is false for keys that callers can make up. Their rows hold only grants.
func (l *Label) IsReported() bool { return l.Key != "" }
