// Package redisstore is a [noren.Store] that many processes share through Redis
// 7 or later, or Valkey: one server, Sentinel or Cluster.
//
// One script call decides a batch, on the server's clock, and concurrent batches
// share a call. Each call leaves a receipt, so it counts once however often it
// has to be sent. A key that Redis has refused is refused locally for up to a
// second. On Cluster a batch with several keys is charged slot by slot, and
// refunded if one of them refuses.
//
// A slow Redis is waited for. One that stays silent is in an outage, and each
// limit then does what its [noren.Limit.OnStoreError] says. What was charged
// meanwhile is added to Redis when it answers again.
package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/nowait"
)

// The defaults of [Options].
const (
	DefaultPrefix  = "noren:"
	DefaultTimeout = 100 * time.Millisecond
	DefaultWait    = 5 * time.Second
)

// ErrUnavailable is returned, with its cause, when Redis fails and a limit says
// [noren.RefuseOnError], as a quota does by default.
var ErrUnavailable = errors.New("redisstore: Redis is unavailable")

// Options configure a [Store]. The zero value is ready to use.
type Options struct {
	// Prefix starts every key. It cannot hold braces.
	Prefix string

	// Timeout is how long Redis may take to answer. An outage begins when it has
	// answered nothing for half a second beyond that.
	Timeout time.Duration

	// Wait is how long into an outage a decision under [noren.RefuseOnError] waits
	// for Redis before it fails. Outages within half a minute of each other share
	// one Wait.
	Wait time.Duration

	// Nodes is the number of processes that share the limits. Zero means that
	// they count each other through Redis.
	Nodes int

	// MaxBytes bounds the memory for local counts, as in [noren.MemoryOptions].
	MaxBytes int64

	// OnChange is called with the cause when Redis stops serving, and now and
	// then while that lasts. It is called with nil when Redis serves, for the
	// first time or again. It must not block.
	OnChange func(cause error)
}

// A Store is one node's view of the shared counters. It is safe for concurrent
// use.
type Store struct {
	options  Options
	client   redis.UniversalClient
	topology topology
	health   health

	local  *noren.MemoryStore // what is counted here, and a mirror of the rest
	recent recent

	outboxes outboxes

	id        string
	callCount atomic.Uint64
	nodes     atomic.Int64

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New returns a store on client, which stays the caller's to close. It waits a
// second or two for Redis, and works without it if it must.
func New(client redis.UniversalClient, options Options) (*Store, error) {
	options.Prefix = cmp.Or(options.Prefix, DefaultPrefix)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.Wait = cmp.Or(options.Wait, DefaultWait)
	if strings.ContainsAny(options.Prefix, "{}") || options.Timeout < 0 || options.Wait < 0 || options.Nodes < 0 {
		return nil, errors.New("redisstore: Prefix cannot hold braces, and Timeout, Wait and Nodes cannot be negative")
	}
	if options.OnChange == nil {
		options.OnChange = func(error) {}
	}
	s := &Store{
		options: options,
		client:  client,
		health:  health{wait: options.Wait, onChange: options.OnChange},
		local:   noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: options.MaxBytes}),
		id:      rand.Text(),
	}
	s.topology.init(s)
	s.nodes.Store(int64(max(1, options.Nodes)))

	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	beats := &heartbeat{store: s}
	if s.topology.defaultShard.start(ctx) {
		beats.beat(ctx)
	}
	s.background.Go(func() { every(ctx, watchInterval, s.watch) })
	s.background.Go(func() { every(ctx, beatInterval, beats.beat) })
	return s, nil
}

// Outage returns why Redis, or a shard of it, is not being asked. It is nil
// while all of Redis serves.
func (s *Store) Outage() error {
	for _, shard := range s.topology.shards() {
		if outage := shard.outage(); outage != nil {
			return outage
		}
	}
	return nil
}

// Nodes returns how many nodes are taken to share the limits.
func (s *Store) Nodes() int { return int(s.nodes.Load()) }

// Stats describes the counters in this node's memory.
func (s *Store) Stats() noren.MemoryStats { return s.local.Stats() }

// Apply implements [noren.Store]. It heeds ctx only while it waits out an outage,
// since a charge that is under way should be answered.
func (s *Store) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	if err := noren.CheckBatch(now, ops, out); err != nil {
		return err
	}
	t := s.newTransaction(now, ops, out)
	defer transactionPool.Put(t)
	for {
		err := t.run()
		outage, failed := errors.AsType[*outage](err)
		if !failed || !t.onlyTakes() || nowait.IsMarked(ctx) || !s.health.waitOut(ctx, outage) {
			return err
		}
	}
}
