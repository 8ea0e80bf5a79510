package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/block"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/redistest"
)

func postToAdmin[Answer, Request any](r *rig, action string, request Request) Answer {
	r.Helper()
	body, err := json.Marshal(request)
	r.must(err)
	answer := r.askAdmin("POST /api/"+action, string(body))
	if answer.Status != http.StatusOK {
		r.Fatalf("%s of %s: %d %s", action, body, answer.Status, answer.Body)
	}
	return decode[Answer](r, answer.Body)
}

func (r *rig) search(text string) admin.SearchAnswer {
	r.Helper()
	return postToAdmin[admin.SearchAnswer](r, "search", map[string]string{"text": text})
}

// standings lists what a search finds, as in "monthly acme 5/6".
func (r *rig) standings(text string) (found []string) {
	r.Helper()
	for _, key := range r.search(text).Keys {
		found = append(found, standingOf(key.KeyAnswer))
	}
	return found
}

func standingOf(key admin.KeyAnswer) string {
	return fmt.Sprintf("%s %s %d/%d", key.Name, key.Key, key.Used, key.Limit)
}

func (r *rig) standing(request admin.KeyRequest) string {
	r.Helper()
	return standingOf(postToAdmin[admin.KeyAnswer](r, "usage", request))
}

func TestEveryWayToNameAKeyResetsThatKey(t *testing.T) {
	r := start(t, awkwardKeys)
	for _, test := range []struct {
		request admin.KeyRequest
		headers []string
	}{
		{admin.KeyRequest{Limit: "edge", Key: "198.51.100.9"}, []string{atEdge}},
		{admin.KeyRequest{Limit: "edge", Key: "127.0.0.1"}, nil},
		{admin.KeyRequest{Limit: "seat", Parts: []string{"Acme Corp", "jane"}}, []string{ofAcme, asJane}},
		{admin.KeyRequest{Limit: "seat", Key: "Acme Corp jane"}, []string{ofAcme, asJane}},
		{admin.KeyRequest{Limit: "seat", Parts: []string{"Acme Corp", "127.0.0.1"}}, []string{ofAcme}},
		{admin.KeyRequest{Limit: "device", Parts: []string{"key-a", "hush-phone"}}, []string{asA, onPhone}},
		{admin.KeyRequest{Limit: "routed", Parts: []string{"b", ""}}, []string{asB}},
		{admin.KeyRequest{Limit: "routed", Key: "b "}, []string{asB}},
	} {
		path := "/" + strings.Replace(test.request.Limit, "routed", "unrouted", 1)
		r.expect("200 429", path, test.headers...)
		what := fmt.Sprintf("%+v", test.request)
		usage := postToAdmin[admin.KeyAnswer](r, "usage", test.request)
		equal(r, what+" is exhausted", usage.Used == 1 && usage.Exhausted, true)
		equal(r, what+" is reset", *postToAdmin[admin.KeyAnswer](r, "reset", test.request).Changed, true)
		r.expect("200 429", path, test.headers...)

		byRef := admin.KeyRequest{Limit: test.request.Limit, Ref: usage.Ref}
		equal(r, what+" is reset by its ref", *postToAdmin[admin.KeyAnswer](r, "reset", byRef).Changed, true)
		equal(r, what+" is reset again", *postToAdmin[admin.KeyAnswer](r, "reset", test.request).Changed, false)
	}
}

func TestATopKeysRefNamesThatKeyUntilTheLimitChanges(t *testing.T) {
	r := start(t, awkwardKeys)
	r.expect("200 429", "/device", asA, onPhone)
	ref := r.status().Limits[2].Top[0].Ref
	reset := func(limit string) int {
		return r.askAdmin("POST /api/reset", fmt.Sprintf(`{"limit": %q, "ref": %q}`, limit, ref)).Status
	}
	equal(r, "under another limit", reset("seat"), 404)
	r.reload(awkwardKeys)
	equal(r, "after a reload", reset("device"), 200)
	r.expect("200 429", "/device", asA, onPhone)
	r.reload(strings.Replace(awkwardKeys, "X-Device", "X-Gadget", 1))
	equal(r, "after a change of key", reset("device"), 404)
}

func TestTheAPIKnowsTheOwnersThatAGatewayHasNotSeen(t *testing.T) {
	forEachStranger(t, func(r *rig) {
		acme := r.actOnKey("usage", "monthly", "acme")
		equal(r, "acme's renewal", time.Unix(acme.Reset, 0).UTC(), time.Date(2030, time.January, 19, 15, 0, 0, 0, time.UTC))
		equal(r, "acme", r.standing(admin.KeyRequest{Limit: "monthly", Key: "acme"}), "monthly acme 5/6")
		equal(r, "ann", r.standing(admin.KeyRequest{Limit: "seats", Key: "ann"}), "seats ann 4/5")
		equal(r, "a search for newco", r.standings("newco"), []string{"monthly newco 1/1"})
		equal(r, "a search for ann", r.standings("ann"), []string{"seats ann 4/5"})
		equal(r, "a header's plan is unknown", r.actOnKey("usage", "site", "blog").PlanUnknown, true)
		equal(r, "a stranger's plan is unknown", r.actOnKey("usage", "monthly", "nobody").PlanUnknown, true)

		equal(r, "left after a reset", r.actOnKey("reset", "monthly", "acme").Remaining, 6)
		r.expect(times(6, "200")+"429", "/api", asAcme)
	})
}

