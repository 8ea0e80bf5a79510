package pace_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/pace"
)

var tenASecond = noren.Limit{Name: "api", Rate: 10, Per: s, Queue: 100}

func (a *api) keepTo(limit noren.Limit) {
	a.Limiter = newLimiter()
	a.Limit = limit
}

func (a *api) keptToTenASecond() {
	a.Helper()
	for i := 1; i < len(a.arrivals); i++ {
		if a.arrivals[i]-a.arrivals[i-1] < s/10-time.Microsecond {
			a.Fatalf("request %d came too soon: %v", i, a.arrivals)
		}
	}
}

func TestAGivenLimitIsKeptFromTheFirstRequestAndUsedFully(t *testing.T) {
	for name, limit := range map[string]noren.Limit{"a queue": tenASecond, "no queue": {Name: "api", Rate: 10, Per: s, Burst: 1}} {
		simulate(t, name, func(a *api) {
			a.keepTo(limit)
			a.takesASecond()
			a.getMany(50, 201)
			a.keptToTenASecond()
			if last := a.arrivals[200]; last > 20*s+time.Millisecond {
				a.Errorf("the last arrived at %v", last)
			}
		})
	}
}

func TestAGivenLimitCoversRetriesCredentialsAndTransports(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(tenASecond)
		a.handle = func(n int, _ *http.Request) *http.Response {
			if n < 10 {
				return reply(429, "Retry-After: 0")
			}
			return reply(200)
		}
		other := &api{T: a.T, Transport: pace.Transport{Base: a.Base, Limiter: a.Limiter, Limit: a.Limit}}
		var callers sync.WaitGroup
		for i := range 10 {
			callers.Go(func() { a.get(200, "/", fmt.Sprint("Authorization: ", i)) })
			callers.Go(func() { other.get(200, "/", fmt.Sprint("Authorization: ", i)) })
		}
		callers.Wait()
		a.received(30)
		a.keptToTenASecond()
	})
}

func TestEachHostHasTheGivenLimitToItself(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(noren.Limit{Name: "api", Rate: 1, Per: time.Hour})
		a.always(200)
		a.get(200, "/")
		a.get(429, ":443/")
		a.get(200, ":8443/")
	})
}

func TestRequestsThatWaitForTheLimitHeedWhatAnswersSayMeanwhile(t *testing.T) {
	for name, first := range map[string]struct {
		status int
		lines  []string
	}{
		"a refusal":      {429, []string{"Retry-After: 10"}},
		"a spent budget": {200, []string{"X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 10"}},
	} {
		simulate(t, name, func(a *api) {
			a.keepTo(tenASecond)
			a.handle = func(n int, _ *http.Request) *http.Response {
				time.Sleep(s / 20)
				if n == 0 {
					return reply(first.status, first.lines...)
				}
				return reply(200)
			}
			a.getMany(20, 20)
			a.keptToTenASecond()
			if a.arrivals[1] < 10*s {
				a.Errorf("requests arrived at %v", a.arrivals)
			}
		})
	}
}

func TestAWaitForTheLimitThatIsTooLongSpendsNothing(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(noren.Limit{Name: "api", Rate: 1, Per: 100 * s, Queue: 10})
		a.always(200)
		a.get(200, "/")
		for range 3 {
			if body := a.get(429, "/"); !strings.Contains(body, "Not sent: keeping to the given rate. Try again in 100 s.") {
				a.Errorf("the body is %q", body)
			}
		}
		a.tookNoTime()
		time.Sleep(50 * s)
		a.get(200, "/")
		if a.arrivals[1] != 100*s {
			a.Errorf("requests arrived at %v", a.arrivals)
		}
	})
}

func TestNoRequestWaitsForTheLimitBeyondMaxWait(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(tenASecond)
		a.MaxWait = 2 * s
		a.always(200)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if err := a.try(a.Context()); err != nil {
					a.Error(err)
				}
			})
		}
		callers.Wait()
		if took, sent := time.Since(a.began), len(a.arrivals); took > 2*s+s/5 || sent < 21 {
			a.Errorf("%d were sent in %v", sent, took)
		}
		a.keptToTenASecond()
	})
}

func TestCancelledRequestsGiveUpTheirPlaceAtTheLimit(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(tenASecond)
		a.always(200)
		a.get(200, "/")
		ctx, cancel := context.WithCancel(a.Context())
		time.AfterFunc(s/20, cancel)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if err := a.try(ctx); !errors.Is(err, context.Canceled) {
					a.Errorf("got %v", err)
				}
			})
		}
		callers.Wait()
		a.get(200, "/")
		a.received(2)
		if a.arrivals[1] > s/5 {
			a.Errorf("requests arrived at %v", a.arrivals)
		}
	})
}

func TestABadLimitIsAnError(t *testing.T) {
	limiter := newLimiter()
	for want, test := range map[string]struct {
		limiter *noren.Limiter
		limit   noren.Limit
	}{
		"needs a Limiter": {nil, tenASecond},
		"needs a Name":    {limiter, noren.Limit{}},
		"Per is 0s":       {limiter, noren.Limit{Name: "api", Rate: 1}},
		"not Concurrency": {limiter, noren.Limit{Name: "api", Rate: 1, Per: s, Algorithm: noren.Concurrency}},
	} {
		simulate(t, want, func(a *api) {
			a.Limiter, a.Limit = test.limiter, test.limit
			err := a.try(a.Context())
			if err == nil || !strings.Contains(err.Error(), want) {
				a.Errorf("got %v", err)
			}
		})
	}
}

func TestCallersThatGiveUpDoNotPushTheNextTurnFurtherOff(t *testing.T) {
	simulate(t, "", func(a *api) {
		a.keepTo(noren.Limit{Name: "api", Rate: 1, Per: 10 * s, Queue: 100})
		a.always(200)
		a.get(200, "/")
		for range 4 {
			ctx, hangUp := context.WithCancel(a.Context())
			time.AfterFunc(s, hangUp)
			if a.try(ctx) == nil {
				a.Fatal("a request passed before its turn")
			}
		}
		a.get(200, "/")
		if len(a.arrivals) != 2 || a.arrivals[1] != 10*s {
			a.Errorf("requests arrived at %v, want the second at 10s", a.arrivals)
		}
	})
}
