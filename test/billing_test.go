package test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/internal/report"
	"github.com/noren/noren/test/internal/receiver"
)

// onEveryStore runs a test on a state file, a Redis and a cluster. It hands it the lines
// of config for the store and an admin listener.
func onEveryStore(t *testing.T, test func(t *testing.T, settings string)) {
	t.Parallel()
	t.Run("state file", func(t *testing.T) { test(t, adminOnLoopback) })
	t.Run("Redis", func(t *testing.T) {
		test(t, adminOnLoopback+"store: {redis: 'redis://"+redistest.Start(t).Addr+"', prefix: 'a[*]:'}\n")
	})
	t.Run("Cluster", func(t *testing.T) {
		test(t, adminOnLoopback+"store: {redis: {cluster: ['"+redistest.Redis.StartCluster(t, 3).Addrs[0]+"']}}\n")
	})
}

func (r *rig) report(limit, period string) []report.Line {
	r.Helper()
	answer := r.askAdmin("/api/report?limit="+limit+"&period="+period, "")
	if answer.Status != http.StatusOK {
		r.Fatalf("the report of %s: %d %s", limit, answer.Status, answer.Body)
	}
	return decode[[]report.Line](r, answer.Body)
}

// expectReport takes lines such as "a pro 01-01 limit=5 used=3". Zeros are left out.
func (r *rig) expectReport(limit, period string, want ...string) {
	r.Helper()
	var got []string
	for _, line := range r.report(limit, period) {
		got = append(got, summarize(line))
	}
	equal(r, "the report of "+limit+" for "+period, got, want)
}

func summarize(line report.Line) string {
	words := []string{line.Key, line.Plan}
	if line.Start != nil {
		words = append(words, strings.TrimSuffix(line.Start.Format("01-02T15"), "T00"))
	}
	if line.Limit != nil {
		words = append(words, fmt.Sprint("limit=", *line.Limit))
	}
	for i, amount := range []int64{line.Granted, line.Used, line.Overage, line.Unsettled} {
		if amount != 0 {
			words = append(words, fmt.Sprint([]string{"granted=", "used=", "overage=", "unsettled="}[i], amount))
		}
	}
	if line.Final {
		words = append(words, "final")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (r *rig) grant(limit, key, amount, id string) admin.KeyAnswer {
	r.Helper()
	answer := r.askAdmin("POST /api/grant", fmt.Sprintf(`{"limit": %q, "key": %q, "amount": %q, "id": %q}`, limit, key, amount, id))
	if answer.Status != http.StatusOK {
		r.Fatalf("a grant to %s: %d %s", key, answer.Status, answer.Body)
	}
	return decode[admin.KeyAnswer](r, answer.Body)
}

func plannedClients(planOfA string) string {
	return "clients: {a: {keys: [key-a], plan: " + planOfA + "}, b: {keys: [key-b], plan: internal}}\n"
}

const monthly = `limits:
  - name: monthly
    key: client
    quota: 3/month
    plans: {free: default, pro: {quota: 5/month, overage: allow}, team: {quota: 10/month, overage: 20%}, trial: 2/day, internal: unlimited}`

func TestUsageOutlastsItsPeriodAndARestart(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("free")+monthly)
		r.expect("200 200 200 429", "/", asA)
		r.expect(times(7, "200"), "/", asB)
		r.expect("200", "/") // a stranger has no row
		r.expectReport("monthly", "", "a free 01-01 limit=3 used=3", "b internal 01-01 used=7")
		r.expectReport("monthly", "last")

		r.travelTo("2030-02-10T00:00:00Z")
		r.expect("200", "/", asA)
		r.restart()
		january := []string{"a free 01-01 limit=3 used=3 final", "b internal 01-01 used=7 final"}
		for _, period := range []string{"last", "2030-01", "2030-01-31", "2030-01-31T23:59:59Z"} {
			r.expectReport("monthly", period, january...)
		}
		r.expectReport("monthly", "", "a free 02-01 limit=3 used=1")

		r.travelTo("2030-03-01T00:00:00Z")
		r.expectReport("monthly", "last", "a free 02-01 limit=3 used=1 final") // b is not billed for January again
		r.travelTo("2031-03-07T00:00:00Z")
		r.expectReport("monthly", "2030-01", january...)
		r.travelTo("2031-03-08T00:00:00Z")
		r.expectReport("monthly", "2030-01")
	})
}