func TestACallerThatASearchHasLookedUpFirstIsStillNoted(t *testing.T) {
	r := newRig(t)
	r.start(r.unlistedCallers())
	equal(r, "by its key", r.standings("hush-acme"), []string{"monthly acme 0/6"})
	r.restart()
	equal(r, "by its name", r.standings("acme"), []string{"monthly acme 0/6"})
}

func TestAKeyOfAClientAndAUserHasThatClientsPlan(t *testing.T) {
	r := start(t, adminOnLoopback+"jwt: {secret: "+tokenSecret+`, plan_claim: plan}
clients: {a: {keys: [key-a], plan: small}, b: {keys: [key-b], plan: large}, c: {keys: [key-c]}}
limits: [{name: l, key: [client, user], rate: 1/1h, plans: {small: 2/1h, pro: 5/1h, large: 9/1h}}]`)
	r.expect("200", "/", asB, asAnn)
	r.expect("200 200 429", "/", asA, asAnn)
	equal(r, "a's plan", r.standing(admin.KeyRequest{Limit: "l", Key: "a ann"}), "l a ann 2/2")

	bob := hmacToken(tokenSecret, `"sub":"bob","plan":"pro"`)
	r.expectHeaders(r.expect("200", "/", "X-API-Key: key-c", bob).Header, "X-RateLimit-Limit: 5")
	equal(r, "the token's plan, for a client without one", r.standing(admin.KeyRequest{Limit: "l", Key: "c bob"}), "l c bob 1/5")
}

func TestARefFollowsAChangeOfPlan(t *testing.T) {
	config := func(plan string) string {
		return adminOnLoopback + "clients: {a: {keys: [key-a], plan: " + plan + `}}
limits: [{name: l, key: [client, path], rate: 1/1h, plans: {small: 2/1h, large: 9/1h}}]`
	}
	r := start(t, config("small"))
	r.expect("200 200 429", "/x", asA)
	ref := r.status().Limits[0].Top[0].Ref
	r.reload(config("large"))
	equal(r, "the key", r.standing(admin.KeyRequest{Limit: "l", Ref: ref}), "l a /x 2/9")
	r.expect("200", "/x", asA)
}

func TestASearchFindsWhatHoldsACallerBackAndNoLimitThatCannot(t *testing.T) {
	r := start(t, adminOnLoopback+`clients: {a: {keys: [key-a], group: team}, b: {keys: [key-b], group: team}}
limits:
  - {name: own, key: client, rate: 5/1h, except: {client: b}}
  - {name: shared, key: group, rate: 9/1h}
  - {name: everyone, key: global, rate: 2/1h}`)
	r.expect("200", "/", asA)
	equal(r, "a", r.standings("a"), []string{"own a 1/5", "shared team 1/9"})
	equal(r, "the group", r.standings("team"), []string{"own a 1/5", "shared team 1/9"})
	equal(r, "what can be blocked of a group", r.search("team").Targets, []block.Target{})
	r.expect("200 429", "/", asB)
	equal(r, "b", r.standings("b"), []string{"shared team 2/9", "everyone global 2/2"})
	equal(r, "a typo", r.standings("aa"), nil)
	equal(r, "no text", r.askAdmin("POST /api/search", `{"text": " "}`).Status, 400)
}

func TestASearchTellsOfABlockedKeyEvenIfItsOwnerIsUnknown(t *testing.T) {
	r := newRig(t)
	r.start(r.unlistedCallers())
	r.expect("200", "/api", asAcme)
	postToAdmin[admin.BlockAnswer](r, "block", admin.BlockRequest{Kind: block.Key, Value: "hush-acme"})
	equal(r, "acme's blocks", len(r.search("acme").Blocks), 1)
	r.restart()
	r.expect("403", "/api", asAcme)
	equal(r, "blocks that may be acme's", r.search("acme").UnknownKeyBlocks, 1)
	equal(r, "the key's blocks", len(r.search("hush-acme").Blocks), 1)
}

