//go:build unix

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/redistest"
)

// A replicatedRedis is a Sentinel set, or a cluster with a replica for one shard.
type replicatedRedis struct {
	setting          string // for the config's store
	primary, replica *redistest.Server
	watchers         []*redistest.Server // those that decide on a failover
	knowsReplica     func(watcher *redistest.Server) bool
}

func startSentinel(t *testing.T) *replicatedRedis {
	primary, replica, sentinel := redistest.Redis.StartSentinelSet(t)
	return &replicatedRedis{
		setting: fmt.Sprintf("redis: {sentinels: %q, master: %s}", sentinel.Addr, redistest.MasterName),
		primary: primary, replica: replica, watchers: []*redistest.Server{sentinel},
		knowsReplica: func(watcher *redistest.Server) bool {
			replicas := watcher.Do("SENTINEL", "REPLICAS", redistest.MasterName)
			return strings.Contains(replicas, "master-link-status:ok") && !strings.Contains(replicas, "s_down")
		},
	}
}

func startCluster(t *testing.T) *replicatedRedis {
	cluster := redistest.Redis.StartCluster(t, 3, "cluster-node-timeout 2000")
	return &replicatedRedis{
		setting: "redis: {cluster: ['" + strings.Join(cluster.Addrs, "', '") + "']}",
		primary: cluster.Shards[0], replica: cluster.AddReplica(cluster.Shards[0]), watchers: cluster.Shards[1:],
		knowsReplica: func(watcher *redistest.Server) bool {
			return strings.Contains(watcher.Do("CLUSTER", "NODES"), " slave ")
		},
	}
}

func (r *replicatedRedis) canFailOver() bool {
	isUnaware := func(watcher *redistest.Server) bool { return !r.knowsReplica(watcher) }
	isLinked := strings.Contains(r.replica.Do("INFO", "replication"), "master_link_status:up")
	return isLinked && !slices.ContainsFunc(r.watchers, isUnaware)
}

// awaitPromotion waits until the replica has taken over. The old primary then returns as its replica.
func (r *replicatedRedis) awaitPromotion(t *testing.T) {
	redistest.Eventually(t, "the replica to take over", func() bool {
		return strings.Contains(r.replica.Do("INFO", "replication"), "role:master")
	})
	r.primary.Restart()
	r.primary, r.replica = r.replica, r.primary
}

// failOver kills the primaries of Sentinel and Cluster together, since each takes
// seconds to notice. It first spends a part of several keys' quotas, so that some
// of them lie in the shard that fails.
func failOver(s *story) {
	const keys, part = 10, 4
	deployments := s.deployments(onReplicated)
	before := map[*story][]*call{}
	var chargers []func()
	for _, d := range deployments {
		redistest.Eventually(s.t, "a replica that can take over", d.failover.canFailOver)
		for range keys {
			own := s.newStory(d, s.random)
			before[own] = own.askAtOnce(own.requests(part, "/quota"))
		}
	}

	for _, d := range deployments {
		chargers = append(chargers, s.newStory(d, s.random).keepCharging())
		d.failover.primary.KillOnceReplicated(d.failover.replica)
	}
	for _, d := range deployments {
		d.failover.awaitPromotion(s.t)
	}
	s.awaitRecovery()
	for _, stop := range chargers {
		stop()
	}

	for own, calls := range before {
		calls = append(calls, own.askAtOnce(own.requests(allowance, "/quota"))...)
		own.claimQuota(failoverKeeps, calls)
	}
}
