package redisstore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
)

// probeTags lie in different quarters of a cluster's slots.
var probeTags = []string{"a", "b", "c", "d"}

// newProbe returns a sub-batch that uses everything that a real decision needs of Redis.
func (s *Store) newProbe(tag string) *subBatch {
	limit := noren.Limit{Name: sharedName, Rate: noren.MaxAmount, Per: time.Millisecond, OnStoreError: noren.AllowOnError}
	return s.subBatchFor(time.Time{}, noren.Op{Limit: limit.Resolved(), Key: s.probeKey(tag), Cost: 1, Reserve: true})
}

// probe returns nil if the shard can decide. It also finds out whether a Redis
// behind one address has slots.
func (s *shard) probe(ctx context.Context, timeout time.Duration) error {
	store := s.store
	tags := probeTags
	if store.topology.cluster != nil {
		s.mu.Lock()
		tags = []string{cmp.Or(s.failedTag, tagOf(store.nodesKey()))}
		s.mu.Unlock()
	}
	_, err := withTimeout(ctx, timeout, func(ctx context.Context) (struct{}, error) {
		if err := store.topology.refresh(ctx); err != nil {
			return struct{}{}, err
		}
		err := s.tryTags(ctx, tags)
		if redis.HasErrorPrefix(err, "CROSSSLOT") {
			store.topology.hasSlots.Store(true)
			err = s.tryTags(ctx, tags)
		}
		if errors.Is(err, errNotRun) { // its reply has told the server's time
			err = s.tryTags(ctx, tags)
		}
		return struct{}{}, err
	})
	return err
}

func (s *shard) tryTags(ctx context.Context, tags []string) (failure error) {
	var subBatches []*subBatch
	for _, tag := range tags {
		subBatches = append(subBatches, s.store.newProbe(tag))
	}
	calls := s.store.newCalls(subBatches, s.serverNow())
	for i, result := range s.store.roundTrip(ctx, calls) {
		reply, err := result.Text()
		if err == nil {
			err = s.read(calls[i], reply)
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}
