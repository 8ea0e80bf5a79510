package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/redistest"
)

func (r *rig) actOnBlock(action, kind, value, length string) reply {
	return r.askAdmin("POST /api/"+action, fmt.Sprintf(`{"kind": %q, "value": %q, "for": %q}`, kind, value, length))
}

const blockSecret = "a-secret-that-is-32-bytes-or-more"

func asUser(name string) string {
	return hmacToken(blockSecret, `"sub":"`+name+`"`)
}

func TestEachKindOfBlockHoldsThroughARestartAndSpendsNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+proxied+"jwt: {secret: "+blockSecret+"}\n"+
			"clients: {a: {keys: [key-a, leaked-key]}, b: {keys: [key-b]}}\nlimits: [{name: all, key: global, quota: 99/month}]")
		for _, b := range [][3]string{
			{"ip", "203.0.113.0/24", ""}, {"ip", "2001:db8::7", ""}, {"ip", "::ffff:198.51.100.9", "1h"},
			{"client", "key-b", ""}, {"user", "mallory", ""}, {"key", "leaked-key", ""},
		} {
			equal(r, b[1], r.actOnBlock("block", b[0], b[1], b[2]).Status, 200)
		}
		blocked := []string{from("203.0.113.200"), from("2001:db8::8"), from("198.51.100.9"), asB, asUser("mallory"), "X-API-Key: leaked-key", "Authorization: Bearer leaked-key"}
		for range 2 {
			for _, header := range blocked {
				r.expectText(r.send("/", header), 403, "is blocked")
			}
			r.restart()
		}
		r.expect("400", "/", asA, "X-API-Key: leaked-key")
		r.expectReport("all", "")
		equal(r, "what the log says", r.logged(1)[0].Blocked, "ip")
		for _, header := range []string{from("203.0.114.1"), from("2001:db8:0:1::7"), asA, asUser("alice")} {
			r.expect("200", "/", header)
		}

		r.wait(time.Hour)
		r.expect("200", "/", from("198.51.100.9"))
		r.expectText(r.actOnBlock("unblock", "ip", "203.0.113.7", ""), 404, "203.0.113.0/24 still holds")
		equal(r, "unblocking", r.actOnBlock("unblock", "client", "b", "").Status, 200)
		r.restart()
		r.expect("200", "/", asB)

		listed := r.askAdmin("/api/blocks", "").Body
		equal(r, "the blocks that are left", strings.Count(listed, `"kind"`), 4)
		if strings.Contains(listed+r.stderr.String(), "leaked-key") || strings.Contains(r.stderr.String(), "key-b") {
			t.Errorf("a key shows in:\n%s\n%s", listed, r.stderr.String())
		}
	})
}

func TestABlockReachesEveryGatewayAndOutlastsAnOutage(t *testing.T) {
	server := redistest.Start(t)
	text := adminOnLoopback + twoClients + "store: {redis: 'redis://" + server.Addr + "'}\nlimits: []"
	first := start(t, text)
	second := (&rig{T: t, dir: t.TempDir(), upstream: first.upstream, client: first.client, stdout: &first.access}).start(text)
	first.actOnBlock("block", "client", "a", "")
	second.eventually("the block", func() bool { return second.send("/", asA).Status == 403 })

	server.Freeze()
	second.says(1, "Redis is unavailable")
	second.expect("403", "/", asA)
	server.Thaw()
	second.says(2, "Redis answers")
	equal(first, "unblocking", second.actOnBlock("unblock", "client", "a", "").Status, 200)
	first.eventually("the block's end", func() bool { return first.send("/", asA).Status == 200 })
}

