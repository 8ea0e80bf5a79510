package redisstore_test

import (
	"crypto/rand"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/redisstore"
	"github.com/noren/noren/storetest"
)

func connect(tb testing.TB, options *redis.UniversalOptions) redis.UniversalClient {
	client := redis.NewUniversalClient(options)
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func single(tb testing.TB, addr string) redis.UniversalClient {
	return connect(tb, &redis.UniversalOptions{Addrs: []string{addr}})
}

// A node is a store that tells when Redis comes and goes.
type node struct {
	*redisstore.Store
	*noren.Limiter
	tb      testing.TB
	changes chan error
}

func open(tb testing.TB, client redis.UniversalClient, options redisstore.Options) *node {
	tb.Helper()
	n := &node{tb: tb, changes: make(chan error, 1000)}
	options.OnChange = func(cause error) { n.changes <- cause }
	var err error
	if n.Store, err = redisstore.New(client, options); err != nil {
		tb.Fatal(err)
	}
	n.Limiter = noren.New(n.Store)
	tb.Cleanup(func() { _ = n.Close() })
	return n
}

// healthy opens a store of its own, and fails the test if it ever falls back.
func healthy(tb testing.TB, client redis.UniversalClient, prefix string) *node {
	tb.Helper()
	n := open(tb, client, redisstore.Options{Prefix: prefix})
	n.awaitServing()
	tb.Cleanup(func() {
		if len(n.changes) > 0 {
			tb.Errorf("the store fell back: %v", <-n.changes)
		}
	})
	return n
}

func (n *node) awaitServing() {
	n.tb.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case cause := <-n.changes:
			if cause == nil {
				return
			}
		case <-deadline:
			n.tb.Fatal("Redis never served")
		}
	}
}

// admits checks how many of some requests pass.
func (n *node) admits(want, requests int, limit noren.Limit) {
	n.tb.Helper()
	got := 0
	for range requests {
		d, err := n.Allow(n.tb.Context(), limit, "key")
		if err != nil {
			n.tb.Fatal(err)
		} else if d.Allowed {
			got++
		}
	}
	if got != want {
		n.tb.Fatalf("%s: %d of %d passed, want %d", limit.Name, got, requests, want)
	}
}

func (n *node) uses(want int64, limit noren.Limit) {
	n.tb.Helper()
	if d, err := n.Peek(n.tb.Context(), limit, "key"); err != nil || d.Used != want {
		n.tb.Fatalf("%s: got %+v, %v; want %d used", limit.Name, d, err, want)
	}
}

// inexact returns a quota that is shared out in an outage.
func inexact(name string, amount int64) noren.Limit {
	limit := lifetime(name, amount)
	limit.OnStoreError = noren.LocalOnError
	return limit
}

func lifetime(name string, amount int64) noren.Limit {
	return noren.Limit{Name: name, Rate: amount, Period: &noren.Period{}}
}

func TestStore(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) redis.UniversalClient{
		"one server": func(t *testing.T) redis.UniversalClient { return single(t, redistest.Start(t).Addr) },
		"Valkey":     func(t *testing.T) redis.UniversalClient { return single(t, redistest.Valkey.Start(t).Addr) },
		"Sentinel": func(t *testing.T) redis.UniversalClient {
			_, _, sentinel := redistest.Redis.StartSentinelSet(t)
			return connect(t, &redis.UniversalOptions{Addrs: []string{sentinel.Addr}, MasterName: redistest.MasterName})
		},
		"Cluster": func(t *testing.T) redis.UniversalClient {
			return connect(t, &redis.UniversalOptions{Addrs: redistest.Redis.StartCluster(t, 3).Addrs})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := start(t)
			storetest.Run(t, func(t *testing.T) noren.Store { return healthy(t, client, rand.Text()).Store })
		})
	}
}

