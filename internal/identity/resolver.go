package identity

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/request"
)

// A Resolver identifies callers. Each of its sources may be absent.
type Resolver struct {
	Locations KeyLocations
	Clients   map[Digest]*Caller
	Lookup    *Lookup
	Tokens    TokenVerifier
}

// A TokenVerifier says who holds a bearer token.
type TokenVerifier interface {
	// Verify returns the token's holder. With [CacheOnly], the validity is [Pending]
	// for a token that it has not verified before.
	Verify(ctx context.Context, token string, now time.Time, mode Mode) (*Caller, Validity, error)

	// Known returns the holders of recent tokens, the newest first.
	Known() []*Caller
}

// A Mode says how much work may go into checking credentials.
type Mode uint8

// The modes.
const (
	CacheOnly Mode = iota // use only what is already known
	FullCheck             // verify signatures and ask services, if that is needed
)

// CarriesCredentials reports whether a header must be taken off a CORS preflight.
// A browser sends no credentials with one, and a preflight spends no quota.
func (r *Resolver) CarriesCredentials(header string) bool {
	return header == "Authorization" || header == "Cookie" || r.Locations.HasHeader(header)
}

// UsesKeys reports whether any API key is known, or can be looked up.
func (r *Resolver) UsesKeys() bool { return len(r.Clients) > 0 || r.Lookup != nil }

// Read returns the request's credentials, as far as the resolver has a use for
// them. An error says why the request deserves a 400.
func (r *Resolver) Read(view *request.View) (c Credentials, err error) {
	if r.UsesKeys() {
		c.key, err = r.Locations.read(view, r.Tokens != nil)
	}
	if r.Tokens != nil && err == nil {
		c.token, err = view.Bearer()
	}
	return c, err
}

// Secrets yields what the request has in each place where a key or a token may be. That
// may be nothing.
func (r *Resolver) Secrets(view *request.View) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, location := range r.Locations {
			if !yield(location.read(view)) {
				return
			}
		}
		yield(view.Bearer())
	}
}

// A Validity is the result of checking a caller's credentials.
type Validity uint8

// The validities, from best to worst.
const (
	Valid   Validity = iota // the credentials are valid, or there are none
	Invalid                 // an unknown key, or a token that does not verify
	Pending                 // it takes a signature check or a lookup to know
)

// ErrUnavailable means that the lookup service failed on a key whose owner is not
// cached, or that an issuer's keys have never been fetched.
var ErrUnavailable = errors.New("the credentials cannot be checked")

// ResolveCached identifies a caller from what is already known, at almost no cost.
func (r *Resolver) ResolveCached(c Credentials, now time.Time) (Caller, Validity) {
	caller, validity, _ := r.resolve(context.Background(), c, now, CacheOnly)
	return caller, validity
}

// KnowsKey reports whether key is configured, or the lookup has named its owner,
// however long ago.
func (r *Resolver) KnowsKey(key string) bool {
	if key == "" || !r.UsesKeys() {
		return false
	}
	digest := DigestOf(key)
	if r.Clients[digest] != nil {
		return true
	}
	return r.Lookup != nil && r.Lookup.known.Contains(digest)
}

// ResolveKey is [Resolver.Resolve] for an API key alone. If the lookup fails, the caller
// is anonymous.
func (r *Resolver) ResolveKey(ctx context.Context, key string) (Caller, error) {
	caller, _, err := r.Resolve(ctx, Credentials{key: key}, time.Now())
	return caller, err
}

// OwnerOf returns the client that has a key, if that is configured or cached.
func (r *Resolver) OwnerOf(key Digest) *Caller {
	if client := r.Clients[key]; client != nil || r.Lookup == nil {
		return client
	}
	cached, _ := r.Lookup.known.Peek(key)
	return cached.client
}

// Resolve identifies a caller, with a signature check or a lookup if need be.
// Credentials that fail the check are treated as absent.
func (r *Resolver) Resolve(ctx context.Context, c Credentials, now time.Time) (Caller, Validity, error) {
	c.key = strings.Clone(c.key) // a lookup may outlive the request's buffer, which the key points into
	return r.resolve(ctx, c, now, FullCheck)
}

func (r *Resolver) resolve(ctx context.Context, c Credentials, now time.Time, mode Mode) (caller Caller, validity Validity, err error) {
	if c.key == "" && c.token == "" {
		return Caller{Plan: Anonymous}, Valid, nil
	}
	var client *Caller
	if c.key != "" {
		client = r.Clients[DigestOf(c.key)]
	}
	// One bearer credential may have been read as both. It is a key or a token, not both.
	if c.key == c.token {
		if client == nil && LooksLikeJWT(c.token) {
			c.key = ""
		} else {
			c.token = ""
		}
	}

	var user *Caller
	var tokenValidity, keyValidity Validity
	var tokenErr, keyErr error
	if c.token != "" {
		user, tokenValidity, tokenErr = r.Tokens.Verify(ctx, c.token, now, mode)
	}
	if c.key != "" && client == nil {
		client, keyValidity, keyErr = r.lookUp(ctx, c.key, now, mode)
	}
	caller.combine(client, user)
	return caller, max(tokenValidity, keyValidity), cmp.Or(tokenErr, keyErr)
}

// lookUp finds the owner of a key that is not configured.
func (r *Resolver) lookUp(ctx context.Context, key string, now time.Time, mode Mode) (*Caller, Validity, error) {
	if r.Lookup == nil {
		return nil, Invalid, nil
	}
	return r.Lookup.find(ctx, key, now, mode)
}

// Known yields the callers that the resolver knows of at the moment.
func (r *Resolver) Known() iter.Seq[*Caller] {
	callers := slices.Collect(maps.Values(r.Clients))
	if r.Lookup != nil {
		for _, known := range slices.Backward(r.Lookup.known.Values()) {
			callers = append(callers, known.client)
		}
	}
	if r.Tokens != nil {
		callers = append(callers, r.Tokens.Known()...)
	}
	return slices.Values(callers)
}
