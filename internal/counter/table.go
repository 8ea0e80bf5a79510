// Package counter has the rate-limiting algorithms, and the table that holds their
// counters in memory. Package noren presents a [Table] as its MemoryStore, and
// validates all that it hands in.
//
// Times are Unix microseconds, and lengths of time are microseconds, unless their
// type says otherwise. The Lua in package redisstore mirrors the algorithms.
package counter

import (
	"errors"
	"hash/maphash"
	"time"
)

const (
	maxShards     = 64 // so that a set of shards fits one uint64
	minShardBytes = 1 << 20
)

// ErrFull means that a new key has no room, and nothing may be evicted for it.
var ErrFull = errors.New("noren: the memory store is full of keys that are being refused")

// A Table holds counters within a bound on memory. It is safe for concurrent use.
type Table struct {
	shards []shard
	seeds  [3]maphash.Seed
	clock  clock

	// These are nil unless SetLedger has been called.
	ledger Ledger
	salt   []byte

	grantees grantees
}

// NewTable returns an empty table that uses at most maxBytes.
func NewTable(maxBytes int64) *Table {
	shardCount := int64(maxShards)
	for shardCount > 1 && maxBytes/shardCount < minShardBytes {
		shardCount /= 2
	}
	t := &Table{shards: make([]shard, shardCount)}
	t.clock.start = time.Now()
	for i := range t.seeds {
		t.seeds[i] = maphash.MakeSeed()
	}
	for i := range t.shards {
		t.shards[i].setBudget(maxBytes / shardCount)
	}
	return t
}

// Stats describe a [Table] at one moment, as noren.MemoryStats documents.
type Stats struct {
	Keys      int64
	Bytes     int64
	Evictions int64
}

// Stats returns the table's current figures.
func (t *Table) Stats() Stats {
	var stats Stats
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		stats.Keys += int64(sh.count)
		stats.Bytes += sh.bytes
		stats.Evictions += sh.evictions
		sh.mu.Unlock()
	}
	return stats
}

// timeOrNow returns at, or the time on the table's own clock if at is zero.
func (t *Table) timeOrNow(at time.Time) int64 {
	if at.IsZero() {
		return t.clock.now()
	}
	return at.UnixMicro()
}

// A counterID is a hash of a limit's name and a key.
type counterID struct{ lo, hi uint64 }

// holdsID and banID leave hi alone, which keeps those entries in their counter's shard.
func (id counterID) holdsID() counterID { return counterID{lo: id.lo ^ (1 << 63), hi: id.hi} }
func (id counterID) banID() counterID   { return counterID{lo: id.lo ^ (1 << 62), hi: id.hi} }

func (t *Table) idOf(name, key string) counterID {
	if t.ledger != nil {
		return t.durableID(name, key)
	}
	return t.transientID(name, key)
}

// transientID returns an ID that means nothing to another table. It hashes name and
// key separately, so that no key can spell part of a name. The seeds are random, so
// callers cannot aim for a collision.
func (t *Table) transientID(name, key string) counterID {
	nameHash := maphash.String(t.seeds[0], name)
	return counterID{
		lo: maphash.String(t.seeds[1], key) ^ nameHash,
		hi: maphash.String(t.seeds[2], key) + nameHash,
	}
}

func (t *Table) shardIndex(id counterID) uint64 { return id.hi & uint64(len(t.shards)-1) }

func (t *Table) shardOf(id counterID) *shard { return &t.shards[t.shardIndex(id)] }