func TestUsageIsStillReportedOnceItsLimitIsGone(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		const spend = "{name: spend, key: client, quota: $5/month, cost: $1}"
		settings += twoClients
		r := start(t, settings+"limits: [{name: calls, key: client, quota: 3/month}, {name: bytes, key: client, bandwidth: 1MB/month}, "+spend+"]")
		size := len(r.expect("200", "/", asA).Body)
		r.logged(1)

		r.reload(settings + "limits: [" + strings.Replace(spend, "spend", "budget", 1) + "]")
		r.expectReport("calls", "", "a 01-01 limit=3 used=1")
		r.expectReport("bytes", "", fmt.Sprint("a 01-01 limit=1000000 used=", size))
		r.expectText(r.askAdmin("/api/report?limit=spend&format=csv", ""), 200, "5.000000,0.000000,1.000000")
		r.expectText(r.askAdmin("/api/report?limit=budgit", ""), 404, `did you mean \"budget\"`)

		r.reload(settings + "limits: [{name: calls, key: client, rate: 3/s}]")
		r.expectReport("calls", "", "a 01-01 limit=3 used=1")
		r.expectText(r.askAdmin("/api/report?limit=spend", ""), 404, "no limit has that name")
		r.expectText(r.askAdmin("/api/report?limit=spend&currency=$", ""), 200, `"used":1000000`)
		r.expectText(r.askAdmin("/api/report?limit=spend&currency=USD", ""), 400, "one sign")
	})
}

func TestEachKeyIsReportedOnItsOwnCalendar(t *testing.T) {
	r := start(t, adminOnLoopback+`clients:
  a: {keys: [key-a], timezone: Pacific/Auckland}
  b: {keys: [key-b], starts: 2029-01-31}
limits: [{name: monthly, key: client, quota: 9/month}, {name: hourly, key: client, quota: 9/hour}, {name: ever, key: global, quota: 9/lifetime}]`)
	for _, instant := range []string{"2030-01-31T10:00:00Z", "2030-01-31T12:00:00Z"} {
		r.travelTo(instant)
		r.expect("200", "/", asA)
		r.expect("200", "/", asB)
	}
	r.expectReport("monthly", "2030-01-31", "a 12-31T11 limit=9 used=1 final", "b 01-31 limit=9 used=2")
	r.expectReport("monthly", "2030-02", "a 01-31T11 limit=9 used=1")
	r.expectReport("hourly", "2030-02-01", "a 01-31T12 limit=9 used=1")
	r.expectReport("ever", "", "global limit=9 used=4")

	r.travelTo("2030-03-01T00:00:00Z")
	r.expectReport("monthly", "last", "a 01-31T11 limit=9 used=1 final", "b 01-31 limit=9 used=2 final")
	r.travelTo("2030-03-30T00:00:00Z") // b's next period runs to the 31st
	r.expectReport("monthly", "last", "a 01-31T11 limit=9 used=1 final", "b 01-31 limit=9 used=2 final")
}