func TestEveryKeyExpiresButALifetime(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n := healthy(t, single(t, server.Addr), "app:")
	longest := map[string]time.Duration{"nodes": 5 * time.Second, "lifetime": -1}
	for longestTTL, limit := range map[time.Duration]noren.Limit{
		time.Minute:      {Name: "sliding", Rate: 100, Per: time.Minute},
		2 * time.Minute:  {Name: "fixed", Rate: 2, Per: 2 * time.Minute, Algorithm: noren.FixedWindow},
		3 * time.Minute:  {Name: "bucket", Rate: 1, Per: time.Minute, Burst: 3},
		4 * time.Minute:  {Name: "queue", Rate: 1, Per: time.Minute, Queue: 3},
		5 * time.Minute:  {Name: "slots", Rate: 2, Per: 5 * time.Minute, Algorithm: noren.Concurrency},
		time.Hour:        {Name: "banned", Rate: 1, Per: time.Second, Ban: time.Hour},
		24 * time.Hour:   {Name: "daily", Rate: 2, Period: &noren.Period{Days: 1}},
		-2 * time.Second: lifetime("lifetime", 2),
	} {
		longest[limit.Name] = longestTTL + time.Second + 2*time.Millisecond
		for range 110 {
			if _, err := n.Allow(t.Context(), limit, "SECRET{x}"); err != nil {
				t.Fatal(err)
			}
		}
	}
	redistest.Eventually(t, "the receipts to expire", func() bool { return server.Do("KEYS", "*:call:*") == "[]" })
	keys := server.Client.Keys(t.Context(), "*").Val()
	if len(keys) < len(longest)-2 { // a window may just have ended
		t.Errorf("the keys are %v", keys)
	}
	for _, key := range keys {
		name := key[strings.LastIndexByte(key, ':')+1:]
		ttl := server.Client.PTTL(t.Context(), key).Val()
		if !strings.HasPrefix(key, "app:") || strings.Contains(key, "SECRET") || (ttl == -1) != (name == "lifetime") || ttl > max(longest[name], -1) {
			t.Errorf("%s lives for %v", key, ttl)
		}
	}
}

func TestAKeyCannotChooseItsSlot(t *testing.T) {
	t.Parallel()
	cluster := redistest.Redis.StartCluster(t, 3)
	n := healthy(t, connect(t, &redis.UniversalOptions{Addrs: cluster.Addrs}), "")
	global, passed := noren.Limit{Name: "global{x}", Rate: 90, Per: time.Hour}, 0
	for i := range 200 {
		result, err := n.AllowAll(t.Context(),
			noren.Charge{Limit: noren.Limit{Name: "user", Rate: 1, Per: time.Hour}, Key: "{x}" + strconv.Itoa(i/2)},
			noren.Charge{Limit: noren.Limit{Name: "address", Rate: 99, Per: time.Hour}, Key: "}{x}" + strconv.Itoa(i%3)},
			noren.Charge{Limit: global, Key: "key"})
		if err != nil {
			t.Fatal(err)
		} else if result.Allowed {
			passed++
		}
	}
	if n.uses(90, global); passed != 90 {
		t.Errorf("%d passed, want 90", passed)
	}
	for _, shard := range cluster.Shards {
		if keys := len(shard.Client.Keys(t.Context(), "*:user").Val()); keys < 15 {
			t.Errorf("a shard has only %d keys", keys)
		}
	}
}

func scriptCalls(server *redistest.Server) int {
	_, stats, _ := strings.Cut(server.Do("INFO", "commandstats"), "cmdstat_mget:calls=")
	calls, _, _ := strings.Cut(stats, ",")
	n, _ := strconv.Atoi(calls)
	return n
}

