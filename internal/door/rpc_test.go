package door_test

import (
	"math"
	"net/http"
	"testing"

	"github.com/noren/noren/internal/door"
)

func postOf(f *front, contentType string) *door.Arrival {
	arrival := &door.Arrival{Request: order, Steps: f, Progress: &f.progress}
	arrival.Request.Method = http.MethodPost
	arrival.Request.Header = http.Header{"Content-Type": {contentType}, "Origin": {"https://app.example.com"}}
	return arrival
}

func TestRefusingACallAllocatesNothing(t *testing.T) {
	for contentType, want := range map[string]int{"application/grpc-web": 200, "application/connect+proto": 200, "application/proto": 429} {
		f := newFront(t, "limits: [{name: api, rate: 1/h}]", newStore())
		arrival := postOf(f, contentType)
		serve := func() {
			f.steps = f.steps[:0]
			f.door.Serve(f.caller, &f.settings, &f.visit, arrival)
		}
		serve()
		allocations := math.Inf(1)
		for range 50 { // under the race detector, a sync.Pool drops items at random
			allocations = min(allocations, testing.AllocsPerRun(1, serve))
		}
		if allocations != 0 || f.status != want {
			t.Errorf("%s: status %d, with %v allocations", contentType, f.status, allocations)
		}
	}
}

func TestAPageMayReadTheErrorOfACall(t *testing.T) {
	f := newFront(t, "cors_origins: https://app.example.com\nlimits: []", newStore())
	f.failure = door.Unavailable("Down.")
	f.door.Serve(f.caller, &f.settings, &f.visit, postOf(f, "application/grpc-web-text"))
	f.expectHeader(t, "Grpc-Status: 14")
	f.expectHeader(t, "Grpc-Retry-Pushback-Ms: 1000")
	f.expectHeader(t, "Access-Control-Expose-Headers: Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin, Grpc-Retry-Pushback-Ms")
}
