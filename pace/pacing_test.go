package pace_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door/middleware"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/pace"
)

func TestASpentBudgetIsWaitedForInEveryDialect(t *testing.T) {
	const date, unix = "Date: Tue, 01 Jan 2030 00:00:00 GMT|", "1893456020"
	for name, lines := range map[string]string{
		"draft 12":        "RateLimit: api;a=0;w=20|RateLimit-Policy: api;q=1;w=20",
		"draft 8":         `RateLimit: "a";r=5;t=1|RateLimit: "b";r=0;t=20;pk=:R0VU:`,
		"draft 7":         "RateLimit: limit=100, remaining=0, reset=20",
		"draft 6":         "RateLimit-Limit: 100|RateLimit-Remaining: 0|RateLimit-Reset: 20|RateLimit-Policy: 100;w=60",
		"Envoy":           "X-RateLimit-Limit: 10, 10;w=60|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 20",
		"GitHub":          date + "X-RateLimit-Remaining: 0|X-RateLimit-Reset: " + unix + "|X-RateLimit-Resource: core",
		"X":               date + "X-Rate-Limit-Remaining: 0|X-Rate-Limit-Reset: " + unix,
		"Discord":         "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1893456999.123|X-RateLimit-Reset-After: 20.000|X-RateLimit-Bucket: abc",
		"OpenAI":          "X-RateLimit-Limit-Requests: 18|X-RateLimit-Remaining-Requests: 0|X-RateLimit-Reset-Requests: 6m0s",
		"Anthropic":       date + "Anthropic-RateLimit-Input-Tokens-Limit: 3|Anthropic-RateLimit-Input-Tokens-Remaining: 0|Anthropic-RateLimit-Input-Tokens-Reset: 2030-01-01T00:01:00Z",
		"Atlassian":       "Date: Tue, 01 Jan 2030 00:00:40 GMT|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 2030-01-01T00:01Z",
		"X, a user's day": date + "X-Rate-Limit-Remaining: 9|X-User-Limit-24hour-Remaining: 0|X-User-Limit-24hour-Reset: " + unix,
		"X, an app's day": date + "X-User-Limit-24hour-Remaining: 9|X-App-Limit-24hour-Remaining: 0|X-App-Limit-24hour-Reset: " + unix,
		"no r":            `RateLimit: "burst";r=0;t=20, "quota";t=900`,
		"GitLab":          date + "RateLimit-Remaining: 0|RateLimit-Reset: " + unix + "|RateLimit-Name: throttle|RateLimit-Observed: 67",
		"Docker Hub":      "RateLimit-Limit: 1080;w=21600|RateLimit-Remaining: 0;w=21600",
		"Reddit":          "X-RateLimit-Used: 600|X-RateLimit-Remaining: 0.0|X-RateLimit-Reset: 20",
		"Zendesk":         "X-Rate-Limit: 700|X-Rate-Limit-Remaining: 600|Zendesk-RateLimit-Tickets-Index: total=100; remaining=0; resets=20",
		"Kong":            "Date: Tue, 01 Jan 2030 00:00:40 GMT|X-RateLimit-Limit-Minute: 5|X-RateLimit-Remaining-Minute: 0|X-RateLimit-Remaining-Hour: 90",
		"Rocket.Chat":     date + "X-RateLimit-Remaining: 0|X-RateLimit-Reset: " + unix + "000",
		"Shopify":         "X-Shopify-Shop-Api-Call-Limit: 1/1",
		"two values":      "X-RateLimit-Remaining: 991, 0|X-RateLimit-Reset: 20",
		"two lines":       "X-RateLimit-Remaining: 598.0|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 20",
	} {
		simulate(t, name, func(a *api) {
			a.first(200, strings.Split(lines, "|")...)
			a.get(200, "/")
			a.get(200, "/")
			if gap := a.arrivals[1]; gap < 20*s || gap > 21*s {
				a.Errorf("waited %v, want 20s", gap)
			}
		})
	}
}

