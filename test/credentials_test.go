package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var encode = base64.RawURLEncoding.EncodeToString

// A signer makes tokens by hand, apart from the library that checks them.
type signer struct {
	id  string
	key *ecdsa.PrivateKey
}

func newSigner(id string) signer {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return signer{id, key}
}

func (s signer) jwks() string {
	point, _ := s.key.PublicKey.Bytes()
	return fmt.Sprintf(`{"keys":[{"kty":"unheard-of"},{"kty":"EC","crv":"P-256","kid":%q,"x":%q,"y":%q}]}`, s.id, encode(point[1:33]), encode(point[33:]))
}

func bearer(header, claims string, sign func([]byte) []byte) string {
	text := encode([]byte(header)) + "." + encode([]byte("{"+claims+"}"))
	return "Authorization: Bearer " + text + "." + encode(sign([]byte(text)))
}

func (s signer) token(claims string) string {
	return bearer(`{"alg":"ES256","kid":"`+s.id+`"}`, claims, func(text []byte) []byte {
		digest := sha256.Sum256(text)
		r, v, _ := ecdsa.Sign(rand.Reader, s.key, digest[:])
		return append(r.FillBytes(make([]byte, 32)), v.FillBytes(make([]byte, 32))...)
	})
}

func hmacToken(secret, claims string) string {
	return bearer(`{"alg":"HS256"}`, claims, func(text []byte) []byte {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(text)
		return mac.Sum(nil)
	})
}

// A service answers with what it was last told, or fails if that is nothing.
type service struct {
	url    string
	answer atomic.Pointer[func(key string) string]
	asked  atomic.Int64
}

func (r *rig) newService() *service {
	s := &service{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.asked.Add(1)
		if answer := s.answer.Load(); answer == nil {
			w.WriteHeader(http.StatusInternalServerError)
		} else if body := (*answer)(req.Header.Get("X-API-Key")); body == "" {
			w.WriteHeader(http.StatusNotFound)
		} else {
			fmt.Fprint(w, body)
		}
	}))
	r.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *service) serve(body string) { s.answer.Store(new(func(string) string { return body })) }

func (r *rig) userOf(headers ...string) string {
	r.Helper()
	return r.seen("/", headers...).Header.Get("X-Noren-User")
}

func TestATokenThatFailsIsAnonymous(t *testing.T) {
	r, issuer := newRig(t), newSigner("one")
	r.write("jwks.json", issuer.jwks())
	r.start(`jwt: {jwks_file: jwks.json, issuer: us, audience: api, plan_claim: plan}
limits: [{name: api, key: user, rate: 2/h, plans: {premium: 3/h, anonymous: 99/h}}]`)
	const good = `"sub":"victim","plan":"Premium","iss":"us","aud":["other","api"]`
	edited := func(old, changed string) string { return issuer.token(strings.Replace(good, old, changed, 1)) }
	const audience = `"aud":["other","api"]`
	failing := map[string][]string{ // by the check that they fail
		"format":     {"Authorization: Bearer a.b.c", "Authorization: Bearer eyJ.victim.c"},
		"algorithm":  {bearer(`{"alg":"none"}`, good, func([]byte) []byte { return nil }), hmacToken(issuer.jwks(), good)},
		"key":        {newSigner("victim").token(good)},
		"signature":  {newSigner("one").token(good)},
		"claims":     {issuer.token(good + `,"exp":"victim"`)},
		"expiry":     {issuer.token(fmt.Sprint(good, `,"exp":`, midnight.Unix()))},
		"not-before": {issuer.token(fmt.Sprint(good, `,"nbf":`, midnight.Unix()+3600))},
		"issuer":     {edited(`"us"`, `"victim"`), edited(`"us"`, `"us/x"`), edited(`"us"`, `"US"`), edited(`"iss"`, `"ISS"`)},
		"audience": {
			edited(`"api"`, `"victim"`), edited(audience, `"azp":"api"`), edited(audience, `"client_id":"victim"`),
			edited(audience, `"aud":"web","client_id":"api"`), edited(audience, `"aud":[],"client_id":"api"`),
		},
	}
	sent, began := 0, time.Now()
	for check, tokens := range failing {
		for _, token := range tokens {
			answer := r.send("/", token)
			equal(r, check+": the limit", answer.Header.Get("X-RateLimit-Limit"), "99")
			r.expectHeaders(decode[echo](r, answer.Body).Header, "X-Noren-User:", "X-Noren-Plan: anonymous")
			sent++
		}
		r.says(1, "A token failed the "+check+" check")
	}
	r.says(1, "jwt.issuer, which is us")
	r.says(1, "jwt.audience, which is api")
	log := r.stderr.String()
	mostLines := len(failing) * (1 + int(time.Since(began)/(10*time.Second)))
	if strings.Count(log, "A token failed") > mostLines || strings.Contains(log, "victim") || strings.Contains(log, "eyJ") {
		r.Errorf("the log repeats itself or quotes a token:\n%s", log)
	}

	token := issuer.token(fmt.Sprint(good, `,"exp":`, midnight.Unix()+10))
	r.expect("200 200 200 429", "/", token)
	equal(r, "the user logged", r.logged(sent + 4)[sent+3].User, "victim")
	r.wait(10 * time.Second)
	equal(r, "the user once a remembered token expires", r.userOf(token), "")
}

