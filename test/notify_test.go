package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/noren/noren/test/internal/receiver"
)

func (r *rig) expectEvents(hook *receiver.Receiver, want ...string) {
	r.Helper()
	r.eventually(fmt.Sprint(want), func() bool { return len(hook.Events()) >= len(want) })
	equal(r, "the events", hook.Events(), want)
}

func TestEachThresholdOfEachAllowanceGivesOneEvent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		hook := receiver.Start(t)
		r := start(t, settings+hook.Config()+plannedClients("team")+monthly)
		r.expect(times(12, "200")+"429 429", "/", asA)
		r.expect(times(12, "200"), "/", asB)
		want := []string{"monthly a team 80% used=8 limit=10 granted=0 01-01", "monthly a team 100% used=10 limit=10 granted=0 01-01"}
		r.expectEvents(hook, want...)

		r.grant("monthly", "a", "3", "") // which leaves it above 80%
		r.restart()
		r.expect("200 200 200 429", "/", asA)
		want = append(want, "monthly a team 100% used=13 limit=10 granted=3 01-01")
		r.expectEvents(hook, want...)

		r.travelTo("2030-02-01T00:00:00Z")
		r.expect(times(4, "200"), "/", asA)
		r.reload(settings + hook.Config() + plannedClients("free") + monthly)
		r.expect("429 429", "/", asA)
		r.expectEvents(hook, append(want, "monthly a free 100% used=4 limit=3 granted=0 02-01")...)
	})
}

func TestOnlySettledUseCrossesAThreshold(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		hook := receiver.Start(t)
		r := newRig(t)
		release := r.holdUpstream(func(w http.ResponseWriter, req *http.Request) { w.Header().Set("X-Cost", req.URL.RawQuery) })
		r.start(settings + hook.Config() + "limits: [{name: units, key: global, quota: 100/day, cost: {header: X-Cost, estimate: 45}}]")
		equal(r, "the calls", r.overlapping(3, "/?1", release), map[int]int{200: 2, 429: 1})
		r.expect("200 429", "/?60")
		r.expectEvents(hook, "units global anonymous 100% used=62 limit=100 granted=0 01-01")
	})
}

func TestAReceiverThatHangsHoldsUpNoRequestAndLosesNoEvent(t *testing.T) {
	onEveryStore(t, func(t *testing.T, settings string) {
		hook := receiver.Start(t)
		hook.Set(receiver.Hanging)
		r := start(t, settings+hook.Config()+plannedClients("pro")+monthly)
		r.expect(times(4, "200"), "/", asA)
		r.eventually("an attempt", func() bool { return hook.Attempts() > 0 })
		r.expect(times(20, "200"), "/", asA)
		r.stop()

		hook.Set(receiver.Up)
		r.run()
		r.expectEvents(hook, "monthly a pro 80% used=4 limit=5 granted=0 01-01", "monthly a pro 100% used=5 limit=5 granted=0 01-01")
	})
}

func TestAnEventIsTriedForADay(t *testing.T) {
	hook := receiver.Start(t)
	hook.Set(receiver.Failing)
	r := start(t, adminOnLoopback+hook.Config()+plannedClients("pro")+monthly)
	r.expect(times(4, "200"), "/", asA)
	r.eventually("a second attempt", func() bool { return hook.Attempts() > 1 })
	r.says(1, "it answered with status 500")
	r.wait(24 * time.Hour)
	r.says(1, "An event was not delivered, and is dropped")
}
