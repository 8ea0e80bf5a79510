package config

import (
	"errors"
	"strings"
	"time"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/identity/token"
)

func (r *reader) looksUpKeys() bool { return r.top["client_lookup"].present() }
func (r *reader) knowsKeys() bool   { return r.top["clients"].present() || r.looksUpKeys() }
func (r *reader) knowsPlans() bool  { return r.knowsKeys() || r.JWT != nil && r.JWT.PlanClaim != "" }

func parseServiceURL(text string) (string, error) {
	_, err := parseURL(text)
	return text, err
}

func (r *reader) readLookup(v value) {
	if !v.present() {
		return
	}
	s := v.settings("url", "ttl")
	r.Lookup = &identity.LookupOptions{TTL: time.Minute}
	set(&r.Lookup.URL, s["url"].hidden(), parseServiceURL)
	set(&r.Lookup.TTL, s["ttl"], ParseDuration)
	if !s["url"].present() {
		v.failf("client_lookup needs the url of the service that knows the keys")
	}
}

func (r *reader) readJWT(v value) {
	if !v.present() {
		return
	}
	s := v.settings("jwks_url", "jwks_file", "secret", "issuer", "audience", "plan_claim")
	r.JWT = &token.Options{Issuers: someOf(s["issuer"], parseWord), Audiences: someOf(s["audience"], parseWord)}
	set(&r.JWT.JWKSURL, s["jwks_url"].hidden(), parseServiceURL)
	set(&r.JWT.Secret, s["secret"].hidden(), parseWord)
	set(&r.JWT.PlanClaim, s["plan_claim"], parseWord)
	if file := s["jwks_file"]; file.present() {
		if content, ok := file.content(); ok {
			if _, err := token.CheckJWKS(content); err != nil {
				file.reject(err.Error())
			}
			r.JWT.JWKS = string(content)
		}
	}
	if len(s.given("jwks_url", "jwks_file", "secret")) != 1 {
		v.failf("jwt needs exactly one of jwks_url, jwks_file and secret")
	}
	if strings.Contains(r.JWT.Secret, "-----BEGIN") {
		s["secret"].failf("secret is for HMAC, and anyone could sign with a public key; put that key in a jwks_file")
	}
}

func parseWord(text string) (string, error) {
	if text == "" {
		return "", errors.New("it cannot be empty")
	}
	return text, nil
}
