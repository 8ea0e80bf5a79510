// Package identity learns who is calling from a request's credentials.
package identity

import (
	"crypto/sha256"

	"github.com/noren/noren/internal/request"
)

// Anonymous is the plan of a caller with no identity.
const Anonymous = "anonymous"

// A Caller is who stands behind a request. An unknown caller has only a plan.
type Caller struct {
	Client string
	Group  string
	Plan   string // lower case; empty for a known caller without one
}

// A Digest is the SHA-256 of an API key. Keys themselves are never kept.
type Digest [sha256.Size]byte

// DigestOf returns the digest of key.
func DigestOf(key string) Digest { return sha256.Sum256([]byte(key)) }

// A KeyPlace says where requests carry their API key: in a header, in a query
// parameter or, if neither is named, as a bearer token.
type KeyPlace struct {
	Header string // canonical
	Query  string
}

func (p KeyPlace) read(view *request.View) (string, error) {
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
func (p KeyPlace) String() string {
	switch {
	case p.Header != "":
		return "the " + p.Header + " header"
	case p.Query != "":
		return "the " + p.Query + " query parameter"
	default:
		return "the Authorization header, as a bearer token"
	}
}

// A Resolver identifies callers.
type Resolver struct {
	Place   KeyPlace
	Clients map[Digest]*Caller
}

// Resolve returns the caller behind a request. An unknown key is no key.
// An error says why the request deserves a 400.
func (r *Resolver) Resolve(view *request.View) (Caller, error) {
	unknown := Caller{Plan: Anonymous}
	if len(r.Clients) == 0 {
		return unknown, nil
	}
	key, err := r.Place.read(view)
	if key == "" {
		return unknown, err
	}
	if client := r.Clients[DigestOf(key)]; client != nil {
		return *client, nil
	}
	return unknown, nil
}
