//go:build unix

package redistest

import (
	"strings"
	"testing"
)

const hashSlots = 16384

// A Cluster is a Redis Cluster: primaries that divide the hash slots among them.
type Cluster struct {
	Shards []*Server
	Addrs  []string

	program  Program
	settings []string
}

// StartCluster runs a primary for each shard, with further lines for their configuration.
func (p Program) StartCluster(tb testing.TB, shards int, settings ...string) *Cluster {
	tb.Helper()
	c := &Cluster{program: p, settings: settings}
	for i := range shards {
		shard, busPort := c.startNode(tb)
		firstSlot := i * hashSlots / shards
		lastSlot := (i+1)*hashSlots/shards - 1
		shard.Do("CLUSTER", "ADDSLOTSRANGE", firstSlot, lastSlot)
		shard.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		c.meet(shard, busPort)
		c.Shards = append(c.Shards, shard)
		c.Addrs = append(c.Addrs, shard.Addr)
	}
	for _, shard := range c.Shards {
		shard.awaitCluster()
	}
	return c
}

func (c *Cluster) startNode(tb testing.TB) (node *Server, busPort string) {
	tb.Helper()
	busPort = FreePort()
	settings := append([]string{"cluster-enabled yes", "cluster-port " + busPort, "appendonly yes"}, c.settings...)
	return c.program.Start(tb, settings...), busPort
}

// meet introduces a new node to every primary.
func (c *Cluster) meet(node *Server, busPort string) {
	for _, shard := range c.Shards {
		shard.Do("CLUSTER", "MEET", "127.0.0.1", node.Port(), busPort)
	}
}

// awaitCluster waits until the node sees every slot served.
func (s *Server) awaitCluster() {
	s.tb.Helper()
	Eventually(s.tb, "the cluster to form", func() bool {
		info := s.Do("CLUSTER", "INFO")
		return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
	})
}

// AddReplica runs a replica of a primary, and waits until it could take over.
func (c *Cluster) AddReplica(primary *Server) *Server {
	tb := primary.tb
	tb.Helper()
	replica, busPort := c.startNode(tb)
	c.meet(replica, busPort)
	replica.awaitCluster()
	primaryID := primary.Do("CLUSTER", "MYID")
	replica.Do("CLUSTER", "REPLICATE", primaryID)
	primary.awaitReplica()
	for _, shard := range c.Shards {
		Eventually(tb, "the primaries to learn of the replica", func() bool {
			return strings.Contains(shard.Do("CLUSTER", "NODES"), "slave "+primaryID)
		})
	}
	return replica
}

// ShardWith returns the primary that has a key which matches the pattern, and the key.
func (c *Cluster) ShardWith(pattern string) (*Server, string) {
	tb := c.Shards[0].tb
	tb.Helper()
	for _, shard := range c.Shards {
		if keys := shard.Client.Keys(tb.Context(), pattern).Val(); len(keys) > 0 {
			return shard, keys[0]
		}
	}
	tb.Fatalf("no shard has a key like %s", pattern)
	return nil, ""
}
