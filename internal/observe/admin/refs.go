package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// maxRefs is more than the top keys of the most limits that a config can have.
const maxRefs = 20_000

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

func (rs refs) refOf(r *rule.Rule, value key.Value) string {
	sum := sha256.Sum256([]byte(rs.salt + r.Name + "\t" + r.Key.String() + "\t" + value.Stored))
	return hex.EncodeToString(sum[:12])
}

// add returns the ref of a key.
func (rs refs) add(r *rule.Rule, value key.Value) string {
	ref := rs.refOf(r, value)
	rs.keys.Add(ref, value)
	return ref
}

func (rs refs) find(r *rule.Rule, ref string) ([]key.Value, error) {
	value, found := rs.keys.Get(ref)
	if !found || rs.refOf(r, value) != ref {
		return nil, notFound(errors.New("the gateway has restarted, or the limit's key has changed; look the key up again"))
	}
	return []key.Value{value}, nil
}
