package rpc

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
)

const noLimits = "limits: []"

func TestEveryKindOfCallPassesWithItsTrailers(t *testing.T) {
	forEach(t, layouts, func(r *rig) {
		r.start(noLimits)
		for _, k := range r.dialect.kinds() {
			equal(r.T, string(k), r.expectLogged(k, "a b c", 200), success("A B C"))

			want := result{Code: codes.NotFound, Message: "as asked", Trailer: trailerValue}
			equal(r.T, string(k), r.expectLogged(k, "fail=5", 404), want)

			if k.description().ServerStreams {
				want.Replies = "A"
			}
			equal(r.T, string(k), r.expectLogged(k, "a fail=5", 404), want)
		}
	})
}

func TestMessagesLargerThanAnyWindowPass(t *testing.T) {
	forEach(t, []layout{plainGateway}, func(r *rig) {
		r.start(noLimits)
		words := strings.TrimSpace(strings.Repeat(strings.Repeat("x", 300<<10)+" ", 2))
		for _, k := range r.dialect.kinds()[1:] { // a GET has no room for them
			if got := r.call(k, words); got != success(strings.ToUpper(words)) {
				r.Errorf("%s: %d bytes of replies, and %v %s", k, len(got.Replies), got.Code, got.Message)
			}
		}
	})
}

// A status without a body that arrives in two frames is an error to grpc-go. Whether a
// proxy splits it can be a matter of timing.
func TestAStatusWithoutABodyIsNeverSplit(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo).start(noLimits)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 50 {
				r.expect(unary, "fail=5", result{Code: codes.NotFound, Message: "as asked", Trailer: trailerValue})
			}
		})
	}
	callers.Wait()
}

func TestADeadlineReachesTheServiceAndEndsTheCall(t *testing.T) {
	forEach(t, layouts, func(r *rig) {
		r.start(noLimits)
		var calls sync.WaitGroup
		for _, k := range r.dialect.kinds() {
			equal(r.T, "without a deadline", r.client(r.Context(), k, "deadline"), success("false"))
			r.expect(k, "deadline", success("true"))
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
				defer cancel()
				equal(r.T, string(k), r.client(ctx, k, "hang").Code, codes.DeadlineExceeded)
			})
		}
		calls.Wait()
		r.eventually("the service to give up", func() bool { return r.service.released.Load() == r.service.hanging.Load() })
	})
}

// hang starts a call, and returns once the service waits in it.
func (r *rig) hang(k kind, words string) (cancel func() result) {
	r.Helper()
	before := r.service.hanging.Load()
	ctx, stop := context.WithCancel(r.Context())
	ended := make(chan result, 1)
	go func() { ended <- r.client(ctx, k, words+" hang") }()
	r.eventually("the call to arrive", func() bool { return r.service.hanging.Load() > before })
	return func() result {
		stop()
		return <-ended
	}
}

func TestACancellationReachesTheServiceAndFreesTheSlot(t *testing.T) {
	forEach(t, layouts, func(r *rig) {
		r.start("limits: [{name: streams, concurrency: 1}]")
		for i, k := range r.dialect.kinds() {
			cancel := r.hang(k, "a")
			equal(r.T, "beside it", r.expectLogged(unary, "a", 429).Code, codes.ResourceExhausted)
			equal(r.T, string(k), cancel().Code, codes.Canceled)
			r.eventually("the service to notice", func() bool { return r.service.released.Load() > int64(i) })
			equal(r.T, "the logged status of "+string(k), r.logged(3*i + 2)[3*i+1], 499)
			equal(r.T, "after it", r.expectLogged(unary, "a", 200), success("A"))
		}
	})
}
