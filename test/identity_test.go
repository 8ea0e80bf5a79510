package test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const oneEach = "limits: [{name: api, rate: 1/h}]\n"

func TestAForgedForwardingHeaderChoosesNoBucket(t *testing.T) {
	const limits = "limits: [{name: api, rate: 5/h}]\n"
	r := start(t, limits)
	for i := range 20 {
		r.send("/", from(fmt.Sprint("192.0.2.", i)))
	}
	equal(r, "requests at the upstream", r.received.Load(), 5)
	r.reload(proxied + limits)
	r.expect(times(5, "200")+"429", "/", from("192.0.2.1"))
	r.says(1, "Reloaded")
	equal(r, "hints about trusted_proxies", strings.Count(r.stderr.String(), "trusted_proxies"), 1)
}

func TestEverySpellingOfAnAddressSharesItsBucket(t *testing.T) {
	r := start(t, proxied+oneEach)
	for _, spellings := range [][]string{
		{"192.0.2.1:1000", "192.0.2.1:2000", "192.0.2.1", "6.6.6.6, 192.0.2.1", "192.0.2.1, 10.1.1.1"},
		{"[2001:db8::1]:1000", "[2001:db8::1]:2000", "2001:DB8::1", "[2001:db8::1]"},
		{"::ffff:1.2.3.4", "::ffff:102:304", "1.2.3.4"},
		{"::ffff:1.2.3.5"},
	} {
		r.expect("200", "/", from(spellings[0]))
		for _, spelling := range spellings {
			r.expect("429", "/", from(spelling))
		}
	}
	r.expect("429", "/", from("6.6.6.7"), from("192.0.2.1"), from("10.0.0.9"))
}

func TestIPv6CountsByItsPrefix(t *testing.T) {
	r := start(t, proxied+oneEach)
	for i := range 100 {
		r.send("/", from(fmt.Sprintf("2001:db8:0:1:%x::%x", i, i)))
	}
	equal(r, "requests at the upstream", r.received.Load(), 1)
	r.expect("200", "/", from("2001:db8:0:2::1"))
	r.reload(proxied + oneEach + "ipv6_prefix: 48")
	r.expect("200", "/", from("2001:db8:1:1::1"))
	r.expect("429", "/", from("2001:db8:1:2::1"))
}

func TestWithoutAForwardingHeaderTheSocketCounts(t *testing.T) {
	r := start(t, proxied+oneEach)
	r.expect("200 429", "/")
	equal(r, "the key", r.logged(2)[1].Key, "127.0.0.1")
	r.expect("429", "/", from("not an address"))
	r.expect("200", "/", from("192.0.2.1"))
}

func TestAnExemptRangeIsNeverChargedAndCannotBeClaimed(t *testing.T) {
	const limits = "limits: [{name: api, rate: 1/h, except: {ip: 192.0.2.0/24}}]"
	r := start(t, proxied+limits)
	r.expectHeaders(r.expect("200 200 200", "/", from("192.0.2.7")).Header, "X-RateLimit-Limit:")
	r.expect("200 429", "/", from("192.0.2.7, 198.51.100.1"))
	r.reload(limits)
	r.expect("200 429", "/", from("192.0.2.7"))
}

func TestAMissingKeyFollowsItsSetting(t *testing.T) {
	r := start(t, `limits:
  - {name: default, key: "header:X-Id", rate: 1/h, match: {path: /default}}
  - {name: reject, key: "header:X-Id", rate: 1/h, match: {path: /reject}, on_missing_key: reject}
  - {name: skip, key: "header:X-Id", rate: 1/h, match: {path: /skip}, on_missing_key: skip}`)
	r.expect("200 429", "/default")
	r.expect("429", "/default", "X-Id: ")
	r.expect("200", "/default", "X-Id: 127.0.0.1")
	r.expectHeaders(r.expect("401 401", "/reject").Header, "WWW-Authenticate: ApiKey", "Retry-After:")
	r.expect("200 429", "/reject", "X-Id: a")
	r.expect("200 200", "/skip")
	r.expect("200 429", "/skip", "X-Id: a")
}

const guarded = twoClients + `limits:
  - {name: address, rate: 3/10s}
  - {name: key, key: client, rate: 3/1m, on_missing_key: reject}`

func TestGuessingKeysIsSlowAndTellsNothing(t *testing.T) {
	r := start(t, guarded)
	r.expect("401 401 401", "/", "X-API-Key: guess")
	bad, good := r.expect("429", "/", "X-API-Key: guess"), r.expect("429", "/", asA)
	for _, differs := range []string{"Date", "X-Request-Id"} {
		bad.Header.Del(differs)
		good.Header.Del(differs)
	}
	equal(r, "the answer to a good key", good, bad)
}

func TestGuessingTellsNothingEvenWithout401(t *testing.T) {
	r := start(t, twoClients+`limits:
  - {name: address, rate: 2/10s}
  - {name: key, key: client, rate: 100/1m, plans: {anonymous: 5/1m}}`)
	r.expect("200 200", "/")
	bad, good := r.expect("429", "/", "X-API-Key: guess"), r.expect("429", "/", asA)
	equal(r, "what a good key learns", good.Header.Values("RateLimit"), bad.Header.Values("RateLimit"))
}

