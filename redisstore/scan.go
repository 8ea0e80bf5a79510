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
		keys := server.Scan(ctx, 0, pattern, scanStep).Iterator()
		for keys.Next(ctx) {
			mu.Lock()
			found[keys.Val()] = true
			mu.Unlock()
		}
		return keys.Err()
	}

	var err error
	if cluster := s.topology.cluster; cluster != nil {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error { return scanOne(ctx, primary) })
	} else {
		err = scanOne(ctx, s.client)
	}
	return found, unavailable(err)
}