func TestHeadersFromACacheChangeNothing(t *testing.T) {
	for _, mark := range []string{"Age: 30", "X-From-Cache: 1"} {
		simulate(t, mark, func(a *api) {
			a.always(200, mark, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20")
			a.getMany(1, 3)
			a.tookNoTime()
		})
	}
}

func TestABudgetHoldsBackOnlyWhatSpendsIt(t *testing.T) {
	const spent = "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 900"
	for name, test := range map[string]struct{ lines, first, held, free string }{
		"a credential":         {spent, "/|Authorization: token A", "/|Authorization: token A", "/|Authorization: token B"},
		"a key in the query":   {spent, "/?api_key=A", "/?x=1&api_key=A", "/?api_key=B"},
		"a token in the query": {spent, "/?token=A", "/?token=A", "/?token=B"},
		"its own endpoint":     {spent, "/export", "/export", "/items"},
		"the only policy":      {"RateLimit: export;a=0;w=900", "/export", "/export", "/items"},
		"a signer":             {spent, "/|Authorization: AWS4 Credential=A/1, Signature=1", "/|Authorization: AWS4 Credential=A/2, Signature=2", "/|Authorization: AWS4 Credential=B/1, Signature=1"},
		"a resource":           {spent + "|X-RateLimit-Resource: search", "/search/code", "/search/code", "/search/issues"},
		"a channel":            {spent + "|X-RateLimit-Bucket: abc", "/api/v10/channels/1/messages/7", "/api/v10/channels/1/messages/8", "/api/v10/channels/2/messages/7"},
		"an endpoint":          {"X-Rate-Limit-Remaining: 0|X-Rate-Limit-Reset: 900", "/2/users/1", "/2/users/2", "/2/users/1/tweets"},
		"one policy of two":    {"RateLimit: key;a=90;w=1, export;a=0;w=900", "/export", "/export", "/orders"},
	} {
		simulate(t, name, func(a *api) {
			a.first(200, strings.Split(test.lines, "|")...)
			for i, line := range []string{test.first, test.held, test.free} {
				parts := strings.Split(line, "|")
				a.get([]int{200, 429, 200}[i], parts[0], parts[1:]...)
			}
			a.gaps(0, 0)
		})
	}
}

func TestABudgetThatCoversEverythingCostsEachEndpointOneRefusal(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.limitedBy("limits: [{name: api, rate: 1/h}]", 0)
		a.get(200, "/a")
		for _, path := range []string{"/b", "/b", "/c", "/c", "/a"} {
			a.get(429, path)
		}
		if want := []time.Duration{0, 0, s}; !slices.Equal(a.arrivals, want) {
			a.Errorf("requests arrived at %v, want %v", a.arrivals, want)
		}
	})
}

func TestRequestsThatCostNothingAreNeverTurnedAway(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.handle = func(int, *http.Request) *http.Response {
			time.Sleep(100 * time.Millisecond)
			return reply(200, "X-RateLimit-Limit: 5000", "X-RateLimit-Remaining: 5", "X-RateLimit-Reset: 900")
		}
		a.get(200, "/")
		a.getMany(20, 100)
	})
}

func TestABudgetThatIsNoLongerMentionedIsNoLongerKept(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.first(200, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 5")
		a.getMany(1, 2)
		a.takesASecond()
		a.getMany(50, 100)
		if time.Since(a.began) > 8*s {
			a.Errorf("it took %v", time.Since(a.began))
		}
	})
}

func TestASlotIsHeldUntilTheBodyEnds(t *testing.T) {
	simulate(t, "", func(a *api) {
		var open atomic.Int64
		a.handle = func(int, *http.Request) *http.Response {
			if open.Add(1) > 3 {
				a.Error("a fourth request is in progress")
			}
			response := reply(200, "RateLimit: slots;a=1;w=1", `RateLimit-Policy: slots;q=3;qu="concurrent-requests"`)
			body, writer := io.Pipe()
			time.AfterFunc(2*s, func() {
				open.Add(-1)
				_ = writer.Close()
			})
			response.Body = body
			return response
		}
		a.get(200, "/")
		a.getMany(10, 30)
	})
}