func TestAGrantAddsToThisPeriodOnlyAndAnIDGrantsOnce(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("free")+monthly)
		r.expect("200 200 200 429", "/", asA)
		equal(r, "the first grant", *r.grant("monthly", "a", "2", "order-1").Changed, true)
		r.restart()
		again := r.grant("monthly", "key-a", "2", "order-1")
		equal(r, "the same again", []int64{again.Limit, again.Remaining, again.Granted}, []int64{5, 2, 2})
		equal(r, "its effect", *again.Changed, false)
		r.expectHeaders(r.expect("200", "/", asA).Header, "X-RateLimit-Limit: 5", "X-RateLimit-Remaining: 1")
		r.expect("200 429", "/", asA)

		r.actOnKey("reset", "monthly", "a")
		r.expect(times(5, "200")+"429", "/", asA)
		r.expectReport("monthly", "", "a free 01-01 limit=3 granted=7 used=10")

		r.travelTo("2030-02-01T00:00:00Z")
		equal(r, "the ID in the next period", *r.grant("monthly", "a", "2", "order-1").Changed, false)
		r.expect("200 200 200 429", "/", asA)
		r.says(1, "A key was granted more")
	})
}

func TestAGrantLiftsAPlanWithItsOwnPeriodAndAKeyThatIsNotReported(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("trial")+monthly+"\n    match: {path: /planned}\n  - {name: open, key: 'header:X-Token', quota: 1/day, match: {path: /open}}")
		r.expect("200 200 429", "/planned", asA)
		r.grant("monthly", "a", "1", "")
		r.grant("open", "hush", "2", "")
		r.restart()
		r.expect("200 429", "/planned", asA)
		r.expect("200 200 200 429", "/open", "X-Token: hush")
		r.expect("200 429", "/open", "X-Token: other")
		r.wait(24 * time.Hour)
		r.expect("200 200 429", "/planned", asA)
		r.expect("200 429", "/open", "X-Token: hush")
	})
}

func TestOverageAccruesAgainstTheAllowanceOfItsTime(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		settings += "usage_path: /usage\n"
		r := start(t, settings+plannedClients("pro")+monthly)
		for range 7 {
			r.expectHeaders(r.expect("200", "/", asA).Header, "X-RateLimit-Remaining:", "RateLimit:")
		}
		r.expectText(r.send("/usage", asA), 200, `"limit":5,"used":7,"remaining":0,`)
		r.expectText(r.send("/usage", asA), 200, `"overage":{"used":2}`)

		r.reload(settings + plannedClients("team") + monthly)
		r.expectHeaders(r.expect("200 200 200", "/", asA).Header, "X-RateLimit-Limit: 12", "X-RateLimit-Remaining: 2")
		r.expectReport("monthly", "", "a team 01-01 limit=10 used=10 overage=2")
		r.expect("200 200 429", "/", asA)
		r.grant("monthly", "a", "3", "")
		r.expect("200 200 200 429", "/", asA)
		r.expectReport("monthly", "", "a team 01-01 limit=10 granted=3 used=15 overage=6")

		r.reload(settings + plannedClients("free") + monthly)
		r.expect("429", "/", asA)
		r.expectReport("monthly", "", "a team 01-01 limit=10 granted=3 used=15 overage=6")
	})
}

func TestACallerWithoutARowGetsNoOverage(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+twoClients+"limits: [{name: calls, key: client, quota: 2/month, overage: allow}]")
		r.expect("200 200 429", "/")
		r.expect("429", "/", "X-API-Key: made-up")
		equal(r, "the stranger is exhausted", r.actOnKey("usage", "calls", "127.0.0.1").Exhausted, true)
		r.expect("200 200 200", "/", asA)
		r.expectReport("calls", "", "a 01-01 limit=2 used=3 overage=1")
	})
}

func TestADryRunReportsWhatItWouldHaveServed(t *testing.T) {
	r := start(t, adminOnLoopback+twoClients+"limits: [{name: calls, key: client, quota: 2/month, overage: 1, dry_run: true}]")
	r.expect(times(5, "200"), "/", asA)
	r.expectReport("calls", "", "a 01-01 limit=2 used=3 overage=1")
}

