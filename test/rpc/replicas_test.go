package rpc

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/status"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/noren/noren/internal/redistest"
)

// A replica is a grpc-go server with a service of its own.
type replica struct {
	service
	server  *grpc.Server
	address string
}

func (r *rig) listen(address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(r.Context(), "tcp", address)
	must(r.T, err)
	r.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (r *rig) startReplica(address string) *replica {
	listener := r.listen(address)
	p := &replica{address: listener.Addr().String()}
	p.server = p.grpcServer()
	go func() { _ = p.server.Serve(listener) }()
	r.Cleanup(p.server.Stop)
	return p
}

func (r *rig) startBefore(first, second, third string) {
	r.start(fmt.Sprintf("%s\nupstream: [http://%s, http://%s, http://%s]", noLimits, first, second, third))
}

// callAtOnce makes calls of every kind side by side, and returns how many. Each must succeed.
func (r *rig) callAtOnce(rounds int) (calls int64) {
	var callers sync.WaitGroup
	for _, k := range kinds {
		callers.Go(func() {
			for range rounds {
				r.expect(k, "a b", success("A B"))
			}
		})
	}
	callers.Wait()
	return int64(rounds * len(kinds))
}

func TestADeadReplicaCostsNoCallAndGetsSomeOnceItIsBack(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	first := r.startReplica("127.0.0.1:0")
	second := r.startReplica("127.0.0.1:0")
	dead := "127.0.0.1:" + redistest.FreePort()
	r.startBefore(first.address, dead, second.address)

	calls := r.callAtOnce(10)
	equal(t, "calls that arrived", first.calls.Load()+second.calls.Load(), calls)
	equal(t, "both have had some", first.calls.Load() > 0 && second.calls.Load() > 0, true)
	equal(t, "the dead one is up", r.metric(`noren_upstream_up{replica="`+dead+`"}`), 0)

	third := r.startReplica(dead)
	r.eventually("a call to the third", func() bool {
		r.expect(unary, "a", success("A"))
		return third.calls.Load() > 0
	})
}

func TestAReplicaThatIsUnavailableForEveryCallRests(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	broken := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.Unavailable, "") }))
	listener := r.listen("127.0.0.1:0")
	go func() { _ = broken.Serve(listener) }()
	defer broken.Stop()
	address := listener.Addr().String()
	r.startBefore(r.startReplica("127.0.0.1:0").address, address, r.startReplica("127.0.0.1:0").address)

	r.eventually("the replica's rest", func() bool {
		r.client(t.Context(), unary, "a")
		return r.metric(`noren_upstream_up{replica="`+address+`"}`) == 0
	})
}

func TestAReplicaThatStopsCleanlyCostsNoCall(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	var replicas [3]*replica
	for i := range replicas {
		replicas[i] = r.startReplica("127.0.0.1:0")
	}
	r.startBefore(replicas[0].address, replicas[1].address, replicas[2].address)

	load, endLoad := context.WithCancel(t.Context())
	made := make(chan int64, 1)
	go func() {
		var calls int64
		for load.Err() == nil {
			calls += r.callAtOnce(10)
		}
		made <- calls
	}()
	for _, p := range replicas[:2] {
		before := p.calls.Load()
		r.eventually("calls to a replica", func() bool { return p.calls.Load() > before+5 })
		p.server.GracefulStop()
	}
	endLoad()
	calls := <-made
	equal(t, "calls that arrived", replicas[0].calls.Load()+replicas[1].calls.Load()+replicas[2].calls.Load(), calls)
}

func TestAStreamOnAReplicaThatDiesEndsAsUnavailable(t *testing.T) {
	r := newRig(t, plainGateway, grpcGo)
	only := r.startReplica("127.0.0.1:0")
	r.start(noLimits + "\nupstream: http://" + only.address)
	ended := make(chan result)
	go func() { ended <- r.call(serverStream, "a hang") }()
	r.eventually("the response to begin", func() bool {
		return strings.Contains(r.metrics(), `noren_upstream_latency_seconds_count{replica="`+only.address+`",route=""} 1`)
	})
	only.server.Stop()
	got := <-ended
	equal(t, "the call", got, result{Replies: got.Replies, Code: codes.Unavailable, Message: "The upstream's response broke off."})
	equal(t, "the log", r.logged(1), []int{502})
}
