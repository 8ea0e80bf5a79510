package fleet

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
	"github.com/noren/noren/internal/redistest"
)

func durableRedis(t *testing.T) *redistest.Server {
	return redistest.Start(t, "appendonly yes", "appendfsync no")
}

func TestADistantRedisIsSlowButNotDown(t *testing.T) {
	const distance = 60 * time.Millisecond
	relay := redistest.Start(t).NewRelay(redistest.Faults{MinDelay: distance, MaxDelay: distance})
	f := launchFleet(t, 3, "redis://"+relay.Addr)
	f.expectStatuses(f.crowd(150, 8, "/thousand"), map[int]int{200: 1000, 429: 200})
	f.expectStatuses(f.crowd(150, 2, "/paid?customer=a"), map[int]int{200: paidQuota, 429: 300 - paidQuota})
	f.neverSawAnOutage()
}

func TestBusyGatewaysDoNotTakeRedisForDown(t *testing.T) {
	f := launchFleet(t, 3, "redis://"+redistest.Start(t).Addr)
	f.expectStatuses(f.crowd(3000, 2, "/thousand", "/"), map[int]int{200: 1000, 429: 5000})
	f.neverSawAnOutage()
}

func TestQuotasHoldThroughJitter(t *testing.T) {
	t.Parallel()
	relay := redistest.Start(t).NewRelay(redistest.Faults{MinDelay: 20 * time.Millisecond, MaxDelay: 150 * time.Millisecond})
	f := launchFleet(t, 3, "redis://"+relay.Addr)
	if l := f.underLoad(func(l *load) { l.awaitSales(100) }); l.unavailable.Load() > 0 {
		t.Error("requests got 503")
	}
	f.admitsExactlyFifty("jitter")
}

func TestQuotasHoldThoughAnswersAreLost(t *testing.T) {
	t.Parallel()
	relay := redistest.Start(t).NewRelay(redistest.Faults{})
	f := launchFleet(t, 3, "redis://"+relay.Addr)
	f.underLoad(func(*load) {
		relay.Set(redistest.Faults{LoseOneIn: 4})
		redistest.Eventually(t, "lost answers", func() bool { return relay.AnswersLost.Load() >= 200 })
		f.admitsExactlyFifty("lossy")
		relay.Set(redistest.Faults{})
	})
}

func TestQuotasHoldWhileRedisFlaps(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := server.NewRelay(redistest.Faults{})
	f := launchFleet(t, 3, "redis://"+relay.Addr)
	passed := 0
	f.underLoad(func(l *load) {
		for flap := range 6 {
			if flap%2 == 0 {
				server.Freeze() // it runs the calls in flight late
			} else {
				relay.Set(redistest.Faults{Down: true})
			}
			f.allSay("Redis is unavailable")
			passed += f.crowd(6, 10, "/fifty/flapping")[http.StatusOK]
			server.Thaw()
			relay.Set(redistest.Faults{})
			f.allSay("Redis answers")
			l.awaitSales(7)
		}
	})
	if passed < 50 || passed > 100 {
		t.Errorf("%d passed a rate of 50, want at most twice that", passed)
	}
	f.node(0).Expect("429", "/fifty/flapping")
}

func TestAnOutageDoesNotRenewAQuota(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := launchFleet(t, 3, "redis://"+server.Addr)
	f.node(0).Expect("200 200 200 429", "/spent")
	witness := f.replace(0)

	server.Freeze()
	var blip sync.WaitGroup
	blip.Go(func() { f.expectStatuses(f.crowd(6, 1, "/spent"), map[int]int{429: 6}) })
	f.allSay("Redis is unavailable")
	server.Thaw()
	blip.Wait()

	server.Freeze()
	witness.Expect("429", "/spent")
	for i := range f.nodes {
		f.replace(i)
	}
	f.expectStatuses(f.crowd(6, 2, "/spent"), map[int]int{503: 12})
	server.Thaw()
	f.allSay("Redis answers")
	f.expectStatuses(f.crowd(6, 2, "/spent"), map[int]int{429: 12})
}

func TestRedisIsKilledOrFrozenUnderLoadAndGatewaysRestartMeanwhile(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string][2]func(*redistest.Server){
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"frozen": {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := durableRedis(t)
			f := launchFleet(t, 3, "redis://"+server.Addr)
			f.underLoad(func(l *load) {
				fault[0](server)
				f.allSay("Redis is unavailable")
				leavers := []*norentest.Server{f.replace(0), f.replace(1)}
				for _, leaver := range leavers {
					leaver.Signal(syscall.SIGTERM)
				}
				redistest.Eventually(t, "the wait to end", func() bool { return l.unavailable.Load() >= 2*callers })
				fault[1](server)
				f.allSay("Redis answers")
				for _, leaver := range leavers {
					f.awaitExit(leaver)
				}
			})
		})
	}
}

func TestAGatewayThatStopsDuringAnOutageWaitsToHandOverItsCharges(t *testing.T) {
	t.Parallel()
	server := durableRedis(t)
	config := norentest.WriteConfig(t, "upstream: "+norentest.Upstream(t, func(*http.Request) {})+"\nstore: {redis: 'redis://"+server.Addr+`'}
limits: [{name: q, quota: 3/lifetime, on_store_error: local}]`)
	leaver := norentest.Launch(t, "serve", "-c", config)
	server.Kill()
	leaver.Expect("200 200", "/")
	leaver.Signal(syscall.SIGTERM)
	leaver.ReadUntil("Waiting for Redis")
	server.Restart()
	if err := leaver.Wait(); err != nil {
		t.Errorf("the exit: %v", err)
	}
	norentest.Launch(t, "serve", "-c", config).Expect("200 429", "/")
}

