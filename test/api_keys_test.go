package test

import (
	"fmt"
	"strings"
	"testing"
)

const keysInFourPlaces = twoClients + `api_key: [bearer, "header:X-Api-Key", "header:X-Goog-Api-Key", "query:key"]` + "\n"

func TestAKeyCountsTheSameInEachOfItsPlaces(t *testing.T) {
	r := start(t, keysInFourPlaces+"limits: [{name: api, key: client, rate: 5/h, on_missing_key: reject}]")
	r.expect("200", "/", "Authorization: Bearer key-a")
	r.expect("200", "/", asA)
	r.expect("200", "/", "x-goog-api-key: key-a")
	r.expect("200", "/?key=key-a")
	r.expect("200 429", "/?key=key%2Da", asA, "Authorization: bearer key-a")
	r.expect("200", "/?key=", asB, "Authorization: Basic YTpi")

	refusal := r.expect("401", "/")
	for _, place := range []string{"bearer token", "X-Api-Key header", "X-Goog-Api-Key header", "key query parameter"} {
		equal(r, "the refusal names the "+place, strings.Contains(refusal.Body, place), true)
	}
}

func TestTwoDifferentKeysAreRefused(t *testing.T) {
	r := start(t, keysInFourPlaces+roomy)
	r.expect("400", "/", asA, "Authorization: Bearer key-b")
	r.expect("400", "/", asA, "X-Goog-Api-Key: unknown")
	r.expect("400", "/?KEY=key-b", asA)
	r.expect("400", "/?key=key-a&key=key-b")
	r.logged(4)
	equal(r, "a key is logged", strings.Contains(r.access.String(), "key-"), false)
}

func TestATokenMayStandBesideAKey(t *testing.T) {
	r := start(t, keysInFourPlaces+"jwt: {secret: s}\n"+roomy)
	ann := hmacToken("s", `"sub":"ann"`)
	r.expectHeaders(r.seen("/", ann, asA).Header, "X-Noren-User: ann", "X-Noren-Client: a")
	r.expectHeaders(r.seen("/", ann).Header, "X-Noren-User: ann", "X-Noren-Client:")
	r.expectHeaders(r.seen("/", hmacToken("forged", `"sub":"ann"`), asA).Header, "X-Noren-User:", "X-Noren-Client: a")
	r.expectHeaders(r.seen("/", "Authorization: Bearer key-a").Header, "X-Noren-User:", "X-Noren-Client: a")
	r.expectHeaders(r.seen("/", "Authorization: Bearer key-a", asA).Header, "X-Noren-Client: a")
}

func TestAKeyThatLooksLikeATokenIsStillAKey(t *testing.T) {
	r := start(t, "clients: {a: {keys: [eye.of.newt]}}\napi_key: [bearer, \"header:X-Api-Key\"]\njwt: {secret: s}\n"+roomy)
	r.expectHeaders(r.seen("/", "X-Api-Key: eye.of.newt").Header, "X-Noren-Client: a")
	r.expectHeaders(r.seen("/", "Authorization: Bearer eye.of.newt").Header, "X-Noren-Client: a")
}

func TestACallersKeyNeverReachesAnUpstreamThatGetsAnother(t *testing.T) {
	r := start(t, keysInFourPlaces+`routes:
  - {match: {path: /bearer}, set_headers: {Authorization: Bearer ours}, allow_anonymous: true}
  - {match: {path: /header}, set_headers: {X-Goog-Api-Key: ours}, allow_anonymous: true}
  - {match: {path: /own}}
`+roomy)
	everywhere := []string{asA, "Authorization: Bearer key-a", "X-Goog-Api-Key: key-a", "X_Api_Key: key-a"}
	for _, path := range []string{"/bearer", "/header"} {
		for query, want := range map[string]string{"?key=key-a": "", "?a=%2f&K%45Y=key-a&b&key=key-a": "?a=%2f&b"} {
			got := r.seen(path+query, everywhere...)
			equal(r, "the target", strings.TrimSuffix(got.Target, "?"), path+want)
			if headers := fmt.Sprint(got.Header); strings.Contains(headers, "key-a") || !strings.Contains(headers, "ours") {
				t.Errorf("%s got %s", path, headers)
			}
		}
		preflight := r.seen("OPTIONS "+path+"?key=key-a", asA, "Origin: http://app.test", "Access-Control-Request-Method: POST")
		equal(r, "a preflight has the key", strings.Contains(fmt.Sprint(preflight), "key-a"), false)
	}

	own := r.seen("/own?key=key-a", asA)
	equal(r, "where no other is set", []string{own.Target, own.Header.Get("X-Api-Key")}, []string{"/own?key=key-a", "key-a"})
}
