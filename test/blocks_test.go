package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
		{"key", "sha256:1a2", ""}: "64 hex digits",
		{"host", "a", ""}:         "an ip, a client, a user or a key",
		{"client", "a", "24"}:     "needs a unit",
	} {
		r.expectText(r.actOnBlock("block", request[0], request[1], request[2]), 400, want)
	}
	r.expectText(r.askAdmin("/api/blocks", ""), 200, "[]")
}
