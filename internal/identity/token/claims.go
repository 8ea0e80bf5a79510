package token

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/noren/noren/internal/identity"
)

// notBeforeLeeway forgives an issuer whose clock is a little ahead.
const notBeforeLeeway = time.Minute

// A claimSet is the payload of a token whose signature is good.
type claimSet map[string]json.RawMessage

// check tests the registered claims, and returns when the token expires. That is the
// zero time if it never does.
func (c claimSet) check(options Options, now time.Time) (expires time.Time, failed *failure) {
	var issuer string
	var audience *jwt.Audience
	var expiry, notBefore *jwt.NumericDate
	err := errors.Join(
		c.decode("iss", &issuer),
		c.decode("aud", &audience),
		c.decode("exp", &expiry),
		c.decode("nbf", &notBefore),
	)
	if err != nil {
		return time.Time{}, errClaims
	}

	// Cognito's access tokens have no aud. As in Amazon's own gateway, client_id
	// stands in for it, but never overrules one.
	audienceClaim := "aud"
	if audience == nil {
		audienceClaim = "client_id (it has no aud)"
		audience = &jwt.Audience{c.text("client_id")}
	}

	issuedBy := func(accepted string) bool { return sameIssuer(issuer, accepted) }
	switch {
	case len(options.Issuers) > 0 && !slices.ContainsFunc(options.Issuers, issuedBy):
		return time.Time{}, wrongIssuer(options.Issuers)
	case len(options.Audiences) > 0 && !slices.ContainsFunc(options.Audiences, audience.Contains):
		return time.Time{}, wrongAudience(audienceClaim, options.Audiences)
	case notBefore.Time().After(now.Add(notBeforeLeeway)):
		return time.Time{}, errTooEarly
	default:
		return expiry.Time(), nil
	}
}

// decode leaves into unchanged if the claim is absent.
func (c claimSet) decode(name string, into any) error {
	claim := c[name]
	if claim == nil {
		return nil
	}
	return json.Unmarshal(claim, into)
}

// sameIssuer ignores a final slash, which Auth0 and Entra ID write and people leave out.
func sameIssuer(claimed, accepted string) bool {
	return claimed != "" && strings.TrimSuffix(claimed, "/") == strings.TrimSuffix(accepted, "/")
}

// find returns the claim of this name or, failing that, follows its dots into
// nested objects. Their names may hold dots too, as Auth0's URLs do.
func (c claimSet) find(name string) json.RawMessage {
	if claim, found := c[name]; found {
		return claim
	}
	for i, char := range name {
		if char != '.' {
			continue
		}
		var inner claimSet
		if err := json.Unmarshal(c[name[:i]], &inner); err != nil {
			continue
		}
		if claim := inner.find(name[i+1:]); claim != nil {
			return claim
		}
	}
	return nil
}

// text returns a claim if it is a valid name, and otherwise "".
func (c claimSet) text(name string) string { return textOf(c.find(name)) }

func textOf(claim json.RawMessage) string {
	var text identity.Scalar
	_ = json.Unmarshal(claim, &text)
	return string(text)
}

// plan reads a claim that is one plan's name, or a list with a plan in it.
func (c claimSet) plan(name string, plans identity.Plans) string {
	if name == "" {
		return ""
	}
	if entries, isList := c.list(name); isList {
		return plans.FirstKnown(entries)
	}
	return plans.Read(c.text(name))
}

// list returns the entries of an array, or of OAuth's scopes, which are one string
// with spaces between them.
func (c claimSet) list(name string) (entries []string, isList bool) {
	claim := c.find(name)
	if name == "scope" || name == "scp" {
		var scopes string
		if err := json.Unmarshal(claim, &scopes); err == nil {
			return strings.Fields(scopes), true
		}
	}
	var array []json.RawMessage
	if json.Unmarshal(claim, &array) != nil {
		return nil, false
	}
	for _, entry := range array {
		if text := textOf(entry); text != "" {
			entries = append(entries, text)
		}
	}
	return entries, true
}
