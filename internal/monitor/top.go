package monitor

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/key"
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

	typed  key.Typed
	weight int64
}

// topKeys finds the busiest keys in bounded memory, after Misra and Gries: a key
// that finds the table full takes one from the weight of all the others. Any key
// with over 1/128 of the requests is sure to stay.
type topKeys struct {
	mu           sync.Mutex
	newer, older map[string]*TopKey
}

func (t *topKeys) count(v *engine.Verdict, effect engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	top := t.newer[effect.Op.Key]
	switch {
	case top != nil:
	case len(effect.Op.Key) > longestKey:
		return
	case len(t.newer) >= trackedKeys:
		maps.DeleteFunc(t.newer, func(_ string, other *TopKey) bool {
			other.weight--
			return other.weight == 0
		})
		return
	default:
		if top = (&TopKey{typed: v.StoredKey(effect.Limit)}); t.newer == nil {
			t.newer = map[string]*TopKey{}
		}
		top.Key, t.newer[strings.Clone(effect.Op.Key)] = top.typed.Shown, top
	}
	top.weight++
	if top.Requests++; effect.Result == engine.Rejected || effect.Result == engine.RejectedDryRun {
		top.Refused++
	}
}

func (t *topKeys) turn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.newer, t.older = nil, t.newer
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
func (o *Observer) FindKey(limit *engine.Limit, text string) (key.Typed, bool) {
	for _, top := range o.limits[limit.Index].top.all() {
		if top.Key == text {
			return top.typed, true
		}
	}
	return key.Typed{}, false
}
