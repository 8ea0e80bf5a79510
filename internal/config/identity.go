package config

import (
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
)

func (rd *reader) hasClientLookup() bool { return rd.top["client_lookup"].present() }
func (rd *reader) hasAPIKeys() bool      { return rd.top["clients"].present() || rd.hasClientLookup() }

// canAssignPlans reports whether a caller can have any plan other than anonymous.
func (rd *reader) canAssignPlans() bool {
	tokensNamePlans := rd.JWT != nil && rd.JWT.PlanClaim != ""
	return rd.hasAPIKeys() || tokensNamePlans
}

func (rd *reader) readLookup(v value) {
	if !v.present() {
		return
	}
	s := v.settings(lookupSettings)
	rd.Lookup = &identity.LookupOptions{TTL: time.Minute}
	parseInto(&rd.Lookup.URL, s["url"].asSecret(), parseServiceURL)
	parseInto(&rd.Lookup.TTL, s["ttl"], ParseDuration)
	if !s["url"].present() {
		v.failf("client_lookup needs the url of the service that knows the keys")
	}
}

func (rd *reader) readJWT(v value) {
	if !v.present() {
		return
	}
	s := v.settings(jwtSettings)
	rd.JWT = new(token.Options)
	rd.JWT.Issuers = nonEmptyListOf(s["issuer"], parseNonEmpty)
	rd.JWT.Audiences = readAudiences(s["audience"])
	parseInto(&rd.JWT.JWKSURL, s["jwks_url"].asSecret(), parseServiceURL)
	parseInto(&rd.JWT.Secret, s["secret"].asSecret(), parseNonEmpty)
	parseInto(&rd.JWT.PlanClaim, s["plan_claim"], parseNonEmpty)
	rd.JWT.JWKS = readJWKSFile(s["jwks_file"])
	if len(s.given("jwks_url", "jwks_file", "secret")) != 1 {
		v.failf("jwt needs exactly one of jwks_url, jwks_file and secret")
	}
	if !s["secret"].present() && !s["audience"].present() {
		v.failf(`jwt needs an audience, or it would accept tokens that the issuer made for other applications; add audience: NAME, or audience: "*" to accept those too`)
	}
	if strings.Contains(rd.JWT.Secret, "-----BEGIN") {
		s["secret"].failf("secret is for HMAC, and anyone could sign with a public key; put that key in a jwks_file")
	}
}

// readAudiences returns nil if every audience is accepted.
func readAudiences(v value) []string {
	audiences := nonEmptyListOf(v, parseNonEmpty)
	if !slices.Contains(audiences, "*") {
		return audiences
	}
	if len(audiences) > 1 {
		v.reject(`"*" accepts every audience; remove it or the others`)
	}
	return nil
}

func readJWKSFile(v value) string {
	if !v.present() {
		return ""
	}
	content, ok := v.content()
	if !ok {
		return ""
	}
	if _, err := token.CheckJWKS(content); err != nil {
		v.reject(err.Error())
	}
	return string(content)
}
