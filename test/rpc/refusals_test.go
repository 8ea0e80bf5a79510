package rpc

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/noren/noren/internal/redistest"
)

var doors = []layout{plainGateway, standardLane, middleware}

func TestARefusalIsResourceExhaustedWithItsDelay(t *testing.T) {
	forEach(t, layouts, func(r *rig) {
		r.start("limits: [{name: api, rate: 1/1500ms}]")
		equal(r.T, "the first call", r.expectLogged(unary, "a", 200), success("A"))
		want := result{Code: codes.ResourceExhausted, Message: "The limit is used up. Try again in 2 s.", Delay: 1500 * time.Millisecond}
		for _, k := range r.dialect.kinds() {
			equal(r.T, string(k), r.expectLogged(k, "a b", 429), want)
		}
		equal(r.T, "calls that reached the service", r.service.calls.Load(), 1)
		if !r.isMiddleware {
			equal(r.T, "refusals in the metrics", r.metric(`noren_responses_total{code="429"}`), float64(len(r.dialect.kinds())))
		}
	})
}

func TestEveryOtherAnswerHasItsCode(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		layout []layout
		status int
		code   codes.Code
		delay  time.Duration
	}{
		"no key":         {"limits: [{name: a, key: header:X-Team, rate: 9/s, on_missing_key: reject}]", doors, 401, codes.Unauthenticated, 0},
		"a limit's 403":  {"limits: [{name: a, rate: 1/s, status: 403, body: Pay up.}]", doors, 403, codes.PermissionDenied, time.Second},
		"a limit's 402":  {"limits: [{name: a, quota: 1/day, status: 402}]", doors, 402, codes.ResourceExhausted, 24 * time.Hour},
		"a limit's 503":  {"limits: [{name: a, rate: 1/s, status: 503}]", doors, 503, codes.Unavailable, time.Second},
		"no upstream up": {"limits: []\nupstream: http://127.0.0.1:" + redistest.FreePort(), doors[:2], 502, codes.Unavailable, 0},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, c.layout, func(r *rig) {
				r.start(c.config)
				if c.delay > 0 {
					r.expectLogged(unary, "a", 200)
				}
				for _, k := range []kind{unary, serverStream} {
					got := r.expectLogged(k, "hang", c.status)
					equal(r.T, string(k), got, result{Code: c.code, Message: got.Message, Delay: c.delay})
					equal(r.T, "a sentence of noren's: "+got.Message, strings.HasPrefix(got.Message, "Th"), true)
				}
			})
		})
	}
}

// withRetries returns the policy that the manual gives.
func withRetries(t *testing.T) grpc.DialOption {
	_, rest, _ := strings.Cut(readFile(t, "docs/grpc.md"), "```json\n")
	policy, _, _ := strings.Cut(rest, "```")
	return grpc.WithDefaultServiceConfig(policy)
}

func TestAClientWithARetryPolicyWaitsAsTold(t *testing.T) {
	t.Parallel()
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			r := newRig(t, l, grpcGo)
			r.start("limits: [{name: api, rate: 1/s}]")
			r.client = dialGRPC(t, r.url, withRetries(t))
			r.expectLogged(unary, "a", 200)

			// By its own backoff, the client would come back too early.
			began := time.Now()
			r.clockStart.Store(&began)
			r.expect(unary, "b", success("B"))
			equal(t, "the attempts", r.logged(3), []int{200, 429, 200})
		})
	}
}

func TestAClientWithARetryPolicyIsNotLeftToWaitForHours(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo).start("limits: [{name: daily, quota: 1/day}]")
	r.client = dialGRPC(t, r.url, withRetries(t))
	r.expectLogged(unary, "a", 200)
	r.expect(unary, "b", result{Code: codes.ResourceExhausted, Message: "The quota is used up. Try again in 86400 s.", Delay: 24 * time.Hour})
	equal(t, "the attempts", r.logged(2), []int{200, 429})
}
