package rpc

import (
	"testing"

	"google.golang.org/grpc/codes"
)

func TestCountIfSeesTheStatusThatACodeStandsFor(t *testing.T) {
	forEach(t, doors, func(r *rig) {
		r.start("limits: [{name: failed-logins, key: path, rate: 2/1m, count_if: {status: 401}}]")
		for _, k := range r.dialect.kinds() {
			for range 2 {
				r.expectLogged(k, "a", 200)
				r.expectLogged(k, "a fail=5", 404)
			}
			r.expectLogged(k, "fail=16", 401)
			r.expectLogged(k, "a fail=16", 401) // behind a reply, if it is a stream of them
			equal(r.T, string(k), r.expectLogged(k, "a", 429).Code, codes.ResourceExhausted)
		}
	})
}

func TestAStreamThatItsCallerEndsStillCounts(t *testing.T) {
	forEach(t, doors, func(r *rig) {
		r.start("limits: [{name: served, quota: 3/day, count_if: {status: 2xx}}]")
		r.expectLogged(serverStream, "a fail=13", 500) // this one is free
		r.expectLogged(serverStream, "a fail=1", 499)
		r.expectLogged(serverStream, "a fail=4", 504)
		r.hang(serverStream, "a")()
		r.logged(4)
		r.expectLogged(unary, "a", 429)
	})
}

func TestACostIsReadFromATrailer(t *testing.T) {
	t.Parallel()
	for _, l := range doors {
		t.Run(l.name, func(t *testing.T) {
			r := newRig(t, l, grpcGo).start("limits: [{name: rows, quota: 14/day, cost: {header: X-Cost, estimate: 1}}]")
			r.expectLogged(unary, "a", 200)
			r.expectLogged(bidiStream, "a b", 200)
			r.expectLogged(unary, "a", 429)
		})
	}
}
