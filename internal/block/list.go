package block

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/records"
)

// A List is one gateway's copy of the blocks in a store. While the store fails, it stays
// as it was last seen.
type List struct {
	store   records.Blocks
	current atomic.Pointer[Set]

	mu      sync.Mutex // held while reading the store, so that no older set replaces a newer
	version *string    // of the current set; nil before the first
}

// NewList returns a list that is empty until it is refreshed.
func NewList(store records.Blocks) *List { return &List{store: store} }

// Current returns the blocks as last seen. A nil list has none.
func (l *List) Current() *Set {
	if l == nil {
		return nil
	}
	return l.current.Load()
}

// Refresh reads the blocks again if they have changed.
func (l *List) Refresh(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	version, err := l.store.BlocksVersion(ctx)
	if err != nil || (l.version != nil && *l.version == version) {
		return err
	}
	stored, err := l.store.Blocks(ctx)
	if err != nil {
		return err
	}
	blocks := make([]Block, 0, len(stored))
	for name, until := range stored {
		b := Block{Target: parseTarget(name)}
		if until.Before(records.Forever) {
			b.Until = until.UTC()
		}
		blocks = append(blocks, b)
	}
	l.current.Store(newSet(blocks))
	l.version = &version
	return nil
}

// Add blocks a target, or changes when its block ends.
func (l *List) Add(ctx context.Context, now time.Time, b Block) error {
	return l.write(ctx, now, b.Target, cmp.Or(b.Until, records.Forever))
}

// Remove ends a target's block.
func (l *List) Remove(ctx context.Context, now time.Time, target Target) error {
	return l.write(ctx, now, target, now)
}

func (l *List) write(ctx context.Context, now time.Time, target Target, until time.Time) error {
	if err := l.store.SetBlock(ctx, now, target.String(), until); err != nil {
		return err
	}
	return l.Refresh(ctx)
}