func TestALoneRefusalTeachesNoLastingRate(t *testing.T) {
	for name, idle := range map[string]time.Duration{"after an idle hour": time.Hour, "after one success": 0} {
		simulate(t, name, func(a *api) {
			a.handle = func(n int, _ *http.Request) *http.Response {
				if n == 1 {
					return reply(429, "Retry-After: 30")
				}
				return reply(200, "Retry-After: 30")
			}
			a.get(200, "/")
			time.Sleep(idle)
			a.get(200, "/")
			a.began = time.Now()
			a.getMany(20, 200)
			a.tookNoTime()
		})
	}
}

func TestAPauseKeepsItsScopeAndItsStatus(t *testing.T) {
	simulate(t, "one bucket", func(a *api) {
		a.first(429, "Retry-After: 600", "X-RateLimit-Bucket: abc", "X-RateLimit-Remaining: 4", "X-RateLimit-Scope: shared")
		a.get(429, "/channels/1/messages")
		a.get(429, "/channels/1/messages")
		a.get(200, "/channels/2/messages")
	})
	simulate(t, "a server in trouble", func(a *api) {
		a.first(503, "Retry-After: 600")
		a.get(503, "/")
		a.get(503, "/other")
		a.received(1)
	})
}

func TestOneRefusalPausesEveryGoroutine(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.first(429, "Retry-After: 10")
		go a.get(200, "/")
		time.Sleep(s)
		a.getMany(20, 20)
		time.Sleep(5 * s)
		synctest.Wait()
		if len(a.arrivals) != 22 || a.arrivals[1] < 10*s {
			a.Errorf("requests arrived at %v", a.arrivals)
		}
	})
}

func TestReorderedResponsesNeverRaiseWhatRemains(t *testing.T) {
	for seed := range uint64(100) {
		simulate(t, fmt.Sprint(seed), func(a *api) {
			var mu sync.Mutex
			var used int
			var windowEnd time.Time
			random := rand.New(rand.NewPCG(seed, 0))
			a.handle = func(int, *http.Request) *http.Response {
				mu.Lock()
				if !time.Now().Before(windowEnd) {
					used, windowEnd = 0, time.Now().Add(5*s)
				}
				used++
				status := 200
				if used > 5 {
					status = 429
				}
				response := reply(status, "X-RateLimit-Limit: 5",
					fmt.Sprint("X-RateLimit-Remaining: ", max(0, 5-used)), fmt.Sprint("X-RateLimit-Reset-After: ", time.Until(windowEnd).Seconds()))
				latency := time.Duration(random.IntN(400)) * time.Millisecond
				mu.Unlock()
				time.Sleep(latency)
				return response
			}
			a.get(200, "/") // now the limit is known
			a.getMany(50, 50)
			if took := time.Since(a.began); a.refusals.Load() != 0 || took > 58*s {
				a.Errorf("%d refusals in %v", a.refusals.Load(), took)
			}
		})
	}
}

// limitedBy puts noren's engine behind the API, a round trip away.
func (a *api) limitedBy(configText string, roundTrip time.Duration) {
	c, err := config.Parse("noren.yaml", []byte("upstream: http://127.0.0.1:9001\n"+configText))
	if err != nil {
		a.Fatal(err)
	}
	rules, _ := c.Rules(config.Sources{})
	limits := middleware.New(nil)
	limits.Configure(engine.New(rules, noren.NewMemoryStore(noren.MemoryOptions{}), engine.Options{}), nil)
	server := limits.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	a.handle = func(n int, r *http.Request) *http.Response {
		travel := func() { time.Sleep(roundTrip/2 + roundTrip*time.Duration(n*7919%10)/50) }
		travel()
		recorder := httptest.NewRecorder()
		server.ServeHTTP(recorder, r)
		travel()
		return recorder.Result()
	}
}