func TestClaimsAreKeysAndAClientsPlanWins(t *testing.T) {
	r := start(t, `jwt: {secret: short, plan_claim: app.plan}
clients: {a: {keys: [key-a], plan: partner}}
limits: [{name: org, key: "claim:org.id", rate: 2/h, on_missing_key: reject}]`)
	token := func(user, org string) string {
		return hmacToken("short", fmt.Sprintf(`"sub":%q,"org":{"id":%s},"app":{"plan":"pro"}`, user, org))
	}
	r.expectHeaders(r.seen("/", token("ann", "7")).Header, "X-Noren-User: ann", "X-Noren-Plan: pro")
	r.expectHeaders(r.seen("/", token("bob", `"7"`), asA).Header, "X-Noren-User: bob", "X-Noren-Client: a", "X-Noren-Plan: partner")
	r.expect("429", "/", token("cat", "7"))
	equal(r, "a user that is no header's value", r.userOf(token("a\nb", "8")), "")
	r.expectHeaders(r.expect("401", "/", token("dan", "null")).Header, "WWW-Authenticate: Bearer")
	r.expect("401", "/", hmacToken("wrong", `"org":{"id":9}`))
}

func TestKeysRotateAndOutliveAnOutage(t *testing.T) {
	r, first, second := newRig(t), newSigner("first"), newSigner("first") // even the key ID stays
	jwks := r.newService()
	jwks.serve(first.jwks())
	config := "jwt: {jwks_url: " + jwks.url + ", audience: '*'}\n" + roomy
	r.start(config)
	old := first.token(`"sub":"ann"`)
	equal(r, "the user", r.userOf(old), "ann")

	jwks.serve(second.jwks())
	equal(r, "the user under a new key", r.userOf(second.token(`"sub":"bob"`)), "bob")
	equal(r, "the user under a withdrawn key", r.userOf(old), "")
	for i := range 50 {
		r.send("/", newSigner(fmt.Sprint("made-up-", i)).token(`"sub":"eve"`))
	}
	equal(r, "fetches", jwks.asked.Load(), 3)

	jwks.answer.Store(nil)
	r.wait(time.Hour)
	r.reload(strings.Replace(config, "}", ", plan_claim: plan}", 1))
	equal(r, "the user in an outage", r.userOf(second.token(`"sub":"cat"`)), "cat")
	r.says(1, "The JWKS cannot be fetched")

	jwks.serve(first.jwks())
	token := second.token(`"sub":"dan"`)
	r.eventually("the old keys to be replaced", func() bool { r.wait(time.Second); return r.userOf(token) == "" })
}

func TestATokenIsNotCalledBadBeforeThereAreKeys(t *testing.T) {
	r, issuer := newRig(t), newSigner("first")
	jwks, token := r.newService(), issuer.token(`"sub":"ann"`)
	r.start("jwt: {jwks_url: " + jwks.url + ", audience: '*'}\nlimits: [{name: user, key: user, rate: 100/s, on_missing_key: reject}]")
	r.expectHeaders(r.expect("503", "/", token).Header, "Retry-After: 1")
	r.expect("401", "/")
	jwks.serve(issuer.jwks())
	r.expect("200", "/", token)
	r.expect("401", "/", newSigner("other").token(`"sub":"eve"`))
}

