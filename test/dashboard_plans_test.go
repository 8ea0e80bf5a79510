package test

import (
	"strings"
	"testing"

	"github.com/noren/noren/internal/redistest"
)

const (
	asAcme  = "X-API-Key: hush-acme"
	asTrial = "X-API-Key: hush-trial"

	tokenSecret = "a-secret-of-at-least-thirty-two-bytes"
)

var asAnn = hmacToken(tokenSecret, `"sub":"ann","plan":"pro"`)

// unlistedCallers returns a config whose callers only a lookup or a token names. None is on
// the default plan, and acme's month starts on the 20th in Tokyo.
func (r *rig) unlistedCallers() string {
	lookup := r.newService()
	lookup.answer.Store(new(func(key string) string {
		return map[string]string{
			"hush-acme":  `{"client": "acme", "plan": "pro", "timezone": "Asia/Tokyo", "starts": "2026-01-20"}`,
			"hush-trial": `{"client": "newco", "plan": "trial"}`,
		}[key]
	}))
	return adminOnLoopback + "client_lookup: {url: " + lookup.url + "}\njwt: {secret: " + tokenSecret + `, plan_claim: plan}
limits:
  - {name: monthly, key: client, quota: 3/month, plans: {pro: 6/month, trial: 1/month}, match: {path: /api}}
  - {name: seats, key: user, quota: 2/day, plans: {pro: 5/day}, match: {path: /app}}
  - {name: site, key: "header:X-Site", quota: 1/day, plans: {pro: 3/day}, match: {path: /site}}
`
}

// spendAsUnlistedCallers takes acme and ann beyond what the default plan allows.
func (r *rig) spendAsUnlistedCallers() {
	r.Helper()
	r.expect(times(5, "200"), "/api", asAcme)
	r.expect("200 429", "/api", asTrial)
	r.expect(times(4, "200"), "/app", asAnn)
	r.expect("200 200", "/site", asAcme, "X-Site: blog")
}

// forEachStranger runs a test on a gateway that has not seen the callers that have spent.
func forEachStranger(t *testing.T, test func(r *rig)) {
	t.Parallel()
	t.Run("after a restart", func(t *testing.T) {
		r := newRig(t)
		r.start(r.unlistedCallers())
		r.spendAsUnlistedCallers()
		r.restart()
		test(r)
	})
	t.Run("on another gateway", func(t *testing.T) {
		first := newRig(t)
		config := first.unlistedCallers() + onRedis(redistest.Start(t))
		first.start(config)
		second := first.startPeer(config)
		first.spendAsUnlistedCallers()
		second.awaitOwners("acme", "newco", "ann")
		test(second)
	})
}

func onRedis(redis *redistest.Server) string {
	return `store: {redis: "redis://` + redis.Addr + `"}` + "\n"
}

// startPeer starts a second gateway in front of the same upstream.
func (r *rig) startPeer(config string) *rig {
	peer := &rig{T: r.T, dir: r.TempDir(), upstream: r.upstream, client: r.client}
	peer.stdout = &peer.access
	return peer.start(config)
}

// awaitOwners waits until the gateway that has seen these callers has told the store.
func (r *rig) awaitOwners(names ...string) {
	r.Helper()
	for _, name := range names {
		r.eventually(name, func() bool { return r.search(name).Caller != nil })
	}
}

func TestTheDashboardShowsACallersOwnPlanOnAGatewayThatHasNotSeenIt(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		forEachStranger(t, func(r *rig) {
			b := r.openDashboard(size)
			b.shows(limitCard("monthly"), "3 requests each month Plan pro: 6 requests each month Plan trial: 1 request each month Applies to path /api")

			b.search("acme")
			b.shows(keyCard("monthly"), "acme on plan pro Used 5 of 6 Left 1 Renews 20 Jan 2030, 00:00 GMT+9")
			b.grant("2")
			b.shows(keyCard("monthly"), "Used 5 of 8 Left 3 Granted 2")
			r.expect("200 200 200 429", "/api", asAcme)

			b.search("newco")
			b.shows("#caller", "plan trial", "Refused under monthly.")
			b.shows(keyCard("monthly"), "Used 1 of 1 Left 0")
			b.confirm(keyCard("monthly"), "Reset")
			b.shows(keyCard("monthly"), "Used 0 of 1 Left 1")
			r.expect("200 429", "/api", asTrial)

			b.search("ann")
			b.shows(keyCard("seats"), "ann on plan pro Used 4 of 5 Left 1")
			r.expect("200 429", "/app", asAnn)

			// A header names no owner, so the page does not guess.
			b.search("blog")
			b.shows(keyCard("site"), "Plan not known", "Used 2 Applies")
			b.lacks("#caller", "Refused")
			b.click(keyCard("site"), "Show its numbers")
			b.shows(keyCard("site"), "on plan pro Used 2 of 3 Left 1")
			r.expect("200 429", "/site", asAcme, "X-Site: blog")

			b.search(strings.TrimPrefix(asAnn, "Authorization: "))
			b.confirm("#caller", "Block key")
			b.shows("#caller", "Blocked: key sha256:")
			r.expect("403", "/", asAnn)
		})
	})
}