func TestKeysWithSpacesInTheirPartsStayApart(t *testing.T) {
	hook := receiver.Start(t)
	r := start(t, adminOnLoopback+hook.Config()+"jwt: {secret: "+blockSecret+"}\nlimits: [{name: calls, key: ['claim:org', user], quota: 1/month}]")
	first := hmacToken(blockSecret, `"org":"x y","sub":"z"`)
	second := hmacToken(blockSecret, `"org":"x","sub":"y z"`)
	r.expect("200", "/", first)
	r.expect("200", "/", second)
	r.eventually("two events for each", func() bool { return len(hook.Events()) == 4 })
	r.grant("calls", `x "y z"`, "1", "")
	r.expect("429", "/", first)
	r.expect("200", "/", second)
	r.expectReport("calls", "", `"x y" z 01-01 limit=1 used=1`, `x "y z" 01-01 limit=1 granted=1 used=2`)
}

func TestACallIsBilledOnceWhenItsPlanChangesPeriod(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("trial")+monthly)
		r.expect("200 200 429", "/", asA)
		r.reload(settings + plannedClients("pro") + monthly)
		r.expect("200 200 200 200", "/", asA)
		r.expectReport("monthly", "2030-01", "a pro 01-01 limit=5 used=4 overage=1", "a trial 01-01 limit=2 used=2")
	})
}

func TestALateSettlementCorrectsThePeriodThatAdmittedTheCall(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := newRig(t)
		release := r.holdUpstream(func(w http.ResponseWriter, req *http.Request) { w.Header().Set("X-Cost", req.URL.RawQuery) })
		r.start(settings + twoClients + "usage_path: /usage\nlimits: [{name: units, key: client, quota: 100/day, cost: {header: X-Cost, estimate: 10}}]")
		r.travelTo("2030-01-01T23:59:00Z")
		answered := make(chan reply)
		for _, call := range []struct{ cost, key string }{{"70", asA}, {"4", asB}} {
			go func() { answered <- r.send("/?"+call.cost, call.key) }()
		}
		r.eventually("both calls", func() bool { return r.received.Load() == 2 })

		r.wait(2 * time.Minute)
		r.expectReport("units", "last", "a 01-01 limit=100 unsettled=10", "b 01-01 limit=100 unsettled=10")
		r.grant("units", "a", "1", "") // so that its next period has begun
		release()
		<-answered
		<-answered
		r.expectReport("units", "last", "a 01-01 limit=100 used=70 final", "b 01-01 limit=100 used=4 final")
		equal(r, "the new period's count", r.used("units", asA), 0)
	})
}

func TestAReservationThatACrashLeftOpenIsNotBilled(t *testing.T) {
	r := newRig(t)
	release := r.holdUpstream(func(http.ResponseWriter, *http.Request) {})
	r.start(adminOnLoopback + twoClients + "usage_path: /usage\nlimits: [{name: units, key: client, quota: 100/day, cost: {header: X-Cost, estimate: 10}}]")
	answered := make(chan reply)
	go func() { answered <- r.send("/", asA) }()
	var files stateFiles
	r.eventually("the call, and the files to be at rest", func() bool {
		earlier, hasArrived := files, r.received.Load() == 1
		files = r.readState(r.path("noren.db"))
		return hasArrived && files == earlier
	})
	release()
	<-answered
	r.stop()
	r.writeState(files)
	r.run()

	equal(r, "what counts against the allowance", r.used("units", asA), 10)
	r.wait(24 * time.Hour)
	r.expectReport("units", "last", "a 01-01 limit=100 unsettled=10 final")
}

func TestAnUnlimitedCallerIsCountedButSpendsNothingOfASharedQuota(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		r := start(t, settings+plannedClients("free")+"limits: [{name: all, key: global, quota: 2/day, plans: {free: default, internal: unlimited}}]")
		r.expect("200 200 200", "/", asB)
		r.expect("200 200 429", "/", asA)
		r.expect("200", "/", asB)
		r.expectReport("all", "", "global free 01-01 limit=2 used=2", "global internal 01-01 used=4")
	})
}

