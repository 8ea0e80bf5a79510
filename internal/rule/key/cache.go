package key

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"unsafe"
)

const digestPrefix = "sha256:"

// Digests are this long in a store, where they must not collide, and in a log,
// where they are read.
const (
	storedDigestBytes = 16
	shownDigestBytes  = 4
)

// A Cache holds the values of one request that are costly to work out, since
// several rules and the log may each ask for them.
type Cache struct {
	hashed string
	sum    [sha256.Size]byte

	computed []computedValue
}

type computedValue struct {
	function *Func
	value    string
}

// Reset must be called between requests.
func (c *Cache) Reset() {
	c.hashed = ""
	c.computed = c.computed[:0]
}

// compute calls a function at most once for a request.
func (c *Cache) compute(function *Func, r *http.Request) string {
	for _, known := range c.computed {
		if known.function == function {
			return known.value
		}
	}
	value := (*function)(r)
	c.computed = append(c.computed, computedValue{function: function, value: value})
	return value
}

func (c *Cache) appendDigest(dst []byte, value string, length int) []byte {
	if c.hashed == "" || c.hashed != value {
		c.hashed = value
		c.sum = sha256.Sum256(unsafe.Slice(unsafe.StringData(value), len(value))) // a copy would allocate
	}
	dst = append(dst, digestPrefix...)
	return hex.AppendEncode(dst, c.sum[:length])
}

// AppendDigest adds a secret to dst as a person may see it.
func AppendDigest(dst []byte, secret string) []byte {
	var cache Cache
	return cache.appendDigest(dst, secret, shownDigestBytes)
}

// ShowDigest is [AppendDigest] for a secret of which only the SHA-256 is known.
func ShowDigest(sum [sha256.Size]byte) string {
	return digestPrefix + hex.EncodeToString(sum[:shownDigestBytes])
}

// HasComputedValue reports whether one of the key's functions finds a key in the request.
func (k Key) HasComputedValue(from Source) bool {
	for _, part := range k {
		if part.Kind == Computed && from.Cache.compute(part.function, from.Subject.HTTP) != "" {
			return true
		}
	}
	return false
}
