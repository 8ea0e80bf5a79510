package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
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
	UsagePath   string
	DryRun      bool // every limit is one

	// DecidingHeaders are the request headers that keys and conditions read.
	DecidingHeaders map[string]bool
}

// IsReserved reports whether a header is a proxy's to set, never a caller's. Rules
// that read one of the less common ones have made it the caller's own.
func (r *Rules) IsReserved(name string) bool {
	switch {
	case strings.HasPrefix(name, identity.AnnouncementPrefix), name == r.Proxies.Header:
		return true
	case request.IsProxyHeader(name):
		return !r.DecidingHeaders[name] || slices.Contains(request.ForwardingHeaders, name)
	default:
		return false
	}
}

// IsLookalike reports whether an API that reads '_' as '-' would take a header
// for one that is reserved, or that the rules read.
func (r *Rules) IsLookalike(name string) bool {
	if !strings.Contains(name, "_") || r.DecidingHeaders[name] || name == r.Proxies.Header {
		return false
	}
	twin := request.Hyphenated(name)
	return r.DecidingHeaders[twin] || r.IsReserved(twin) || slices.Contains(request.OverrideHeaders, twin)
}

// OnMissingKey says what becomes of a request that lacks a part of its key.
type OnMissingKey uint8

// The choices.
const (
	CountByAddress OnMissingKey = iota
	Reject
	Skip
)

// A Kind is what a limit bounds.
type Kind string

// The kinds.
const (
	Rate        Kind = "rate"
	Quota       Kind = "quota"
	Bandwidth   Kind = "bandwidth"
	Concurrency Kind = "concurrency"
)

// DryRunPrefix keeps a dry run off the enforced counter of the same name, on this
// node or another. No limit's name has a tab.
const DryRunPrefix = "dry-run\t"

// A Limit is one rule: which requests it covers, and what each key may spend.
type Limit struct {
	Index         int // in Rules.Limits
	Name          string
	HeaderName    header.Name
	Kind          Kind
	Key           key.Key
	OnMissingKey  OnMissingKey
	Match, Except match.Conditions
	DryRun        bool

	// Cost is charged up front. If the response tells the real cost, in a header
	// or in its JSON, Cost is the estimate.
	Cost       int64
	CostHeader string
	CostPaths  []meter.Path
	CountIf    match.Statuses // empty for every response

	// A caller's numbers are its client's, else its plan's, else the default.
	// They are resolved, and named for their counter. Nil means unlimited.
	Default  *noren.Limit
	ByPlan   map[string]*noren.Limit
	ByClient map[string]*noren.Limit
	Calendar calendar.Calendar

	// Among those numbers, the distinct periods and the shortest window.
	Periods        []noren.Period
	ShortestWindow time.Duration

	// SharesCounter is set if another limit names the same counter.
	SharesCounter bool

	// Impersonal is set if the limit treats a request alike whoever sent it.
	Impersonal bool

	Status int
	Body   string // empty for the standard problem document

	// The names of further response headers for this limit, each optional.
	LimitHeader, RemainingHeader, RetryAfterHeader string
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

// calendarFor lets a caller's calendar rule only a counter that is its own.
func (l *Limit) calendarFor(caller *identity.Caller) calendar.Calendar {
	switch {
	case l.Key.Has(key.Client):
		return caller.Calendar.Or(l.Calendar)
	case l.Key.Has(key.Group):
		return caller.GroupCalendar.Or(l.Calendar)
	default:
		return l.Calendar
	}
}

// isPersonal reports whether all who share caller's counter share its numbers.
func (l *Limit) isPersonal(caller *identity.Caller) bool {
	if caller.Client == "" {
		return caller.User != "" && l.Key.Has(key.User)
	}
	return l.Key.Has(key.Client) || caller.Group == "" && l.Key.Has(key.Group)
}

// guardsAddress reports whether the limit charges even requests that go no
// further than the gateway, which is what makes guessing keys slow.
func (l *Limit) guardsAddress() bool { return l.Kind == Rate && l.Key.IsAddress() }

// CostsByResponse reports whether Cost is an estimate.
func (l *Limit) CostsByResponse() bool { return l.CostHeader != "" || len(l.CostPaths) > 0 }

// chargesForService reports whether the limit counts what the upstream does for
// a caller, rather than how often the caller knocks.
func (l *Limit) chargesForService() bool {
	return l.Kind == Quota || l.Kind == Bandwidth || l.CostsByResponse()
}

func (l *Limit) dependsOnOutcome() bool { return l.Kind != Rate || l.reserves() }

func (l *Limit) reserves() bool {
	return l.measuresResponse() || len(l.CountIf) > 0
}

func (l *Limit) measuresResponse() bool { return l.Kind == Bandwidth || l.CostsByResponse() }

func (l *Limit) unit() string {
	switch l.Kind {
	case Bandwidth:
		return header.ContentBytes
	case Concurrency:
		return header.ConcurrentRequests
	default:
		return ""
	}
}
