// Package token verifies JWTs. It stands apart from package identity, so that a
// program without tokens links no JOSE code.
package token

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/noren/noren/internal/identity"
)

var (
	publicKeyAlgorithms = []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}
	secretAlgorithms = []jose.SignatureAlgorithm{jose.HS256, jose.HS384, jose.HS512}
)

// Options say which JWTs a [Verifier] believes, and what it reads in them.
type Options struct {
	// The keys come from one of these.
	JWKSURL string
	JWKS    string // the text of a key set
	Secret  string

	// A token needs one of each, unless the list is empty.
	Issuers   []string
	Audiences []string

	PlanClaim string
	Claims    []string
}

// A Reporter hears of trouble. What is one of a few fixed sentences, so that a log
// can throttle each. The cause holds nothing of a token.
type Reporter func(what string, cause error)

// A Verifier checks JWTs, and remembers the good ones until they expire.
type Verifier struct {
	options    Options
	plans      identity.Plans
	trouble    Reporter
	algorithms []jose.SignatureAlgorithm
	keys       *keyring
	verified   *lru.Cache[identity.Digest, verifiedToken]
}

type verifiedToken struct {
	caller  *identity.Caller
	keys    *keySet   // another set may lack the key
	expires time.Time // zero for never
}

// NewVerifier returns a verifier that reports failed tokens and bad keys to trouble.
// It takes over the keys that previous, which may be nil, has from the same URL.
func NewVerifier(options Options, plans identity.Plans, previous *Verifier, trouble Reporter) *Verifier {
	v := &Verifier{options: options, plans: plans, trouble: trouble, algorithms: publicKeyAlgorithms}
	if previous != nil && options.JWKSURL != "" && options.JWKSURL == previous.options.JWKSURL {
		v.keys = previous.keys
	} else {
		v.keys = newKeyring(options, trouble)
	}
	if options.Secret != "" {
		v.algorithms = secretAlgorithms
	}
	v.verified, _ = lru.New[identity.Digest, verifiedToken](identity.CacheSize)
	return v
}

// Options returns what the verifier was made with.
func (v *Verifier) Options() Options { return v.options }

// Close drops idle connections. The verifier goes on working.
func (v *Verifier) Close() { v.keys.service.Close() }

// Known implements [identity.TokenVerifier].
func (v *Verifier) Known() (callers []*identity.Caller) {
	for _, token := range slices.Backward(v.verified.Values()) {
		callers = append(callers, token.caller)
	}
	return callers
}

// Verify implements [identity.TokenVerifier].
func (v *Verifier) Verify(ctx context.Context, token string, now time.Time, mayWork bool) (*identity.Caller, identity.Finding, error) {
	if !identity.LooksLikeJWT(token) {
		return v.reject(errMalformed)
	}
	digest, keys := identity.DigestOf(token), v.keys.current(now)
	known, found := v.verified.Get(digest)
	if !found || known.keys != keys {
		if !mayWork {
			return nil, identity.Pending, nil
		}
		var failed *failure
		known, failed = v.check(ctx, token, keys, now)
		if err := v.keys.unavailable(); err != nil {
			return nil, identity.Bad, err // no fault of the token's
		}
		if failed != nil {
			return v.reject(failed)
		}
		v.verified.Add(digest, known)
	}
	if !known.expires.IsZero() && !now.Before(known.expires) {
		v.verified.Remove(digest)
		return v.reject(errExpired)
	}
	return known.caller, identity.Good, nil
}

func (v *Verifier) reject(failed *failure) (*identity.Caller, identity.Finding, error) {
	v.trouble(failed.message, failed)
	return nil, identity.Bad, nil
}

// check makes every check but that of expiry, which each use of a token repeats.
func (v *Verifier) check(ctx context.Context, token string, keys *keySet, now time.Time) (verifiedToken, *failure) {
	signed, err := jose.ParseSignedCompact(token, v.algorithms)
	if _, unexpected := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); unexpected {
		return verifiedToken{}, wrongAlgorithm(v.algorithms)
	}
	if err != nil {
		return verifiedToken{}, errMalformed
	}

	payload, failed := keys.open(signed)
	if failed != nil {
		// The issuer may have turned to a new key.
		if newer := v.keys.refreshed(ctx, now); newer != keys {
			keys = newer
			payload, failed = keys.open(signed)
		}
	}
	if failed != nil {
		return verifiedToken{}, failed
	}

	var claims claimSet
	if json.Unmarshal(payload, &claims) != nil {
		return verifiedToken{}, errClaims
	}
	expires, failed := claims.check(v.options, now)
	if failed != nil {
		return verifiedToken{}, failed
	}
	return verifiedToken{v.callerOf(claims), keys, expires}, nil
}

func (v *Verifier) callerOf(claims claimSet) *identity.Caller {
	caller := &identity.Caller{
		User:   claims.text("sub"),
		Plan:   claims.plan(v.options.PlanClaim, v.plans),
		Claims: map[string]string{},
	}
	for _, name := range v.options.Claims {
		caller.Claims[name] = claims.text(name)
	}
	return caller
}