func TestAFloodOnARefusedKeyBarelyReachesRedisYetAResetShows(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	flooded, other := healthy(t, single(t, server.Addr), ""), healthy(t, single(t, server.Addr), "")
	address, perKey := noren.Limit{Name: "address", Rate: 1, Per: time.Hour}, noren.Limit{Name: "key", Rate: 5, Per: time.Hour}
	flooded.admits(1, 2, address)

	began, before := time.Now(), scriptCalls(server)
	for i := range 5000 {
		result, err := flooded.AllowAll(t.Context(), noren.Charge{Limit: address, Key: "key"}, noren.Charge{Limit: perKey, Key: strconv.Itoa(i)})
		if err != nil || result.Allowed || result.RetryAfter < 58*time.Minute || i == 0 && result.Decisions[1].Remaining != 5 {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
	if calls, most := scriptCalls(server)-before, 10*(2+int(time.Since(began).Seconds())); calls > most {
		t.Errorf("%d calls reached Redis, want at most %d", calls, most)
	}

	if err := other.Reset(t.Context(), address, "key"); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, "the reset to show", func() bool {
		d, _ := flooded.Allow(t.Context(), address, "key")
		return d.Allowed
	})
}

func TestNodesCountEachOtherAndSplitALimit(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var nodes []*node
	for range 3 {
		nodes = append(nodes, healthy(t, single(t, server.Addr), ""))
	}
	split := noren.Limit{Name: "split", Rate: 10, Per: time.Hour, Scope: noren.Split}
	shareIs := func(n *node, want int64) func() bool {
		return func() bool { d, _ := n.Peek(t.Context(), split, "key"); return d.Limit == want }
	}
	before := scriptCalls(server)
	for _, n := range nodes {
		redistest.Eventually(t, "a third share", shareIs(n, 4))
		n.admits(4, 9, split)
		n.admits(3, 9, noren.Limit{Name: "node", Rate: 3, Per: time.Hour, Scope: noren.PerNode})
	}
	if calls := scriptCalls(server) - before; calls != 0 {
		t.Errorf("%d calls reached Redis", calls)
	}
	if err := nodes[2].Close(); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, "a half share", shareIs(nodes[0], 5))
}

func TestLocalAndSharedLimitsAreAllOrNothing(t *testing.T) {
	t.Parallel()
	n := healthy(t, single(t, redistest.Start(t).Addr), "")
	for name, rates := range map[string][2]int64{"local refuses": {2, 9}, "shared refuses": {9, 2}} {
		local := noren.Limit{Name: name + " here", Rate: rates[0], Per: time.Hour, Scope: noren.PerNode}
		shared := lifetime(name, rates[1])
		for range 5 {
			if _, err := n.AllowAll(t.Context(), noren.Charge{Limit: local, Key: "key"}, noren.Charge{Limit: shared, Key: "key"}); err != nil {
				t.Fatal(err)
			}
		}
		n.uses(2, local)
		n.uses(2, shared)
	}
}

func TestARememberedRefusalOfAPeekHoldsNoTakeBack(t *testing.T) {
	t.Parallel()
	n, spent, other := healthy(t, single(t, redistest.Start(t).Addr), ""), lifetime("spent", 1), lifetime("other", 100)
	n.admits(1, 2, spent)
	for range 30 {
		ops := []noren.Op{{Limit: other, Key: "key", Cost: 1}, {Action: noren.Peek, Limit: spent, Key: "key", Cost: 1}}
		if err := n.Apply(t.Context(), time.Time{}, ops, make([]noren.Decision, 2)); err != nil {
			t.Fatal(err)
		}
	}
	n.uses(30, other)
}

func TestALocalFloodGuardShieldsRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	n, began, before := healthy(t, single(t, server.Addr), ""), time.Now(), scriptCalls(server)
	guard := noren.Limit{Name: "guard", Rate: 1, Per: time.Hour, Scope: noren.Split}
	for i := range 3000 {
		if _, err := n.AllowAll(t.Context(), noren.Charge{Limit: guard, Key: "key"}, noren.Charge{Limit: lifetime("q", 9), Key: strconv.Itoa(i)}); err != nil {
			t.Fatal(err)
		}
	}
	if calls, most := scriptCalls(server)-before, 101*(1+int(time.Since(began).Seconds())); calls > most {
		t.Errorf("%d calls reached Redis, want at most %d", calls, most)
	}
}

func TestAForeignValueCountsAsNothingUsed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	limiter := noren.New(healthy(t, single(t, server.Addr), "").Store)
	for _, rate := range []int64{10, 2000} { // the script reads a long window in another way
		limit := noren.Limit{Name: "window-" + strconv.FormatInt(rate, 10), Rate: rate, Per: time.Hour}
		expectFirstUse := func() {
			if d, err := limiter.Allow(t.Context(), limit, "key"); err != nil || d.Used != 1 {
				t.Fatalf("%s: %+v, %v", limit.Name, d, err)
			}
		}
		expectFirstUse()
		key := server.Client.Keys(t.Context(), "*:"+limit.Name).Val()[0]
		for _, command := range []string{"LPUSH", "SET"} {
			server.Do("DEL", key)
			server.Do(command, key, strings.Repeat("x", 1000))
			expectFirstUse()
		}
	}
}
