package test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestTokensAreReadAsRealIssuersWriteThem(t *testing.T) {
	r, issuer := newRig(t), newSigner("one")
	r.write("jwks.json", issuer.jwks())
	configWith := func(settings string) string {
		if !strings.Contains(settings, "audience") {
			settings += ", audience: '*'"
		}
		return "jwt: {jwks_file: jwks.json, " + settings + "}\n" +
			"limits: [{name: api, key: user, rate: 9/s, plans: {pro: 99/s}, except: {plan: staff}}]"
	}
	r.start(configWith("plan_claim: plan"))

	for _, test := range []struct{ name, settings, claims, plan string }{
		{"Cognito", `audience: app, plan_claim: "cognito:groups"`, `"client_id":"app","cognito:groups":["eu-west-1_Google","Pro"]`, "pro"},
		{"Auth0", `issuer: "https://a.test", plan_claim: "https://b.test/plan"`, `"iss":"https://a.test/","https://b.test/plan":"PRO"`, "pro"},
		{"Auth0's metadata", `plan_claim: "https://b.test/meta.plan"`, `"https://b.test/meta":{"plan":"free"}`, "free"},
		{"a slash too many", `issuer: "https://a.test/", plan_claim: plan`, `"iss":"https://a.test"`, ""},
		{"Google", `issuer: ["https://accounts.google.com", accounts.google.com], plan_claim: plan`, `"iss":"accounts.google.com"`, ""},
		{"Keycloak", `plan_claim: realm_access.roles`, `"realm_access":{"roles":["offline_access",{},"staff","pro"]}`, "staff"},
		{"no role is a plan", `plan_claim: roles`, `"roles":["reader","writer"]`, ""},
		{"scopes", `plan_claim: scp`, `"scp":"read pro write"`, "pro"},
		{"a plan with a space", `plan_claim: plan`, `"plan":"pro trial"`, "pro trial"},
	} {
		r.reload(configWith(test.settings))
		seen := r.seen("/", issuer.token(`"sub":"ann",`+test.claims)).Header
		equal(r, test.name+": the user", seen.Get("X-Noren-User"), "ann")
		equal(r, test.name+": the plan", seen.Get("X-Noren-Plan"), test.plan)
		equal(r, test.name+": the user under a forged token", r.userOf(newSigner("one").token(`"sub":"ann",`+test.claims)), "")
	}
}

func TestANewPlanAppliesToATokenThatIsRemembered(t *testing.T) {
	const config = "jwt: {secret: s, plan_claim: roles}\nlimits: [{name: api, key: user, rate: 9/s, plans: {pro: 99/s}}]"
	r, token := start(t, config), hmacToken("s", `"sub":"ann","roles":["gold","pro"]`)
	r.expectHeaders(r.seen("/", token).Header, "X-Noren-Plan: pro")
	r.reload(strings.Replace(config, "pro:", "gold:", 1))
	r.expectHeaders(r.seen("/", token).Header, "X-Noren-Plan: gold")
}

func TestKeysAreReadAsRealIssuersPublishThem(t *testing.T) {
	r := newRig(t)
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	r.must(err)
	rsaToken := func(id string) string {
		return bearer(`{"alg":"RS256","kid":"`+id+`"}`, `"sub":"ann"`, func(text []byte) []byte {
			digest := sha256.Sum256(text)
			signature, _ := rsa.SignPKCS1v15(nil, private, crypto.SHA256, digest[:])
			return signature
		})
	}
	rsaKey := func(id, modulus, more string) string {
		return fmt.Sprintf(`{"kty":"RSA","kid":%q,"n":%q,"e":"AQAB"%s}`, id, modulus, more)
	}

	// This key's x starts with a zero, which is left out; its y gets one too many.
	curved, point := signer{}, []byte{4, 1}
	for point[1] != 0 {
		curved = newSigner("zeros")
		point, _ = curved.key.PublicKey.Bytes()
	}
	x, y := point[2:33], append([]byte{0}, point[33:]...)

	modulus, jwks := private.N.Bytes(), r.newService()
	jwks.serve(`{"keys":[` + strings.Join([]string{
		rsaKey("padded", base64.URLEncoding.EncodeToString(modulus), ""),
		rsaKey("standard", base64.StdEncoding.EncodeToString(modulus), ""),
		rsaKey("thumbprint", encode(modulus), `,"x5t":"AB:CD","x5c":["broken"]`),
		rsaKey("encrypts", encode(modulus), `,"use":"enc"`),
		rsaKey("garbled", "?", ""),
		fmt.Sprintf(`{"kty":"EC","crv":"P-256","kid":"zeros","x":%q,"y":%q}`, encode(x), encode(y)),
	}, ",") + "]}")
	r.start("jwt: {jwks_url: " + jwks.url + ", audience: '*'}\n" + roomy)

	for id, want := range map[string]string{"padded": "ann", "standard": "ann", "thumbprint": "ann", "encrypts": "", "garbled": ""} {
		equal(r, "the user under the key "+id, r.userOf(rsaToken(id)), want)
	}
	equal(r, "the user under the curve", r.userOf(curved.token(`"sub":"ann"`)), "ann")
	r.says(1, `cause="key 5 (kid \"garbled\") has a number that is not in base64"`)
}
