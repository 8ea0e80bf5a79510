package identity

import (
	"crypto/sha256"
	"strings"
	"unsafe"

	"github.com/noren/noren/internal/request"
)

// Credentials are the API key and the bearer token of a request. Either may be empty.
// They are equal if the resolver looks for both in the Authorization header.
type Credentials struct {
	key, token string
}

// A Digest is the SHA-256 of an API key. Keys themselves are never kept.
type Digest [sha256.Size]byte

// DigestOf returns the digest of key.
func DigestOf(key string) Digest {
	data := unsafe.Slice(unsafe.StringData(key), len(key)) // a copy would allocate
	return sha256.Sum256(data)
}

// A KeyLocation says where requests carry their API key: in a header, in a query
// parameter or, if neither is named, as a bearer token.
type KeyLocation struct {
	Header string // in canonical form
	Query  string
}

func (p KeyLocation) read(view *request.View) (string, error) {
	switch {
	case p.Header != "":
		return view.HeaderValue(p.Header)
	case p.Query != "":
		return view.QueryValue(p.Query)
	default:
		return view.Bearer()
	}
}

// String describes the place to a caller.
func (p KeyLocation) String() string {
	switch {
	case p.Header != "":
		return "the " + p.Header + " header"
	case p.Query != "":
		return "the " + p.Query + " query parameter"
	default:
		return "the Authorization header, as a bearer token"
	}
}

// LooksLikeJWT tells a token from an API key. A JWT has three parts, and the first is
// a JSON object in base64, which begins with "ey" or "ew".
func LooksLikeJWT(text string) bool {
	if strings.Count(text, ".") != 2 {
		return false
	}
	return strings.HasPrefix(text, "ey") || strings.HasPrefix(text, "ew")
}
