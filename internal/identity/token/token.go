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

	PlanClaim string   // names the claim that holds the caller's plan
	Claims    []string // name the claims to copy into [identity.Caller.Claims]
}

// A Reporter is told of failed tokens and bad keys. The message is one of a few fixed
// sentences, so that a log can throttle each. The cause holds nothing from a token.
type Reporter func(message string, cause error)

// A Verifier checks JWTs, and remembers the good ones until they expire.
type Verifier struct {
	options    Options
	plans      identity.Plans
	report     Reporter
	algorithms []jose.SignatureAlgorithm
	keyring    *keyring
	cache      *lru.Cache[identity.Digest, verifiedToken]
}

type verifiedToken struct {
	caller  *identity.Caller
	keys    *keySet   // the set that verified it; a newer one may lack its key
	expires time.Time // zero for never
}

func (t *verifiedToken) hasExpired(now time.Time) bool {
	return !t.expires.IsZero() && !now.Before(t.expires)
}

// NewVerifier returns a verifier that reports failed tokens and bad keys to report.
// If previous is not nil and has the same JWKS URL, the new verifier takes over its keys.
func NewVerifier(options Options, plans identity.Plans, previous *Verifier, report Reporter) *Verifier {
	v := &Verifier{options: options, plans: plans, report: report, algorithms: publicKeyAlgorithms}
	if previous != nil && options.JWKSURL != "" && options.JWKSURL == previous.options.JWKSURL {
		v.keyring = previous.keyring
	} else {
		v.keyring = newKeyring(options, report)
	}
	if options.Secret != "" {
		v.algorithms = secretAlgorithms
	}
	v.cache, _ = lru.New[identity.Digest, verifiedToken](identity.CacheSize)
	return v
}

// Options returns what the verifier was made with.
func (v *Verifier) Options() Options { return v.options }

// Close drops idle connections. The verifier goes on working.
func (v *Verifier) Close() { v.keyring.service.Close() }

// Known implements [identity.TokenVerifier].
func (v *Verifier) Known() (callers []*identity.Caller) {
	for _, token := range slices.Backward(v.cache.Values()) {
		callers = append(callers, token.caller)
	}
	return callers
}

// Verify implements [identity.TokenVerifier].
func (v *Verifier) Verify(ctx context.Context, token string, now time.Time, mode identity.Mode) (*identity.Caller, identity.Validity, error) {
	if !identity.LooksLikeJWT(token) {
		return v.reject(errMalformed)
	}
	digest := identity.DigestOf(token)
	keys := v.keyring.current(now)
	verified, found := v.cache.Get(digest)
	if !found || verified.keys != keys {
		if mode == identity.CacheOnly {
			return nil, identity.Pending, nil
		}
		var failed *failure
		verified, failed = v.check(ctx, token, keys, now)
		if v.keyring.isEmpty() {
			return nil, identity.Invalid, identity.ErrUnavailable // without keys, a good token fails too
		}
		if failed != nil {
			return v.reject(failed)
		}
		v.cache.Add(digest, verified)
	}
	if verified.hasExpired(now) {
		v.cache.Remove(digest)
		return v.reject(errExpired)
	}
	return verified.caller, identity.Valid, nil
}

func (v *Verifier) reject(failed *failure) (*identity.Caller, identity.Validity, error) {
	v.report(failed.message, failed)
	return nil, identity.Invalid, nil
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

	payload, failed := keys.verify(signed)
	if failed != nil {
		// The issuer may have rotated its keys.
		if newer := v.keyring.refresh(ctx, now); newer != keys {
			keys = newer
			payload, failed = keys.verify(signed)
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
	return verifiedToken{caller: v.callerOf(claims), keys: keys, expires: expires}, nil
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