func TestItUsesNorensLimitsFullyAndIsRarelyRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it simulates 38,000 requests, which takes several seconds")
	}
	// Fifty requests set out before anything is known, so a limit that takes fewer
	// at once must refuse the rest.
	for limit, test := range map[string]struct {
		perSecond     float64
		atOnce, first int64
	}{
		"rate: 100/s":                          {100, 100, 0},
		"rate: 100/s, algorithm: fixed_window": {100, 100, 0},
		"rate: 100/s, algorithm: token_bucket": {100, 100, 0},
		"rate: 100/s, queue: 50":               {100, 1, 0},
		"rate: 100/s, burst: 10":               {100, 10, 40},
		"rate: 10/s, burst: 1":                 {10, 1, 49},
		"rate: 300/30s":                        {10, 300, 0},
		"rate: 600/1m, burst: 60":              {10, 60, 0},
		"rate: 3000/30s, cost: 10":             {10, 300, 0},
		"quota: 300/30s":                       {10, 300, 0},
	} {
		for _, dialect := range []string{"[x-ratelimit, draft-12]", "[draft-8]"} {
			if strings.Contains(limit, "cost") && dialect == "[draft-8]" {
				continue // it has no way to tell a cost
			}
			simulate(t, limit+dialect, func(a *api) {
				const requests = 2000
				a.limitedBy("headers: "+dialect+"\nlimits: [{name: api, "+limit+"}, {name: roomy, rate: 1M/h}]", 10*time.Millisecond)
				a.getMany(50, requests)
				used := float64(requests-test.atOnce) / test.perSecond / time.Since(a.began).Seconds()
				a.Logf("%d refusals, %.1f%% of the rate", a.refusals.Load(), 100*used)
				if a.refusals.Load() > test.first+requests/200 || used < 0.9 {
					a.Fail()
				}
			})
		}
	}
}

func TestItSharesALimitWithOthersItCannotSee(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.limitedBy("limits: [{name: api, rate: 200/10s}]", 10*time.Millisecond)
		done := make(chan struct{})
		var other sync.WaitGroup
		other.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(200 * time.Millisecond):
					_ = a.handle(0, a.request(a.Context(), "GET", "/", nil)).Body.Close()
				}
			}
		})
		a.getMany(50, 2000)
		close(done)
		other.Wait()
		a.Logf("%d refusals in %v", a.refusals.Load(), time.Since(a.began))
		if a.refusals.Load() > 40 {
			a.Fail()
		}
	})
}

func TestWithoutHeadersItLearnsTheRate(t *testing.T) {
	for name, test := range map[string]struct {
		limit noren.Limit
		tells bool
	}{
		"a bucket":              {noren.Limit{Rate: 100, Per: s, Burst: 21}, false},
		"no burst":              {noren.Limit{Rate: 50, Per: s, Burst: 1}, false},
		"a window":              {noren.Limit{Rate: 100, Per: s, Algorithm: noren.FixedWindow}, false},
		"a minute, Retry-After": {noren.Limit{Rate: 100, Per: 30 * s}, true},
	} {
		simulate(t, name, func(a *api) {
			pace.Seed(&a.Transport, 1)
			const requests = 2000
			limiter := newLimiter()
			test.limit.Name = "api"
			a.handle = func(n int, _ *http.Request) *http.Response {
				// No two responses share an instant, so the scheduler cannot reorder them.
				time.Sleep(5*time.Millisecond + time.Duration(n))
				switch d, _ := limiter.Allow(a.Context(), test.limit, ""); {
				case d.Allowed:
					return reply(200)
				case test.tells:
					return reply(429, fmt.Sprint("Retry-After: ", header.Seconds(d.RetryAfter)))
				default:
					return reply(429)
				}
			}
			a.MaxWait = 5 * time.Minute
			a.getMany(50, requests)
			used := requests / float64(test.limit.Rate) * test.limit.Per.Seconds() / time.Since(a.began).Seconds()
			a.Logf("%d refusals, %.0f%% of the rate, in %v", a.refusals.Load(), 100*used, time.Since(a.began))
			if a.refusals.Load() > 70 || used < 0.6 {
				a.Fail()
			}

			time.Sleep(5 * time.Minute)
			a.always(200)
			a.began = time.Now()
			a.getMany(50, 500)
			a.tookNoTime()
		})
	}
}
