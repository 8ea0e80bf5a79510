package monitor

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

const (
	maxTrackedKeys = 128
	maxListedKeys  = 10
	maxKeyBytes    = 512

	// topKeysSeconds is how long one table of keys is filled before the next begins.
	topKeysSeconds = historySeconds / 2
)

// A TopKey is a key that has been busy in the last minute or two. Its counts run
// from when it was last added to the table, so they may fall short.
type TopKey struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`

	value  key.Value
	weight int64
}

// topKeys finds the busiest keys in bounded memory, with the Misra-Gries algorithm:
// a new key that finds the table full lowers the weight of every key in it, and
// those that reach zero leave.
//
// Adding a key costs more than deciding its request. So once the table has
// overflowed, a key is added only if it comes twice in quick succession, as a busy
// one soon does.
type topKeys struct {
	mu                sync.Mutex
	current, previous map[string]*TopKey // by the key as the store has it
	overflowed        bool
	recentHashes      [2 * maxTrackedKeys]uint32 // of keys that were not in the table
}

func (t *topKeys) count(s *rule.Subject, effect engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stored := effect.Op.Key
	top := t.current[stored]
	if top == nil {
		if !t.admit(stored) {
			return
		}
		top = t.add(stored, s.Key(effect.Rule))
	}
	top.weight++
	top.Requests++
	if effect.Result == engine.Rejected || effect.Result == engine.RejectedDryRun {
		top.Refused++
	}
}

// admit reports whether a new key may enter the table. If the table is full, it
// lowers the weights instead.
func (t *topKeys) admit(stored string) bool {
	if len(stored) > maxKeyBytes {
		return false
	}
	if t.overflowed && !t.seenRecently(stored) {
		return false
	}
	if len(t.current) < maxTrackedKeys {
		return true
	}
	t.overflowed = true
	for other, top := range t.current {
		top.weight--
		if top.weight == 0 {
			delete(t.current, other)
		}
	}
	return false
}

func (t *topKeys) add(stored string, value key.Value) *TopKey {
	if t.current == nil {
		t.current = map[string]*TopKey{}
	}
	top := &TopKey{Key: value.Shown, value: value}
	t.current[strings.Clone(stored)] = top // the request's buffer will be reused
	return top
}

var hashSeed = maphash.MakeSeed()

// seenRecently reports whether the key's hash is still remembered, and remembers it.
func (t *topKeys) seenRecently(stored string) bool {
	hash := maphash.String(hashSeed, stored)
	slot := &t.recentHashes[hash%uint64(len(t.recentHashes))]
	fingerprint := uint32(hash >> 32)
	seen := *slot == fingerprint
	*slot = fingerprint
	return seen
}

// rotate starts a new table and drops the oldest, so that quiet keys age out.
func (t *topKeys) rotate() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.previous = t.current
	t.current = nil
	t.overflowed = false
}

// all returns the keys, the most refused first and then the busiest.
func (t *topKeys) all() []TopKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	merged := map[string]TopKey{}
	for _, table := range []map[string]*TopKey{t.previous, t.current} {
		for stored, top := range table {
			sum := merged[stored]
			sum.Key = top.Key
			sum.value = top.value
			sum.Requests += top.Requests
			sum.Refused += top.Refused
			merged[stored] = sum
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b TopKey) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Key, b.Key))
	})
}

// list returns the first few of all. It is never nil, which JSON would write as null.
func (t *topKeys) list() []TopKey {
	all := t.all()
	return append([]TopKey{}, all[:min(len(all), maxListedKeys)]...)
}
