package identity

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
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

// IsBearer reports whether the key is a bearer token.
func (p KeyLocation) IsBearer() bool { return p == KeyLocation{} }

// KeyLocations are all the places where a request may carry its key.
type KeyLocations []KeyLocation

var errTwoKeys = errors.New("the request has two different API keys")

// read returns the one key that the request carries. If tokens are verified, a bearer
// credential that looks like a JWT gives way to a key in another place.
func (ls KeyLocations) read(view *request.View, verifiesTokens bool) (key string, err error) {
	var token string
	for _, location := range ls {
		found, err := location.read(view)
		switch {
		case err != nil:
			return "", err
		case found == "":
		case verifiesTokens && location.IsBearer() && LooksLikeJWT(found):
			token = found
		case key != "" && key != found:
			return "", errTwoKeys
		default:
			key = found
		}
	}
	return cmp.Or(key, token), nil
}

// HasHeader reports whether a header may carry the key.
func (ls KeyLocations) HasHeader(name string) bool {
	return slices.ContainsFunc(ls, func(l KeyLocation) bool { return l.Header == name || (l.IsBearer() && name == "Authorization") })
}

// String describes the places to a caller.
func (ls KeyLocations) String() string {
	places := make([]string, len(ls))
	for i, location := range ls {
		places[i] = location.String()
	}
	return strings.Join(places, ", or ")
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
