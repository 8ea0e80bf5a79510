package redisstore

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// scanStep keeps one SCAN to about a millisecond.
const scanStep = 1000

// scan returns the keys that match a pattern, on every primary.
func (s *Store) scan(ctx context.Context, pattern string) (map[string]bool, error) {
	var mu sync.Mutex
	found := map[string]bool{} // SCAN may repeat a key
	scanOne := func(ctx context.Context, server redis.Cmdable) error {
		for cursor := uint64(0); ; {
			keys, next, err := server.Scan(ctx, cursor, pattern, scanStep).Result()
			mu.Lock()
			for _, key := range keys {
				found[key] = true
			}
			mu.Unlock()
			if next == 0 || err != nil {
				return err
			}
			cursor = next
		}
	}

	var err error
	if cluster := s.topology.cluster; cluster != nil {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error { return scanOne(ctx, primary) })
	} else {
		err = scanOne(ctx, s.client)
	}
	return found, unavailable(err)
}
