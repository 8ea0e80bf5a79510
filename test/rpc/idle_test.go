package rpc

import (
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/noren/noren/internal/network/httpserver"
)

// shortTimeout stands in for the default of a minute.
const shortTimeout = noLimits + "\nupstream_timeout: 200ms"

func TestAStreamMayIdleBeyondTheUpstreamTimeout(t *testing.T) {
	t.Parallel()
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, l := range []layout{plainGateway, {name: "TLS to the upstream", upstreamTLS: true}} {
		for _, d := range []dialect{grpcGo, connectGRPC, connectJSON} {
			r := (&rig{T: t, layout: l, dialect: d}).start(shortTimeout)
			for _, k := range kinds[1:] {
				calls.Go(func() {
					equal(t, l.name+" "+d.name+" "+string(k), r.call(k, "idle=500ms idle=500ms"), success("AWAKE AWAKE"))
				})
			}
		}
	}
}

// It takes a minute, since the bound on a silent caller is no setting.
func TestAStreamMayIdleOnBothSidesUnderDefaultSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: it takes a minute")
	}
	t.Parallel()
	words := "idle=" + (httpserver.StallTimeout + time.Second).String() + " a"
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, l := range doors {
		for _, d := range []dialect{grpcGo, connectJSON} {
			r := (&rig{T: t, layout: l, dialect: d}).start(noLimits)
			for _, k := range []kind{serverStream, bidiStream} {
				calls.Go(func() {
					equal(t, l.name+" "+d.name+" "+string(k), r.client(t.Context(), k, words), success("AWAKE A"))
				})
			}
		}
	}
}

func TestAnIdleStreamOutlastsItsReplicasListener(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	stopping := r.startReplica("127.0.0.1:0")
	r.start(shortTimeout + "\nupstream: http://" + stopping.address)
	ended := make(chan result)
	go func() { ended <- r.call(serverStream, "idle=500ms") }()
	r.eventually("the call to arrive", func() bool { return stopping.calls.Load() > 0 })
	stopping.server.GracefulStop()
	equal(t, "the call", <-ended, success("AWAKE"))
}

func TestTheUpstreamTimeoutEndsACallToAFrozenReplica(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	frozen := r.listen("127.0.0.1:0") // only the kernel takes its connections
	r.start(shortTimeout + "\nupstream: http://" + frozen.Addr().String())
	want := result{Code: codes.DeadlineExceeded, Message: "The upstream did not answer in time."}
	equal(t, "the call", r.expectLogged(serverStream, "a", 504), want)
}

func TestTheUpstreamTimeoutEndsASlowCallOverHTTP1(t *testing.T) {
	t.Parallel()
	for _, d := range []dialect{grpcWeb, connectGET} {
		t.Run(d.name, func(t *testing.T) {
			r := newRig(t, plainGateway, d).start(shortTimeout)
			want := result{Code: codes.DeadlineExceeded, Message: "The upstream did not answer in time."}
			equal(t, "the call", r.expectLogged(unary, "hang", 504), want)
		})
	}
}
