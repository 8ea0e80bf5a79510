package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/noren/noren"
)

// Backlog returns the number of quota charges and refunds that Redis has yet to
// confirm. Those that were made for one counter without Redis count as one.
func (s *Store) Backlog() (n int) {
	for _, shard := range s.topology.shards() {
		n += shard.backlog.quotas() + shard.quotasInDoubt()
	}
	return n
}

// quotasInDoubt counts the settlements that Redis may have missed, and the takes
// that it may have charged for nothing.
func (s *shard) quotasInDoubt() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.inDoubt {
		mayHaveRun := c.attemptsInDoubt.Load() > 0
		for _, sub := range c.subBatches {
			for _, op := range sub.ops {
				mayHaveCharged := op.Action == noren.Take && mayHaveRun
				if op.Limit.Period != nil && (op.Action == noren.Settle || mayHaveCharged) {
					n++
				}
			}
		}
	}
	return n
}

// Shutdown hands Redis what it has missed, and takes this node out of the count.
// While there is a [Store.Backlog], it keeps trying until ctx ends. It reports
// charges that could not be handed over.
func (s *Store) Shutdown(ctx context.Context) error {
	s.stop()
	s.background.Wait()
	defer s.leave()
	for {
		err := s.catchUpAllShards()
		lost := s.Backlog()
		if lost == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, so %d of this node's quota charges and refunds may be lost: %w", ErrUnavailable, lost, cmp.Or(err, errNotRun))
		case <-time.After(maintenanceInterval):
		}
	}
}

// Close is [Store.Shutdown] with a single try.
func (s *Store) Close() error {
	ended, end := context.WithCancel(context.Background())
	end()
	return s.Shutdown(ended)
}

func (s *Store) catchUpAllShards() (failure error) {
	ctx := context.Background()
	for _, shard := range s.topology.shards() {
		var err error
		if shard.outage() != nil {
			err = shard.probe(ctx, s.backgroundTimeout())
		}
		if err == nil {
			err = shard.catchUp(ctx, maxBacklog)
		}
		if err == nil {
			shard.acknowledge(ctx)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}