func TestScriptsAreFlushedUnderLoad(t *testing.T) {
	server := durableRedis(t)
	l := launchFleet(t, 3, "redis://"+server.Addr).underLoad(func(l *load) {
		for range 3 {
			server.Do("SCRIPT", "FLUSH")
			l.awaitSales(30)
		}
	})
	if l.unavailable.Load() > 0 {
		t.Error("requests got 503")
	}
}

func TestThePrimaryIsDemotedWithItsSocketsOpen(t *testing.T) {
	t.Parallel()
	server := durableRedis(t)
	f := launchFleet(t, 3, "redis://"+server.Addr)
	f.underLoad(func(*load) {
		server.Do("REPLICAOF", "127.0.0.1", redistest.Start(t, "requirepass never-given").Port())
		f.allSay("READONLY")
		server.Do("REPLICAOF", "NO", "ONE")
		f.allSay("Redis answers")
	})
}

func forEachProgram(t *testing.T, test func(*testing.T, redistest.Program)) {
	t.Parallel()
	for _, program := range []redistest.Program{redistest.Redis, redistest.Valkey} {
		t.Run(string(program), func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

// failOver kills a primary.
func (f *fleet) failOver(primary, replica *redistest.Server, oncePromoted func()) {
	f.underLoad(func(*load) {
		primary.KillOnceReplicated(replica)
		f.allSay("Redis is unavailable")
		redistest.Eventually(f, "the promotion", func() bool { return strings.HasPrefix(replica.Do("ROLE"), "[master") })
		oncePromoted()
		f.allSay("Redis answers")
		f.admitsExactlyFifty("afterwards")
	})
}

func TestSentinelFailsOverUnderLoad(t *testing.T) {
	forEachProgram(t, func(t *testing.T, program redistest.Program) {
		primary, replica, sentinel := program.StartSentinelSet(t)
		launchFleet(t, 3, watchedBy(sentinel.Addr)).failOver(primary, replica, func() {})
	})
}

func watchedBy(sentinels ...string) string {
	return fmt.Sprintf(`{sentinels: ["%s"], master: %s}`, strings.Join(sentinels, `", "`), redistest.MasterName)
}

func TestAPrimaryThatReturnsInMidFailoverGetsNoCharges(t *testing.T) {
	forEachProgram(t, func(t *testing.T, program redistest.Program) {
		primary, replica, sentinel := program.StartSentinelSet(t)
		deadSentinel := "127.0.0.1:" + redistest.FreePort()
		launchFleet(t, 3, watchedBy(deadSentinel, sentinel.Addr)).failOver(primary, replica, func() {
			replica.Do("CLIENT", "PAUSE", 1500, "ALL") // so the sentinel goes on naming the old primary
			primary.Restart()
		})
	})
}

func clusterAt(addrs []string) string { return `cluster: ["` + strings.Join(addrs, `", "`) + `"]` }

func TestAClusterFailsOverUnderLoad(t *testing.T) {
	forEachProgram(t, func(t *testing.T, program redistest.Program) {
		cluster := program.StartCluster(t, 3, "cluster-node-timeout 2000")
		f := launchFleet(t, 3, "{"+clusterAt(cluster.Addrs)+"}")
		f.node(0).Expect("200", "/thousand")
		primary, _ := cluster.ShardWith("*:thousand") // every request needs a global limit
		f.failOver(primary, cluster.AddReplica(primary), func() {})
	})
}

func TestASlotMigratesUnderLoad(t *testing.T) {
	cluster := redistest.Redis.StartCluster(t, 3)
	for _, shard := range cluster.Shards {
		rule := append(strings.Fields(documentedACL(t)), "+cluster|slots", "+cluster|shards")
		shard.Client.ACLSetUser(t.Context(), "noren", rule[2:]...)
	}
	f := launchFleet(t, 3, "{username: noren, password: PASSWORD, "+clusterAt(cluster.Addrs)+"}")
	f.node(0).Expect("200", "/thousand")
	l := f.underLoad(func(l *load) {
		for range 2 {
			source, key := cluster.ShardWith("*:thousand")
			target := cluster.Shards[0]
			if source == target {
				target = cluster.Shards[1]
			}
			slot, _ := strconv.Atoi(source.Do("CLUSTER", "KEYSLOT", key))
			target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", source.Do("CLUSTER", "MYID"))
			source.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target.Do("CLUSTER", "MYID"))
			for _, key := range source.Client.ClusterGetKeysInSlot(t.Context(), slot, 1e6).Val() {
				source.Do("MIGRATE", "127.0.0.1", target.Port(), key, 0, 30_000)
			}
			for _, shard := range []*redistest.Server{target, source} {
				shard.Do("CLUSTER", "SETSLOT", slot, "NODE", target.Do("CLUSTER", "MYID"))
			}
			l.awaitSales(30)
		}
	})
	if l.unavailable.Load() > 0 {
		t.Error("requests got 503")
	}
	f.expectStatuses(f.crowd(20, 50, "/thousand"), map[int]int{200: 999, 429: 1})
}