func TestKeysAreLookedUpOnceAndOutliveAnOutage(t *testing.T) {
	r := newRig(t)
	lookup := r.newService()
	owners := func(plan string) *func(string) string {
		return new(func(key string) string {
			answer, _ := json.Marshal(map[string]string{"plan": plan, "timezone": "Asia/Tokyo", "starts": "2026-01-20"})
			return map[string]string{"key-a": `{"client":42,` + string(answer[1:]), "key-b": `{"client":"b"}`}[key]
		})
	}
	lookup.answer.Store(owners("pro"))
	config := "client_lookup: {url: " + lookup.url + `, ttl: 1m}
limits: [{name: q, key: client, quota: 100/month, plans: {pro: 500/month}, on_missing_key: reject}]`
	r.start(config)
	equal(r, "statuses", r.atOnce(30, "/", asA), map[int]int{200: 30})
	r.expect("401 401", "/", "X-API-Key: guess")
	equal(r, "lookups", lookup.asked.Load(), 2)
	r.expectHeaders(r.send("/", asA).Header, "X-RateLimit-Limit: 500", fmt.Sprint("X-RateLimit-Reset: ", midnight.Unix()+19*86400-9*3600))

	lookup.answer.Store(nil)
	r.wait(time.Hour)
	r.reload(strings.Replace(config, "ttl: 1m", "ttl: 59s", 1))
	r.expectHeaders(r.seen("/", asA).Header, "X-Noren-Client: 42", "X-Noren-Plan: pro")
	r.expectHeaders(r.expect("503", "/", asB).Header, "Retry-After: 1")
	r.says(1, "The client lookup failed")

	lookup.answer.Store(owners("free"))
	r.expect("200", "/", asB)
	r.wait(time.Minute)
	r.expectHeaders(r.send("/", asA).Header, "X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 67")
	lookup.serve("")
	r.wait(time.Minute)
	r.expect("401", "/", asA)
}

func TestOneBearerIsEitherAKeyOrAToken(t *testing.T) {
	r := newRig(t)
	lookup := r.newService()
	lookup.serve(`{"client":"looked-up"}`)
	r.start("api_key: bearer\njwt: {secret: s}\nclient_lookup: {url: " + lookup.url + "}\n" + roomy)
	r.expectHeaders(r.seen("/", hmacToken("s", `"sub":"ann"`)).Header, "X-Noren-User: ann", "X-Noren-Client:")
	r.expectHeaders(r.seen("/", hmacToken("forged", `"sub":"ann"`)).Header, "X-Noren-User:", "X-Noren-Client:")
	r.expectHeaders(r.seen("/", "Authorization: Bearer key.with.dots").Header, "X-Noren-Client: looked-up")
	equal(r, "lookups", lookup.asked.Load(), 1)
	r.says(1, "A token failed the signature check")
	r.send("/", "Authorization: Bearer plain-key")

	lookup.serve(`{"client":false}`)
	r.expect("503", "/", "Authorization: Bearer another")
	r.says(1, "The client lookup failed")
	equal(r, "keys logged as bad tokens", strings.Count(r.stderr.String(), "format check"), 0)
}

func TestASpentAddressCostsNoLookupAndIsStillBanned(t *testing.T) {
	r := newRig(t)
	lookup := r.newService()
	lookup.serve("")
	r.start("client_lookup: {url: " + lookup.url + `}
limits:
  - {name: guessing, rate: 3/1m, count_if: {status: 401}, ban: 1h}
  - {name: key, key: client, rate: 9/s, on_missing_key: reject}`)
	var last reply
	for i, want := range strings.Fields("401 401 401 429 429 429") {
		last = r.expect(want, "/", fmt.Sprint("X-API-Key: guess-", i))
	}
	equal(r, "lookups", lookup.asked.Load(), 3)
	equal(r, "Retry-After", last.retryAfter(), time.Hour)
}
