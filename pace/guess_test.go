package pace_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestEachModelHasItsOwnBudget(t *testing.T) {
	refusals := map[string][]string{
		"headers":                    {"Retry-After: 432", "X-RateLimit-Limit-Requests: 200", "X-RateLimit-Remaining-Requests: 0", "X-RateLimit-Reset-Requests: 24h"},
		"a body":                     {`{"error": {"details": [{"retryDelay": "432s"}]}}`},
		"a wait that could be borne": {"Retry-After: 30"},
	}
	calls := map[string]struct{ path, body string }{
		"OpenAI":    {"/v1/chat/completions", `{"messages": [{"content": "hello"}], "model": "MODEL"}`},
		"Anthropic": {"/v1/messages", `{"model": "MODEL"}`},
		"Gemini":    {"/v1beta/models/MODEL:generateContent", "{}"},
		"Azure":     {"/openai/deployments/MODEL/chat/completions", "{}"},
		"Bedrock":   {"/model/MODEL/converse", "{}"},
	}
	for kind, refusal := range refusals {
		for vendor, call := range calls {
			simulate(t, vendor+" "+kind, func(a *api) {
				a.MaxRetries = -1
				a.first(429, refusal...)
				send := func(want int, model string) {
					a.post(want, strings.ReplaceAll(call.path, "MODEL", model), strings.ReplaceAll(call.body, "MODEL", model))
				}
				send(429, "big-1")
				send(200, "small-1")
				a.tookNoTime()

				a.MaxWait = s
				send(429, "big-1")
				a.received(2)
			})
		}
	}
}

func TestAnotherAPIsModelsShareOneBudget(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.first(200, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 20")
		a.post(200, "/cars", `{"model": "saloon"}`)
		a.post(200, "/cars", `{"model": "estate"}`)
		a.gaps(0, 20*s)
	})
}

func TestACallWhoseModelCannotBeReadIsNotTurnedAway(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.first(429, "Retry-After: 432", "X-RateLimit-Remaining-Requests: 0", "X-RateLimit-Reset-Requests: 24h")
		for _, want := range []int{429, 200} {
			stream := io.MultiReader(strings.NewReader(`{"model": "any"}`))
			a.do(want, a.request(a.Context(), http.MethodPost, "/v1/responses", stream))
		}
	})
}

func TestAGuessTurnsNoRequestAway(t *testing.T) {
	const spent = "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 900"
	for name, test := range map[string]struct {
		status        int
		lines, before string
		then          string
	}{
		"its section's budget":         {200, spent, "/search/code", "/search/issues"},
		"a budget that others share":   {200, spent, "/a /b", "/c"},
		"a shared resource":            {200, spent + "|X-RateLimit-Resource: core", "/repos/a /repos/b", "/repos/c"},
		"another endpoint's resource":  {200, "X-RateLimit-Remaining: 0|X-RateLimit-Reset: 3|X-RateLimit-Resource: code_search", "/search/code", "/search/issues"},
		"another endpoint's refusal":   {429, "Retry-After: 900", "/export", "/items"},
		"our own backoff":              {429, "", "/ / / /", "/"},
		"a budget that names no reset": {200, "RateLimit-Limit: 1;w=900|RateLimit-Remaining: 0", "/", "/"},
	} {
		simulate(t, name, func(a *api) {
			a.MaxRetries, a.MaxWait = -1, 5*s
			a.always(test.status, strings.Split(test.lines, "|")...)
			for path := range strings.FieldsSeq(test.before) {
				a.get(test.status, path)
			}
			time.Sleep(s)
			a.always(200)
			a.began = time.Now()
			a.get(200, test.then)
			a.get(200, test.then)
			a.tookNoTime()
		})
	}
}

func TestAnEstimatedCostTurnsNoRequestAway(t *testing.T) {
	simulate(t, "", func(a *api) {
		for _, left := range []string{"10000", "100", "90"} {
			a.always(200, "X-RateLimit-Remaining-Tokens: "+left, "X-RateLimit-Reset-Tokens: 1h")
			a.get(200, "/")
		}
		a.received(3)
	})
}

func TestWhatTheServerSaidOfAllEndpointsIsNoGuess(t *testing.T) {
	for name, lines := range map[string][]string{
		"Discord": {"Retry-After: 900", "X-RateLimit-Global: true"},
		"GitHub":  {"Retry-After: 900", `{"message": "You have exceeded a secondary rate limit."}`},
	} {
		simulate(t, name, func(a *api) {
			a.first(429, lines...)
			a.get(429, "/a")
			a.get(429, "/b")
			a.received(1)
		})
	}
}

func TestProbesAreSpacedWhileTheyAreRefused(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.always(429, "Retry-After: 900")
		a.get(429, "/first")
		var callers sync.WaitGroup
		for _, path := range []string{"/a", "/b", "/c", "/a", "/b", "/c"} {
			callers.Go(func() { a.get(429, path) })
		}
		callers.Wait()
		a.received(4)
		if last := a.arrivals[len(a.arrivals)-1]; last != 2*s {
			a.Errorf("requests arrived at %v", a.arrivals)
		}

		// One that cannot wait even for that is sent all the same.
		ctx, cancel := context.WithTimeout(a.Context(), s/2)
		defer cancel()
		a.always(200)
		a.do(200, a.request(ctx, http.MethodGet, "/d", nil))
		a.get(429, "/first")
		a.received(5)
	})
}

func TestHeadersThatOnlyInformHoldNothingBack(t *testing.T) {
	for _, lines := range []string{
		`Beta-RateLimit: "quota";r=0;t=20|Beta-RateLimit-Policy: "quota";q=100;w=3600|Beta-Retry-After: 20`,
		"X-Beta-RateLimit-Remaining: 0|X-Beta-RateLimit-Reset: 20",
		"X-Beta-RateLimit-Remaining: 0|X-RateLimit-Remaining: 50|X-RateLimit-Reset: 20",
	} {
		simulate(t, lines, func(a *api) {
			a.always(200, strings.Split(lines, "|")...)
			a.getMany(1, 3)
			a.tookNoTime()
		})
	}
}

func TestADailyLimitOfXExplainsARefusal(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.first(429, "Date: Tue, 01 Jan 2030 00:00:00 GMT", "X-Rate-Limit-Remaining: 1079999", "X-Rate-Limit-Reset: 1893456900",
			"X-User-Limit-24hour-Limit: 17", "X-User-Limit-24hour-Remaining: 0", "X-User-Limit-24hour-Reset: 1893500000")
		a.post(429, "/2/tweets", "{}")
		a.post(429, "/2/tweets", "{}")
		a.get(200, "/2/users/me")
		a.received(2)
		a.tookNoTime()
	})
}