func TestUnlimitedAndOverageCallersAreServedAndBilledThroughAnOutage(t *testing.T) {
	server := redistest.Start(t)
	relay := server.NewRelay(redistest.Faults{})
	r := start(t, adminOnLoopback+"store: {redis: 'redis://"+relay.Addr+"'}\n"+plannedClients("pro")+monthly)
	r.expect("200 200", "/", asA)
	relay.Set(redistest.Faults{Down: true})
	r.says(1, "Redis is unavailable")
	r.expect(times(4, "200"), "/", asA)
	r.expect("200 200", "/", asB)
	equal(r, "a report meanwhile", r.askAdmin("/api/report?limit=monthly", "").Status, 503)
	equal(r, "a grant meanwhile", r.askAdmin("POST /api/grant", `{"limit": "monthly", "key": "a", "amount": 5}`).Status, 503)
	r.travelTo("2030-02-01T00:00:01Z")
	r.expect("200", "/", asB)

	relay.Set(redistest.Faults{})
	r.says(2, "Redis answers")
	r.expectReport("monthly", "last", "a pro 01-01 limit=5 used=6 overage=1 final", "b internal 01-01 used=2 final")
	r.expectReport("monthly", "", "b internal 02-01 used=1")
}

func TestModelsThatAreNotListedByNameShareARow(t *testing.T) {
	r := startBudget(t, adminOnLoopback+pricedModels+"limits: [{name: tokens, key: [client, model], quota: 1M/month, cost: tokens}]")
	for _, model := range []string{"big-1", "small-1", "small-*", "made-up-1", "made-up-2", "made-up-3"} {
		equal(r, model, r.chat(streamOf(model)).Status, 200)
	}
	r.logged(6)
	for _, row := range []string{"a (other)", "a small-*"} {
		r.expectText(r.askAdmin("POST /api/grant", `{"limit": "tokens", "key": "`+row+`", "amount": 1}`), 400, "name one of them")
	}
	r.expectReport("tokens", "", "a (other) 01-01 used=3600", "a big-1 01-01 limit=1000000 used=1200", "a small-* 01-01 used=2400")
}

func TestMoneyAndBytesAreGrantedAndReportedInTheirUnits(t *testing.T) {
	r := startBudget(t, adminOnLoopback+pricedModels+"limits: [{name: spend, key: client, quota: $5/month, cost: tokens}, {name: bytes, key: client, bandwidth: 1MB/month}]")
	r.chat(streamOf("big-1"))
	r.logged(1)
	equal(r, "the budget", r.grant("spend", "a", "$2.50", "").Limit, 7_500_000)
	equal(r, "the bandwidth", r.grant("bytes", "a", "2MB", "").Limit, 3_000_000)
	r.expectText(r.askAdmin("/api/report?limit=spend&format=csv", ""), 200, "a,,2030-01-01T00:00:00Z,2030-02-01T00:00:00Z,5.000000,2.500000,0.002640,0.000000,0.000000,false\n")
}

func TestANameStaysTextInTheCSV(t *testing.T) {
	r := start(t, adminOnLoopback+`clients: {'=1+1': {keys: [key-a], plan: '@x'}, 'Acme, "Inc";-2': {keys: [key-b]}}`+"\nlimits: [{name: monthly, key: client, quota: 3/month}]")
	r.expect("200", "/", asA)
	r.expect("200", "/", asB)
	rows, err := csv.NewReader(strings.NewReader(r.askAdmin("/api/report?limit=monthly&format=csv", "").Body)).ReadAll()
	r.must(err)
	equal(r, "the names", [][]string{rows[1][:2], rows[2][:2]}, [][]string{{"'=1+1", "'@x"}, {`Acme, "Inc";'-2`, ""}})
}

func TestAClientsNameUnderALimitByGroupIsAnsweredWithItsGroup(t *testing.T) {
	r := start(t, adminOnLoopback+"clients: {ann: {keys: [key-a], group: research}}\nlimits: [{name: spend, key: group, quota: 9/day}]")
	r.expectText(r.askAdmin("POST /api/grant", `{"limit": "spend", "key": "ann", "amount": 1}`), 400, "group, which is research")
}