func TestABlockOfWhatCannotExistSaysWhy(t *testing.T) {
	r := start(t, adminOnLoopback+twoClients+"limits: []")
	for request, want := range map[[3]string]string{
		{"ip", "203.0.113", ""}:   "write an address or a range",
		{"client", "c", ""}:       "no client or group has that name",
		{"client", "", ""}:        "no client can have that name",
		{"user", "alice", ""}:     "the config has no jwt",
		{"key", "key-c", ""}:      "no client has that key",
		{"key", "a", ""}:          "that is a client's name",
		{"key", " ", ""}:          "give the key",
		{"key", "sha256:1a2", ""}: "64 hex digits",
		{"host", "a", ""}:         "an ip, a client, a user or a key",
		{"client", "a", "24"}:     "needs a unit",
	} {
		r.expectText(r.actOnBlock("block", request[0], request[1], request[2]), 400, want)
	}
	r.expectText(r.askAdmin("/api/blocks", ""), 200, "[]")
}

// withSpareBitSet changes the last character of some base64, but not what it decodes to.
func withSpareBitSet(text string) string {
	last := len(text) - 1
	return text[:last] + string(text[last]+1)
}

func TestABlockedTokenStaysBlockedHoweverItIsSpelt(t *testing.T) {
	r := start(t, adminOnLoopback+"jwt: {secret: "+blockSecret+"}\nlimits: [{name: each, key: user, rate: 99/h, on_missing_key: reject}]")
	header := asUser("mallory")
	parts := strings.Split(header, ".")
	spellings := []string{header, withSpareBitSet(header), parts[0] + "." + withSpareBitSet(parts[1]) + "." + parts[2]}
	for _, spelling := range spellings {
		r.expect("200", "/", spelling)
	}
	equal(r, "the block", r.actOnBlock("block", "key", header, "").Status, 200)
	for _, spelling := range spellings {
		r.expect("403", "/", spelling)
		r.expectText(r.askAdmin("POST /api/search", fmt.Sprintf(`{"text": %q}`, spelling)), 200, `"blocks":[{"kind":"key"`)
	}
	r.expect("200", "/", hmacToken(blockSecret, `"sub":"mallory","jti":"2"`))
	equal(r, "unblocking", r.actOnBlock("unblock", "key", spellings[1], "").Status, 200)
	r.expect("200", "/", header)
}

func startWithLookupOfA(t *testing.T) *rig {
	r := newRig(t)
	lookup := r.newService()
	lookup.answer.Store(new(func(key string) string { return map[string]string{"key-a": `{"client": "a"}`}[key] }))
	return r.start(adminOnLoopback + "jwt: {secret: " + blockSecret + "}\nclient_lookup: {url: '" + lookup.url + "'}\nlimits: []")
}

func TestAKeyIsBlockedAsItIsPasted(t *testing.T) {
	r := startWithLookupOfA(t)
	for _, pasted := range []string{"key-a", "bearer key-a", "X-API-Key: key-a", "x-api-key:key-a\r\n", "Authorization: BEARER  key-a"} {
		answer := decode[admin.BlockAnswer](r, r.actOnBlock("block", "key", pasted, "").Body)
		equal(r, "the note on "+pasted, answer.Note, "")
		r.expect("403", "/", asA)
		r.actOnBlock("unblock", "key", pasted, "")
		r.expect("200", "/", asA)
	}
	r.expectText(r.actOnBlock("block", "key", "a", ""), 400, "that is a client's name")
	r.expectText(r.actOnBlock("block", "key", "key-b", ""), 200, "check the spelling")
}

func TestAKeyInPlaceOfANameIsNotLogged(t *testing.T) {
	r := startWithLookupOfA(t)
	r.actOnBlock("block", "key", "key-revoked", "")
	for _, asked := range [][2]string{{"user", "key-a"}, {"user", "Bearer key-a"}, {"user", "key-revoked"}, {"client", "key-revoked"}} {
		r.expectText(r.actOnBlock("block", asked[0], asked[1], ""), 400, "that is a key or a token")
	}
	for _, kind := range []string{"client", "user"} {
		r.expectText(r.actOnBlock("block", kind, "key-forgotten", ""), 200, "check the spelling")
		equal(r, "unblocking", r.actOnBlock("unblock", kind, "key-forgotten", "").Status, 200)
	}
	r.says(4, "(unknown)")
	if kept := r.askAdmin("/api/blocks", "").Body + r.stderr.String(); strings.Contains(kept, "key-") {
		t.Errorf("a key shows in:\n%s", kept)
	}
}
