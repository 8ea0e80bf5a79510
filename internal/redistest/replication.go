//go:build unix

package redistest

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

// MasterName is what the sentinels call their primary.
const MasterName = "noren"

// StartSentinelSet runs a primary, its replica and a sentinel that watches them.
func (p Program) StartSentinelSet(tb testing.TB) (primary, replica, sentinel *Server) {
	tb.Helper()
	primary = p.Start(tb)
	replica = p.Start(tb, "replicaof 127.0.0.1 "+primary.Port())
	primary.awaitReplica()
	sentinel = p.start(tb, []string{
		"sentinel monitor " + MasterName + " 127.0.0.1 " + primary.Port() + " 1",
		"sentinel down-after-milliseconds " + MasterName + " 2000",
		"sentinel failover-timeout " + MasterName + " 5000",
	}, "--sentinel")
	Eventually(tb, "the sentinel to find the replica", func() bool {
		return strings.Contains(sentinel.Do("SENTINEL", "REPLICAS", MasterName), "master-link-status:ok")
	})
	return primary, replica, sentinel
}

// awaitReplica waits until a write has reached the replica. The primary may report
// the replica as online a second earlier.
func (s *Server) awaitReplica() {
	s.tb.Helper()
	conn := s.Client.Conn()
	defer conn.Close()
	Eventually(s.tb, "replication", func() bool {
		conn.FunctionFlush(s.tb.Context()) // a write that needs no slot
		return conn.Wait(s.tb.Context(), 1, time.Second).Val() == 1
	})
}

// KillOnceReplicated pauses a primary's writes, waits until the replica has them all,
// and kills the primary. A plain Kill would lose a random number of writes.
func (s *Server) KillOnceReplicated(replica *Server) {
	s.tb.Helper()
	s.Do("CLIENT", "PAUSE", time.Minute.Milliseconds(), "WRITE")
	offset := regexp.MustCompile(`master_repl_offset:\d+`)
	Eventually(s.tb, "the replica to catch up", func() bool {
		return offset.FindString(s.Do("INFO", "replication")) == offset.FindString(replica.Do("INFO", "replication"))
	})
	s.Kill()
}
