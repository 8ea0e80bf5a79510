package header

import "time"

// Advice is what a response's headers tell a caller about its limits.
type Advice struct {
	// RetryAfter is valid only if HasRetryAfter is set. It is never negative.
	RetryAfter    time.Duration
	HasRetryAfter bool

	Budgets []Budget

	// NoRetry means that the server asks not to be tried again.
	NoRetry bool

	// Global means that a refusal concerns all requests, whatever bucket it names.
	Global bool
}

// A Budget is one limit as a response describes it. Figures that the response does
// not give are zero.
type Budget struct {
	Name  string
	Scope Scope
	Unit  Unit

	Limit     int64
	Window    time.Duration // the time to which Limit applies
	Remaining int64
	Cost      int64 // of this request

	// Reset is the time until the limit resets. It is valid only if HasReset is set.
	Reset    time.Duration
	HasReset bool

	// ResetIsTimestamp means that the reset was given as a point in time, so Reset is
	// only as exact as the Date header.
	ResetIsTimestamp bool

	// ResetIsPartial means that Reset is when some room returns, and not all of it.
	ResetIsPartial bool

	// RefillsEvenly means that what is used comes back at a steady rate until Reset.
	RefillsEvenly bool
}

// Exhausted reports whether too little remains for another request like this one.
func (b Budget) Exhausted() bool { return b.Remaining < max(b.Cost, 1) }

// A Scope says which requests spend a budget.
type Scope uint8

const (
	// ScopePolicy covers the requests whose responses describe the budget, which
	// may be all requests.
	ScopePolicy Scope = iota

	// ScopeResource covers the requests whose responses name the same resource, as
	// GitHub's do.
	ScopeResource

	// ScopeEndpoint covers the requests for one endpoint.
	ScopeEndpoint

	// ScopeChannel covers the requests that name the same bucket and have the same
	// first ID in their paths, such as that of a Discord channel.
	ScopeChannel
)

// A Unit is what a budget counts.
type Unit uint8

// The units that a budget can count.
const (
	UnitRequests Unit = iota
	UnitAmount        // tokens or bytes, of which a request takes an unknown number
	UnitSlots         // concurrent requests
)