func TestAnUnderscoreCannotCarryAKeyPastItsLimit(t *testing.T) {
	r := start(t, `limits: [{name: api, key: "header:X-Tenant", rate: 1/h, on_missing_key: skip}]`)
	r.expectHeaders(r.seen("/", "X_Tenant: a", "X_Other: b").Header, "X_Tenant:", "X_Other: b")
}

func TestAnHonestCallerLearnsTheLongestWait(t *testing.T) {
	r := start(t, guarded)
	equal(r, "Retry-After", r.expect("200 200 200 429", "/", asA).retryAfter(), time.Minute)
}

func TestAKeyGivenTwiceWithDifferentValuesIsRefused(t *testing.T) {
	r := start(t, twoClients+`limits: [{name: api, key: [client, "header:X-Id", "query:id"], rate: 9/h}]`)
	r.expect("400", "/", asA, asB)
	r.expect("400", "/", "X-Id: 1", "X-Id: 2")
	r.expect("400", "/?id=1&%49d=2")
	r.expect("200", "/?id=1&id=%31", asA, asA)
}

func TestAPIKeysAreReadFromTheirPlace(t *testing.T) {
	const digestOfKeyB = "a30534a53b23547377ddccbd1ac85a8a84c13db43493c16e55a6abc7b0eba634"
	const rest = "\nclients: {a: {keys: [key-a]}, b: {keys: ['sha256:" + digestOfKeyB + "']}}\nlimits: []"
	r := start(t, "api_key: bearer"+rest)
	r.expectHeaders(r.seen("/", "Authorization: bEARER   key-a").Header, "X-Noren-Client: a")
	r.expectHeaders(r.seen("/", "Authorization: Bearer key-b").Header, "X-Noren-Client: b")
	r.expectHeaders(r.seen("/", "Authorization: Bearer sha256:"+digestOfKeyB).Header, "X-Noren-Client:")
	r.expectHeaders(r.seen("/", "Authorization: Basic key-a", asA).Header, "X-Noren-Client:")
	r.reload("api_key: query:key" + rest)
	r.expectHeaders(r.seen("/?x=1&key=key%2Da").Header, "X-Noren-Client: a")
}

func TestEachKindOfKeyTellsCallersApart(t *testing.T) {
	// Each request is a line and its headers.
	for key, test := range map[string]struct{ first, same, other string }{
		"host":                       {"/|Host: a.test", "/|Host: A.test.:80:80", "/|Host: b.test"},
		"method":                     {"GET /", "HEAD /", "POST /"},
		"path":                       {"/a/b", "/A//b/;x?q", "/a/c"},
		"route":                      {"/orders/1", "/ORDERS/2", "/other"},
		`"param:id"`:                 {"/orders/a", "/orders/%41/", "/orders/b"},
		`"cookie:sid"`:               {"/|Cookie: sid=a", `/|Cookie: x=1; sid="%61"`, "/|Cookie: sid=b"},
		`"query:id"`:                 {"/?id=a", "/x?y&id=%61", "/?id=b"},
		`"header:Authorization"`:     {"/|Authorization: Bearer a", "/|Authorization: bearer  a", "/|Authorization: Bearer b"},
		"group":                      {"/|" + asA, "/x|" + asA, "/|" + asB},
		`["header:A", "header:B"]`:   {"/|A: x|B: yz", "/|B: yz|A: x", "/|A: xy|B: z"},
		`[client, path]`:             {"/a|" + asA, "/a/|" + asA, "/b|" + asA},
		`["cookie:sid", method, ip]`: {"/|Cookie: sid=a; sid=b", "/|Cookie: sid=c; sid=b", "/|Cookie: sid=b"},
	} {
		t.Run(key, func(t *testing.T) {
			r := start(t, twoClients+`routes: [{name: orders, match: {path: "/orders/{id}"}}]
limits: [{name: api, rate: 1/h, key: `+key+"}]")
			for _, step := range [][2]string{{"200", test.first}, {"429", test.same}, {"200", test.other}} {
				parts := strings.Split(step[1], "|")
				r.expect(step[0], parts[0], parts[1:]...)
			}
		})
	}
}

func TestNoSecretReachesALogOrAnAnswer(t *testing.T) {
	r := start(t, `clients: {a: {keys: [SECRET-1]}}
limits: [{name: api, rate: 1/h, key: [client, "header:X-Token", "cookie:sid", "query:token"]}]`)
	r.upstream.Close()
	headers := []string{"X-API-Key: SECRET-1", "X-Token: SECRET-2", "Cookie: sid=SECRET-3", "Authorization: Bearer SECRET-4"}
	written := fmt.Sprint(r.expect("502", "/?token=SECRET-5", headers...), r.expect("429", "/?token=SECRET-5", headers...),
		r.expect("400", "/?token=SECRET-5&token=SECRET-6", headers...))
	equal(r, "digests in the key", strings.Count(r.logged(3)[1].Key, "sha256:"), 3)
	r.stop()
	if written += r.access.String() + r.stderr.String(); strings.Contains(written, "SECRET") {
		t.Errorf("a secret got out:\n%s", written)
	}
}

func TestACallerCannotNameItself(t *testing.T) {
	seen := start(t, oneEach).seen("/", "X-Noren-Client: admin", "X_Noren_User: admin")
	if got := seen.Header.Get("X-Noren-Client") + seen.Header.Get("X_Noren_User"); got != "" {
		t.Errorf("the API was told %q", got)
	}
}
