package engine_test

import (
	"context"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

var (
	midnight   = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	atMidnight = engine.Options{Now: func() time.Time { return midnight }}
)

func rulesOf(t *testing.T, text string) *rule.Set {
	t.Helper()
	c, err := config.Parse("noren.yaml", []byte("upstream: http://127.0.0.1:9001\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	rules, err := c.Rules(config.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func build(t *testing.T, text string, store noren.Store) *engine.Engine {
	t.Helper()
	return engine.New(rulesOf(t, text), store, engine.Options{})
}

func newStore() noren.Store { return noren.NewMemoryStore(noren.MemoryOptions{}) }

var order = request.Request{
	Method: "GET", Host: "api.test", Target: "/Orders/42?full=1", Peer: netip.MustParseAddr("10.0.0.1"),
	Header: http.Header{"X-Api-Key": {"key-a"}},
}

// decide leaves the charges open until the test ends.
func decide(t *testing.T, e *engine.Engine, r request.Request) *engine.Evaluation {
	ev := new(engine.Evaluation)
	e.Decide(t.Context(), &r, ev)
	t.Cleanup(func() { _ = ev.Charges.Finish(context.WithoutCancel(t.Context()), &engine.Outcome{}) })
	return ev
}

func TestAResolvedCallerNeedsNoCredentials(t *testing.T) {
	e := build(t, proClient+"limits: [{name: api, key: client, rate: 1/h}]", newStore())
	ev := decide(t, e, order)
	r := order
	r.Header = http.Header{}
	e.DecideFor(t.Context(), &r, engine.Known{Caller: &identity.Caller{Client: "a"}}, ev)
	if ev.Verdict.Result != engine.Rejected || ev.Subject.ShownKey(ev.Verdict.By) != "a" {
		t.Errorf("got %+v", ev.Verdict)
	}
}

func TestASlotIsHeldForAsLongAsItsRequestLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := build(t, "limits: [{name: slots, concurrency: 1}]", newStore())
		var first, second engine.Evaluation
		for range 2 { // the evaluations are reused
			e.Decide(t.Context(), &order, &first)
			time.Sleep(time.Hour)
			e.Decide(t.Context(), &order, &second)
			if first.Verdict.Result != engine.Passed || second.Verdict.Result != engine.Rejected {
				t.Errorf("the results are %s and %s", first.Verdict.Result, second.Verdict.Result)
			}
			for _, ev := range []*engine.Evaluation{&first, &first, &second} {
				finish(t, ev, 0)
			}
		}
	})
}
