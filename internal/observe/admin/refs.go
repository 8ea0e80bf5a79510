package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// maxRefs bounds the keys that are remembered from answers.
const maxRefs = 4096

var errStaleRef = errors.New("the gateway has restarted, or the limit has changed, since that key was shown; look it up again")

// refs stand for the keys that this gateway has lately shown. A key as it is shown cannot
// always be read back, and as it is stored it may hold a secret.
type refs struct {
	salt string
	keys *lru.Cache[string, key.Value]
}

func newRefs() refs {
	keys, _ := lru.New[string, key.Value](maxRefs)
	return refs{salt: rand.Text(), keys: keys}
}

// digest covers the rule's key and counter, so that a reload which changes them ends its refs.
func (rs refs) digest(r *rule.Rule, names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q %q", rs.salt, r.Name, r.Limit.Name, r.Key, names))
	return hex.EncodeToString(sum[:12])
}

// ofValue covers the caller, since callers on different plans may share a key.
func (rs refs) ofValue(r *rule.Rule, value key.Value) string {
	return rs.digest(r, value.Stored, value.Caller.Plan, value.Caller.Client)
}

// ofTopKey returns a ref that holds while the key is tracked. It is not remembered, or a
// dashboard's polling would push out the refs that an operator is about to act on.
func (rs refs) ofTopKey(r *rule.Rule, top *monitor.TopKey) string { return rs.digest(r, top.ID) }

// add returns the ref of a key.
func (rs refs) add(r *rule.Rule, value key.Value) string {
	ref := rs.ofValue(r, value)
	rs.keys.Add(ref, value)
	return ref
}

func (rs refs) find(observer *monitor.Observer, r *rule.Rule, ref string) ([]key.Value, error) {
	if value, found := rs.keys.Get(ref); found && rs.ofValue(r, value) == ref {
		return []key.Value{value}, nil
	}
	for _, top := range observer.TopKeys(r) {
		if !top.Keyless && rs.ofTopKey(r, &top) == ref {
			return []key.Value{top.Value}, nil
		}
	}
	return nil, notFound(errStaleRef)
}
