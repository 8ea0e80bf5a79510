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

	// A key can be as long as a request's line, so the long ones of a table share a budget.
	longKeyBytes    = 512
	maxLongKeyBytes = 256 << 10

	// topKeysSeconds is how long one table of keys is filled before the next begins.
	topKeysSeconds = historySeconds / 2
)

// A TopKey is a key that has been busy in the last minute or two. Its counts run
// from when it was last added to the table, so they may fall short.
type TopKey struct {
	ID       string    // tells it from the rule's other top keys, and may hold a secret
	Value    key.Value // with the caller last seen behind it
	Requests int64
	Refused  int64

	// Keyless means that the requests were refused for lack of a key. Value then only shows
	// their address.
	Keyless bool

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
	current, previous map[string]*TopKey // by ID
	longBytes         int                // of the long keys in current
	overflowed        bool
	recentHashes      [2 * maxTrackedKeys]uint32 // of keys that were not in the table
}

func isKeyless(effect engine.Effect) bool { return effect.Op == nil && effect.KeyMissing }

var addressKey = key.Key{{Kind: key.IP}}

// uncountedID returns the ID for a request that a rule has refused without naming a counter.
func uncountedID(s *rule.Subject, effect engine.Effect) string {
	source := s.KeySource(effect.Rule)
	if isKeyless(effect) {
		return string(addressKey.AppendShown(nil, source)) // no counter has such a name
	}
	stored, _, _ := effect.Rule.Key.Append(nil, source)
	return string(stored)
}

func (t *topKeys) count(id string, s *rule.Subject, effect engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	top := t.findOrAdd(id, func() *TopKey { return newTopKey(id, s, effect) })
	if top == nil {
		return
	}
	if last := &top.Value.Caller; last.Plan != s.Caller.Plan || last.Client != s.Caller.Client || last.User != s.Caller.User {
		*last = s.Caller
	}
	top.count(effect.Result == engine.Rejected || effect.Result == engine.RejectedDryRun)
}

// countNamed is count for a key that no rule has.
func (t *topKeys) countNamed(id, shown string, wasRefused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	top := t.findOrAdd(id, func() *TopKey { return &TopKey{ID: id, Value: key.Value{Shown: shown}} })
	if top != nil {
		top.count(wasRefused)
	}
}

// findOrAdd returns nil for a new key that may not enter the table. t.mu must be locked.
func (t *topKeys) findOrAdd(id string, create func() *TopKey) *TopKey {
	top := t.current[id]
	if top == nil && t.admit(id) {
		top = create()
		t.add(top)
	}
	return top
}

func (top *TopKey) count(wasRefused bool) {
	top.weight++
	top.Requests++
	if wasRefused {
		top.Refused++
	}
}

func newTopKey(id string, s *rule.Subject, effect engine.Effect) *TopKey {
	id = strings.Clone(id) // the request's buffer will be reused
	if isKeyless(effect) {
		return &TopKey{ID: id, Value: key.Value{Shown: id}, Keyless: true}
	}
	return &TopKey{ID: id, Value: s.Key(effect.Rule)}
}

// admit reports whether a new key may enter the table. If there is no room, it
// lowers the weights instead.
func (t *topKeys) admit(id string) bool {
	switch {
	case t.overflowed && !t.seenRecently(id):
		return false
	case len(t.current) >= maxTrackedKeys:
		t.overflowed = true
		t.lowerWeights(0)
		return false
	case t.longBytes+bytesIfLong(id) > maxLongKeyBytes:
		t.lowerWeights(longKeyBytes)
		return false
	default:
		return true
	}
}

func bytesIfLong(id string) int {
	if len(id) < longKeyBytes {
		return 0
	}
	return len(id)
}

// lowerWeights leaves alone the keys that are shorter than minBytes.
func (t *topKeys) lowerWeights(minBytes int) {
	for id, top := range t.current {
		if len(id) < minBytes {
			continue
		}
		top.weight--
		if top.weight == 0 {
			delete(t.current, id)
			t.longBytes -= bytesIfLong(id)
		}
	}
}

func (t *topKeys) add(top *TopKey) {
	if t.current == nil {
		t.current = map[string]*TopKey{}
	}
	t.current[top.ID] = top
	t.longBytes += bytesIfLong(top.ID)
}

var hashSeed = maphash.MakeSeed()

// seenRecently reports whether the key's hash is still remembered, and remembers it.
func (t *topKeys) seenRecently(id string) bool {
	hash := maphash.String(hashSeed, id)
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
	t.longBytes = 0
	t.overflowed = false
}

// all returns the keys, the most refused first and then the busiest.
func (t *topKeys) all() []TopKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	merged := map[string]TopKey{}
	for _, table := range []map[string]*TopKey{t.previous, t.current} {
		for id, top := range table {
			sum := *top
			sum.Requests += merged[id].Requests
			sum.Refused += merged[id].Refused
			merged[id] = sum
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b TopKey) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.ID, b.ID))
	})
}