func TestWhatCannotBeGrantedOrReportedSaysWhy(t *testing.T) {
	r := start(t, adminOnLoopback+plannedClients("free")+monthly+"\n  - {name: speed, rate: 9/s}\n  - {name: open, quota: 9/day}")
	for request, want := range map[string]string{
		`"limit": "montly", "key": "a", "amount": 1`:         `did you mean \"monthly\"`,
		`"limit": "monthly", "key": "c", "amount": 1`:        "no client or group has that name",
		`"limit": "monthly", "key": "b", "amount": 1`:        "unlimited",
		`"limit": "monthly", "key": "a", "amount": 0`:        "more than nothing",
		`"limit": "monthly", "key": "a", "amount": -5`:       "negative",
		`"limit": "monthly", "key": "a", "amount": "$5"`:     "no money",
		`"limit": "monthly", "key": "a", "amount": "lots"`:   "must start with a number",
		`"limit": "speed", "key": "127.0.0.1", "amount": 1`:  "only a quota or bandwidth",
		`"limit": "open", "key": "not-an-ip", "amount": 100`: "give an IP address",
	} {
		if answer := r.askAdmin("POST /api/grant", "{"+request+"}"); answer.Status/100 != 4 || !strings.Contains(answer.Body, want) {
			t.Errorf("%s: got %d %s, want %q", request, answer.Status, answer.Body, want)
		}
	}
	r.expectText(r.askAdmin("/api/report?limit=speed", ""), 400, "only for a quota or bandwidth")
	r.expectText(r.askAdmin("/api/report?limit=open", ""), 400, "callers can make up")
	r.expectText(r.askAdmin("/api/report?limit=monthly&period=11/30/2030", ""), 400, "a date such as")
	r.expectReport("monthly", "")
}

func TestWithoutAStateFileNothingClaimsToBeKept(t *testing.T) {
	r := start(t, adminOnLoopback+"store: {path: none}\n"+plannedClients("team")+monthly)
	r.expect(times(12, "200")+"429", "/", asA)
	r.expectText(r.askAdmin("/api/report?limit=monthly", ""), 400, "need a state file or Redis")
	r.expectText(r.askAdmin("POST /api/grant", `{"limit": "monthly", "key": "a", "amount": 5}`), 400, "need a state file or Redis")
	r.expectText(r.askAdmin("POST /api/block", `{"kind": "client", "value": "b"}`), 200, "a restart ends the block")
	r.expect("403", "/", asB)
}

func TestALookupMayGiveAClientItsOwnLimits(t *testing.T) {
	r := newRig(t)
	lookup := r.newService()
	lookup.answer.Store(new(func(key string) string {
		return map[string]string{
			"key-a": `{"client": "a", "plan": "pro", "limits": {"monthly": {"quota": "2\/month", "overage": 1}, "speed": "unlimited"}}`,
			"key-b": `{"client": "b", "limits": {"montly": "9/month", "speed": "${HOME}/h"}}`,
			"key-c": `{"client": "c", "limits": {"monthly": "lots", "speed": "1/h"}}`,
		}[key]
	}))
	config := adminOnLoopback + "client_lookup: {url: '" + lookup.url + "'}\n" + monthly + "\n  - {name: speed, key: client, rate: 2/h}"
	r.start(config)
	r.expect("200 200", "/", asA)
	r.reload(config + "\n  - {name: other, rate: 99/h}")
	r.expect("200 429", "/", asA)
	r.expect("200 200 429", "/", asB)
	r.expect("200 429", "/", "X-API-Key: key-c")
	r.says(1, "gives a limit that cannot be used")
	r.expectReport("monthly", "", "a pro 01-01 limit=2 used=3 overage=1", "b 01-01 limit=3 used=2", "c 01-01 limit=3 used=1")

	r.restart()
	equal(r, "a's limit on a gateway that has not seen it", r.grant("monthly", "a", "4", "").Limit, 6)
	r.expectText(r.askAdmin("POST /api/grant", `{"limit": "monthly", "key": "aa", "amount": 5}`), 404, "no gateway has seen that caller")
}
