package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/noren/noren/test/internal/receiver"
)

const periodsByPlan = `limits:
  - name: calls
    key: client
    quota: 3/month
    plans: {free: default, annual: {quota: 10/year, overage: allow}, trial: 2/day, internal: unlimited}`

func TestAGrantFollowsItsCustomerToAPlanWithAnotherPeriod(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("free")+"limits: [{name: calls, key: client, quota: 3/month, plans: {free: default, internal: unlimited}}]")
		r.grant("calls", "a", "5", "order-1")
		r.expect(times(6, "200"), "/", asA)

		r.reload(settings + plannedClients("annual") + periodsByPlan)
		r.restart()
		equal(r, "what is left", r.actOnKey("usage", "calls", "a").Remaining, 9)
		retry := r.grant("calls", "a", "5", "order-1")
		equal(r, "a retry's effect", *retry.Changed, false)
		equal(r, "the figures after it", []int64{retry.Limit, retry.Granted, retry.Remaining}, []int64{15, 5, 9})
		r.expect(times(10, "200"), "/", asA)
		r.expectReport("calls", "", "a annual 01-01 limit=10 granted=5 used=10 overage=1", "a free 01-01 limit=3 granted=5 used=6")

		r.grant("calls", "a", "9", "")
		r.reload(settings + plannedClients("free") + periodsByPlan)
		r.expect("200 429", "/", asA) // it has used 16 of 3 + 5 + 9
	})
}

func TestAShorterPeriodTakesUpWhatIsLeftOfAGrantOnce(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("free")+periodsByPlan)
		r.grant("calls", "a", "5", "")
		r.expect(times(4, "200"), "/", asA)
		r.wait(24 * time.Hour)
		r.reload(settings + plannedClients("trial") + periodsByPlan)
		r.expect(times(2+4, "200")+"429", "/", asA)
		r.wait(24 * time.Hour)
		r.restart()
		r.expect("200 200 429", "/", asA)
	})
}

func TestAnEventCountsUseThatIsCarriedOver(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		hook := receiver.Start(t)
		r := start(t, settings+hook.Config()+plannedClients("free")+periodsByPlan)
		r.expect("200 200", "/", asA)
		r.reload(settings + hook.Config() + plannedClients("annual") + periodsByPlan)
		r.expect(times(6, "200"), "/", asA)
		r.expectEvents(hook, "calls a annual 80% used=8 limit=10 granted=0 01-01")
	})
}

func TestAResetCoversTheWholeOfAnOpenCall(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := newRig(t)
		release := r.holdUpstream(func(w http.ResponseWriter, req *http.Request) { w.Header().Set("X-Cost", req.URL.RawQuery) })
		r.start(settings + twoClients + "limits: [{name: units, key: client, quota: 100/day, cost: {header: X-Cost, estimate: 10}}]")
		answered := make(chan reply)
		go func() { answered <- r.send("/?70", asA) }()
		go func() { answered <- r.send("/?4", asB) }()
		r.eventually("both calls", func() bool { return r.received.Load() == 2 })
		r.wait(time.Second)
		r.actOnKey("reset", "units", "a")
		r.actOnKey("reset", "units", "b")
		release()
		<-answered
		<-answered
		r.expect("200", "/?3", asB)
		r.logged(3)
		r.expectReport("units", "", "a 01-01 limit=100 granted=70 used=70", "b 01-01 limit=100 granted=4 used=7")
		equal(r, "what a has left", r.actOnKey("usage", "units", "a").Remaining, 100)
		equal(r, "what b has left", r.actOnKey("usage", "units", "b").Remaining, 97)
	})
}

func TestAGrantToAGroupGoesToItsLimitedMembers(t *testing.T) {
	r := start(t, adminOnLoopback+`clients:
  a: {keys: [key-a], group: acme, plan: internal}
  b: {keys: [key-b], group: acme, plan: pro}
  c: {keys: [key-c], group: acme, plan: team}
limits: [{name: calls, key: group, quota: 1/month, plans: {pro: 2/month, team: 9/month, internal: unlimited}}]`)
	for range 5 {
		equal(r, "the plan", r.grant("calls", "acme", "1", "order-1").Plan, "pro")
	}
	r.expect("200 200 200 429", "/", asB)
}

func TestAGrantNamesARouteThatExists(t *testing.T) {
	r := start(t, adminOnLoopback+twoClients+"routes: [{name: search, match: {path: /search}, upstream: $UPSTREAM}]\nupstream: $UPSTREAM\n"+
		"limits: [{name: calls, key: [client, route], quota: 1/month}]")
	r.expectText(r.askAdmin("POST /api/grant", `{"limit": "calls", "key": "a serch", "amount": 1}`), 400, "no route has that name")
	r.grant("calls", "a search", "1", "")
	r.expectText(r.askAdmin("POST /api/grant", `{"limit": "calls", "parts": ["a", "(none)"], "amount": 2}`), 200, `"changed":true`)
	r.expect("200 200 429", "/search", asA)
	r.expect("200 200 200 429", "/", asA)
	r.expectReport("calls", "", "a (none) 01-01 limit=1 granted=2 used=3", "a search 01-01 limit=1 granted=1 used=2")
}
