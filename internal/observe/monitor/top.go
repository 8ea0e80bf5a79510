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
	trackedKeys = 128
	listedKeys  = 10
	longestKey  = 512
)

// A TopKey is a key that has been busy in the last minute or two. Its counts run
// from when it was last taken up, so they may fall short.
type TopKey struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Refused  int64  `json:"refused"`

	typed  key.Value
	weight int64
}

// topKeys finds the busiest keys in bounded memory, after Misra and Gries: a key
// that finds the table full takes one from the weight of all the others. From
// then on a key is taken up only if it comes twice in quick succession, as a busy
// one soon does: taking one up costs more than deciding its request.
type topKeys struct {
	mu           sync.Mutex
	newer, older map[string]*TopKey
	crowded      bool
	glimpsed     [2 * trackedKeys]uint32 // hashes of keys that were passed over
}

func (t *topKeys) count(s *rule.Subject, effect engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	top := t.newer[effect.Op.Key]
	switch {
	case top != nil:
	case len(effect.Op.Key) > longestKey, t.crowded && !t.returnsSoon(effect.Op.Key):
		return
	case len(t.newer) >= trackedKeys:
		t.crowded = true
		maps.DeleteFunc(t.newer, func(_ string, other *TopKey) bool {
			other.weight--
			return other.weight == 0
		})
		return
	default:
		if top = (&TopKey{typed: s.Key(effect.Rule)}); t.newer == nil {
			t.newer = map[string]*TopKey{}
		}
		top.Key, t.newer[strings.Clone(effect.Op.Key)] = top.typed.Shown, top
	}
	top.weight++
	if top.Requests++; effect.Result == engine.Rejected || effect.Result == engine.RejectedDryRun {
		top.Refused++
	}
}

var glimpseSeed = maphash.MakeSeed()

func (t *topKeys) returnsSoon(key string) bool {
	hash := maphash.String(glimpseSeed, key)
	slot, mark := &t.glimpsed[hash%uint64(len(t.glimpsed))], uint32(hash>>32)
	returned := *slot == mark
	*slot = mark
	return returned
}

func (t *topKeys) turn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.newer, t.older, t.crowded = nil, t.newer, false
}

// all returns the keys, the most refused first and then the busiest.
func (t *topKeys) all() []TopKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	merged := map[string]TopKey{}
	for _, table := range []map[string]*TopKey{t.older, t.newer} {
		for stored, top := range table {
			sum := merged[stored]
			merged[stored] = TopKey{Key: top.Key, typed: top.typed, Requests: sum.Requests + top.Requests, Refused: sum.Refused + top.Refused}
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b TopKey) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Key, b.Key))
	})
}

func (t *topKeys) list() []TopKey {
	all := t.all()
	return append([]TopKey{}, all[:min(len(all), listedKeys)]...)
}

// FindKey returns the busy key that is shown as text, with the caller last seen
// behind it.
func (o *Observer) FindKey(r *rule.Rule, text string) (key.Value, bool) {
	for _, top := range o.limits[r.Index()].top.all() {
		if top.Key == text {
			return top.typed, true
		}
	}
	return key.Value{}, false
}
