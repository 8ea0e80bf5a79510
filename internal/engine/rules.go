package engine

import (
	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/key"
	"github.com/noren/noren/internal/match"
	"github.com/noren/noren/internal/request"
)

// Rules are all that an engine decides by. They never change; a reload makes
// new ones.
type Rules struct {
	Routes      []*match.Route
	Limits      []*Limit
	Identity    identity.Resolver
	Proxies     request.Proxies
	IPv6Prefix  int
	Dialects    []header.Dialect
	CORSOrigins []string // lower case; "*" allows every origin
}

// OnMissingKey says what becomes of a request that lacks a part of its key.
type OnMissingKey uint8

// The choices.
const (
	CountByAddress OnMissingKey = iota
	Reject
	Skip
)

// A Limit is one rule: which requests it covers, and what each key may spend.
type Limit struct {
	Name          string
	HeaderName    header.Name
	Key           key.Key
	OnMissingKey  OnMissingKey
	Match, Except match.Conditions
	Cost          int64
	DryRun        bool

	// A caller's numbers are its client's, else its plan's, else the default.
	// They are resolved, and named for their counter. Nil means unlimited.
	Default  *noren.Limit
	ByPlan   map[string]*noren.Limit
	ByClient map[string]*noren.Limit

	// SharesCounter is set if another limit names the same counter.
	SharesCounter bool

	Status int
	Body   string // empty for the standard problem document
}

func (l *Limit) numbersFor(caller *identity.Caller) *noren.Limit {
	if numbers, ok := l.ByClient[caller.Client]; ok {
		return numbers
	}
	if numbers, ok := l.ByPlan[caller.Plan]; ok {
		return numbers
	}
	return l.Default
}
