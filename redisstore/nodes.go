package redisstore

import (
	"context"
	"time"
)

const (
	beatInterval = time.Second

	// nodeLifetime is how long a silent node still counts.
	nodeLifetime = 5 * time.Second

	// beatsToRejoin is how many heartbeats missing nodes get to show up again, as
	// after an outage, before they are taken to be gone.
	beatsToRejoin = 2
)

// A heartbeat tells the other nodes of this one, and counts them.
type heartbeat struct {
	store     *Store
	lowCounts int // heartbeats in a row that have found fewer nodes than the store assumes
}

func (h *heartbeat) beat(ctx context.Context) {
	s := h.store
	count, err := withTimeout(ctx, s.backgroundTimeout(), func(ctx context.Context) (int64, error) {
		return heartbeatScript.Run(ctx, s.client, []string{s.nodesKey()}, s.id, nodeLifetime.Milliseconds()).Int64()
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		h.lowCounts = 0
		// Without requests, only a call of our own can show an outage.
		s.topology.shardOf(s.nodesKey()).send(s.newProbe(tagOf(s.nodesKey())))
	case s.options.Nodes != 0: // the number is fixed
	case count < s.nodes.Load() && h.lowCounts < beatsToRejoin:
		h.lowCounts++
	default:
		h.lowCounts = 0
		s.nodes.Store(count)
	}
}

// leave takes this node out of the count, sooner than its silence would.
func (s *Store) leave() {
	_, _ = withTimeout(context.Background(), s.backgroundTimeout(), func(ctx context.Context) (int64, error) {
		return s.client.ZRem(ctx, s.nodesKey(), s.id).Result()
	})
}