func TestASearchShowsNoSecret(t *testing.T) {
	r := newRig(t)
	r.start(r.unlistedCallers() + `  - {name: pages, key: path, rate: 9/1h}
  - {name: pair, key: [client, "cookie:sid"], rate: 9/1h}`)
	token := strings.TrimPrefix(asAnn, "Authorization: Bearer ")
	r.expect("200", "/site", asAcme, asAnn, "X-Site: hush-site", "Cookie: sid=hush-session")
	r.expect("200", "/files/hush-acme", asAcme)

	var shown strings.Builder
	for text, isKnown := range map[string]bool{
		"hush-acme": true, "hush-site": true, "hush-session": true, "/files/hush-acme": true, "acme": true, token: true, "Bearer " + token: true,
		"hush-unknown": false, token + "x": false,
	} {
		equal(r, "keys are found for "+text, len(r.search(text).Keys) > 0, isKnown)
		shown.WriteString(r.askAdmin("POST /api/search", fmt.Sprintf(`{"text": %q}`, text)).Body)
	}
	shown.WriteString(r.askAdmin("/api/status", "").Body)
	r.stop()
	shown.WriteString(r.stderr.String())
	if text := shown.String(); strings.Contains(text, "hush") || strings.Contains(text, token) {
		t.Errorf("a secret shows in:\n%s", text)
	}
}

func TestASearchSaysWhenTheStoreHidesKeysFromIt(t *testing.T) {
	r := newRig(t)
	redis := redistest.Start(t)
	r.start(adminOnLoopback + `store: {redis: "redis://` + redis.Addr + `", wait: 1s}
limits: [{name: l, key: "header:X-Site", quota: 1/day}]`)
	redis.Kill()
	r.expect("503", "/", "X-Site: shop")
	equal(r, "trouble", strings.HasPrefix(r.search("blog").Trouble, "the store cannot answer"), true)
	r.expectMetrics(`noren_decisions_total{limit="l",result="rejected"} 1`, `noren_refusals_total{cause="store_unavailable"} 1`)
}

func TestLongKeysLeaveRoomForShortOnesAmongTheTopKeys(t *testing.T) {
	r := start(t, adminOnLoopback+`limits: [{name: l, key: path, rate: 1/1h}]`)
	r.expect("200 429", "/short")
	for i := range 40 {
		r.expect("200", fmt.Sprintf("/%d/%s", i, strings.Repeat("x", 60_000)))
	}
	top := r.status().Limits[0].Top
	equal(r, "the first", top[0].Key, "/short")
	if long := len(top) - 1; long > 4 {
		t.Errorf("%d keys of 60 KB are kept", long)
	}
}

func TestASearchAsksTheLookupOnlyAboutWhatMayBeAKeyAndSaysIfItFails(t *testing.T) {
	r := newRig(t)
	failing := r.newService()
	r.start(adminOnLoopback + "client_lookup: {url: " + failing.url + "}\njwt: {secret: " + tokenSecret + `}
limits: [{name: l, key: client, rate: 9/1h}, {name: u, key: user, rate: 9/1h}]`)
	r.expect("200", "/", asAnn)
	for _, text := range []string{"ann", "127.0.0.1", strings.TrimPrefix(asAnn, "Authorization: ")} {
		equal(r, "trouble", r.search(text).Trouble, "")
	}
	equal(r, "lookups", failing.asked.Load(), 0)
	equal(r, "trouble", r.search("some-key").Trouble, "the credentials cannot be checked")
}

func TestAClaimAndALookedUpGroupAreFoundAfterARestart(t *testing.T) {
	r := newRig(t)
	lookup := r.newService()
	lookup.serve(`{"client": "acme", "group": "holding", "plan": "pro", "limits": {"own": "7/month"}}`)
	r.start(adminOnLoopback + "client_lookup: {url: " + lookup.url + "}\njwt: {secret: " + tokenSecret + `, plan_claim: plan}
limits:
  - {name: org, key: "claim:org", quota: 1/month, plans: {pro: 4/month}, on_missing_key: skip}
  - {name: team, key: group, quota: 1/month, plans: {pro: 5/month}, on_missing_key: skip}
  - {name: own, key: client, quota: 1/month, on_missing_key: skip}`)
	r.expect("200 200", "/", hmacToken(tokenSecret, `"sub":"ann","org":"initech","plan":"pro"`))
	r.expect("200 200 200", "/", asAcme)
	r.restart()
	equal(r, "the claim", r.standings("initech"), []string{"org initech 2/4"})
	equal(r, "its user", r.standings("ann"), []string{"org initech 2/4"})
	equal(r, "the group", r.standings("holding"), []string{"team holding 3/5"})
	equal(r, "its client", r.standings("acme"), []string{"team holding 3/5", "own acme 3/7"})
}

func TestAKeyIsExhaustedExactlyWhenItsNextRequestIsRefused(t *testing.T) {
	for _, numbers := range []string{
		"rate: 5/1h, cost: 2",
		"rate: 2/1h, algorithm: token_bucket",
		"quota: 2/month, overage: 50%",
		"quota: 0/month",
	} {
		t.Run(numbers, func(t *testing.T) {
			r := start(t, adminOnLoopback+twoClients+"limits: [{name: l, key: client, "+numbers+"}]")
			for range 5 {
				claimed := r.actOnKey("usage", "l", "a").Exhausted
				equal(r, "exhausted", claimed, r.send("/", asA).Status != http.StatusOK)
			}
			equal(r, "exhausted in the end", r.actOnKey("usage", "l", "a").Exhausted, true)
		})
	}
}
