// Package nowait marks a decision whose asker would discard a late answer. A store then
// fails at once in an outage, instead of waiting for it to end.
package nowait

import "context"

type key struct{}

// Mark returns ctx with the mark.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// IsMarked reports whether ctx descends from one that [Mark] has returned.
func IsMarked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
