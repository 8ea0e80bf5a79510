// Package records says what the state file and Redis keep besides counters. All
// gateways on one store see the same records.
package records

import (
	"context"
	"time"

	"github.com/noren/noren/internal/usage"
)

// A Store has all the records. Each now is the time on the clock that limits are decided on.
type Store interface {
	Usage
	Outbox
	Blocks
	Notes
}

// Usage reads the rows that charges have left. A limit is named as its ops name it.
type Usage interface {
	// Rows calls each for every reported row that starts before to, and whose next
	// period ends after from. It may call it for other rows too.
	Rows(ctx context.Context, limit string, from, to time.Time, each func(usage.Row)) error

	// History returns the reported rows of one counter, in any order.
	History(ctx context.Context, limit, key string) ([]usage.Row, error)
}

// An Outbox holds events until they have been delivered.
type Outbox interface {
	// ClaimEvents returns up to n events that are due. They are due again after lease, so
	// no other gateway sends them meanwhile, and a crash loses none.
	ClaimEvents(ctx context.Context, now time.Time, n int, lease time.Duration) ([]Claim, error)

	// PostponeEvent sets when an event is due again.
	PostponeEvent(ctx context.Context, claim Claim, due time.Time) error

	RemoveEvent(ctx context.Context, claim Claim) error
}

// A Claim is an event, and what its outbox needs in order to find it again.
type Claim struct {
	usage.Event
	Place, Name string
}

// Blocks are a set of names, each with the time at which it ends.
type Blocks interface {
	// BlocksVersion is cheap to ask for, and changes whenever the set is written to.
	BlocksVersion(ctx context.Context) (string, error)

	// Blocks may include some that have ended.
	Blocks(ctx context.Context) (map[string]time.Time, error)

	// SetBlock adds or changes a block. One that ends now is removed.
	SetBlock(ctx context.Context, now time.Time, name string, until time.Time) error
}

// Forever is the end of a block that has none.
var Forever = time.Unix(1<<32-1, 0)

// Notes are texts that are found by name.
type Notes interface {
	// Note returns "" if there is none.
	Note(ctx context.Context, now time.Time, name string) (string, error)

	// SetNotes saves texts by name, for some time.
	SetNotes(ctx context.Context, now time.Time, texts map[string]string, lifetime time.Duration) error
}
