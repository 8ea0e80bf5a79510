package storage

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// findRisks returns, in sentences, the settings of the servers that could lose counts.
func findRisks(ctx context.Context, client redis.UniversalClient) ([]string, error) {
	var mu sync.Mutex
	risks := map[string]bool{}
	err := forEachPrimary(ctx, client, func(ctx context.Context, primary *redis.Client) error {
		info, err := primary.Info(ctx).Result()
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, risk := range risksIn(info) {
			risks[risk] = true
		}
		return nil
	})
	return slices.Sorted(maps.Keys(risks)), err
}

func risksIn(info string) (risks []string) {
	has := func(line string) bool { return strings.Contains(info, "\n"+line+"\r") }
	if has("aof_enabled:0") {
		risks = append(risks, "Redis keeps no append-only file, so restarting it loses quotas and bans; set appendonly yes.")
	}
	if !has("maxmemory:0") && !has("maxmemory_policy:noeviction") {
		risks = append(risks, "Redis evicts keys when it is full, which loses quotas and bans; set maxmemory-policy noeviction.")
	}
	return risks
}

func forEachPrimary(ctx context.Context, client redis.UniversalClient, visit func(context.Context, *redis.Client) error) error {
	switch client := client.(type) {
	case *redis.Client:
		return visit(ctx, client)
	case *redis.ClusterClient:
		return client.ForEachMaster(ctx, visit)
	default:
		return nil
	}
}
