package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/internal/redistest"
)

func TestTheDashboardShowsWhatEachLimitDoesWhileRedisIsDown(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := newRig(t)
		redis := redistest.Start(t)
		r.start(adminOnLoopback + twoClients + `store: {redis: "redis://` + redis.Addr + `", wait: 1s}
limits:
  - {name: burst, key: client, rate: 100/1h}
  - {name: monthly, key: client, quota: 100/month, plans: {pro: {quota: 100/month, overage: allow}}, match: {path: /paid}}
  - {name: open, key: client, rate: 1/1h, on_store_error: allow, match: {path: /open}}
  - {name: own, key: client, rate: 1/1h, scope: node, match: {path: /own}}`)
		r.expect("200 429", "/own", asA)
		b := r.openDashboard(size)
		b.shows("#health", "Redis is healthy")

		redis.Kill()
		r.expect("503 503 503", "/paid", asA)
		b.shows("#health", "Redis is failing")
		b.shows("#all", "3 while the store failed (503)")
		b.shows(limitCard("monthly"), "then get 503; on plan pro, every request passes.", "Refused 3 Refused: 3 while the store failed (503).", "a 3 3")
		b.shows(limitCard("burst"), "While Redis fails, each gateway allows its share.", "Refused 0")
		b.shows(limitCard("open"), "While Redis fails, every request passes.")
		r.expect("200 200", "/open", asA)
		b.shows(limitCard("own"), "it works as usual")
		r.expect("429", "/own", asA)

		b.search("a")
		b.shows("#caller", "Refused under own.", "Some keys may be missing")
		b.shows(keyCard("monthly"), "Unknown", "There are no figures")
		b.confirm(keyCard("own"), "Reset")
		b.shows("#outcome", "Reset a under own. This holds on this gateway only")
		r.expect("200 429", "/own", asA)
	})
}

func TestTheDashboardServesASupportCallThroughASentinelFailover(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		first := newRig(t)
		primary, replica, sentinel := redistest.Redis.StartSentinelSet(t)
		config := first.unlistedCallers() + fmt.Sprintf("store: {redis: {sentinels: [%q], master: %s}}", sentinel.Addr, redistest.MasterName)
		first.start(config)
		second := first.startPeer(config)
		first.spendAsUnlistedCallers()
		second.awaitOwners("acme", "newco")
		b := second.openDashboard(size)
		b.search("newco")
		b.confirm("#caller", "Block client")
		b.shows("#caller", "Blocked: client newco")
		b.search("acme")
		b.shows(keyCard("monthly"), "Used 5 of 6")

		// The outage could end between two polls, so the one sentinel lacks a quorum until it has shown.
		sentinel.Do("SENTINEL", "SET", redistest.MasterName, "quorum", 2)
		primary.KillOnceReplicated(replica)
		b.shows("#health", "Redis is failing")
		second.expect("403", "/api", asTrial)
		sentinel.Do("SENTINEL", "SET", redistest.MasterName, "quorum", 1)
		b.shows("#health", "Redis is healthy")

		b.grant("1")
		b.shows(keyCard("monthly"), "acme on plan pro Used 5 of 7 Left 2")
		first.eventually("the first gateway to find the new primary", func() bool { return !first.status().Store.Outage })
		first.expect("200 200 429", "/api", asAcme)
		b.search("newco")
		b.shows("#caller", "plan trial", "Blocked: client newco")
		first.expect("403", "/api", asTrial)
	})
}

func TestTheDashboardShowsEveryKindOfRefusalAndARejectedEdit(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		const config = adminOnLoopback + proxied + twoClients + `limits:
  - {name: keyed, key: client, rate: 9/1h, on_missing_key: reject, match: {path: /keyed}}
  - {name: pages, key: path, rate: 1/1h, match: {path: /pages/}}
`
		r := start(t, config)
		long := "/pages/" + strings.Repeat("x", 3000)
		r.expect("200 429", long)
		r.expect("401 401", "/keyed", from("203.0.113.7"))
		b := r.openDashboard(size)
		b.shows(limitCard("keyed"), "Refused: 2 without a key (401).", "203.0.113.7 without a key 2 2")
		b.shows(limitCard("pages"), "xxx… 2 1")

		b.click(limitCard("pages"), "/pages/xxx")
		b.confirm(keyCard("pages"), "Reset")
		b.shows("#outcome", "Reset /pages/xxx")
		r.expect("200", long)

		b.click("nav", "Traffic")
		b.click(limitCard("keyed"), "203.0.113.7")
		b.confirm("#caller", "Block address")
		b.shows("#caller", "Blocked: address 203.0.113.7 gets 403 until it is unblocked.")
		r.expect("403", "/keyed", from("203.0.113.7"), asA)
		b.click("nav", "Traffic")
		b.shows("#all", "Refused: 1 over a limit, 2 without a key (401), 1 blocked (403).")

		r.reload(strings.Replace(config, "rate: 1/1h", "rate: 5/fortnightly", 1))
		b.shows("#health", "A config edit was rejected")
		b.shows("#alerts", "the earlier one still runs", "noren.yaml:6:")
		r.expect("429", long)
		r.reload(config + "store: {path: none}")
		b.shows("#health", "State file is healthy")
		b.shows("#alerts", "The change to store takes effect at the next restart.")
		b.lacks("#alerts", "not reloaded")
	})
}

func TestTheDashboardShowsAFrozenAndADrainingGateway(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := newRig(t)
		released := make(chan struct{})
		r.handler = func(http.ResponseWriter, *http.Request) { <-released }
		r.start(adminOnLoopback + "limits: [{name: api, rate: 9/1h}]")
		proxy := r.proxyAdmin()
		b := r.browse(proxy.url, size)
		b.shows("#all", "in the last two minutes", "now")

		proxy.on("/api/status", neverAnswer)
		b.shows("#health", "The gateway does not answer")
		b.shows("#alerts", "these figures are from then")
		b.shows("#all", "in the two minutes before", "GMT+9")
		b.lacks("#all", "now")
		proxy.passAll()
		b.shows("#all", "in the last two minutes")

		var background sync.WaitGroup
		defer background.Wait()
		release := sync.OnceFunc(func() { close(released) })
		defer release()
		background.Go(func() { r.expect("200", "/") })
		r.eventually("the request to reach the upstream", func() bool { return r.received.Load() == 1 })
		background.Go(r.stop)
		b.shows("#health", "The gateway is stopping")
		b.shows("#all", "Passed 1") // the history still moves
		equal(r, "readiness", r.askAdmin("/readyz", "").Status, 503)
		release()
		b.shows("#health", "The gateway does not answer")
	})
}
