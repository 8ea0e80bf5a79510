package door_test

import (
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

// BenchmarkRefusingACall shows that it allocates nothing.
func BenchmarkRefusingACall(b *testing.B) {
	for contentType, want := range map[string]int{"application/grpc-web": 200, "application/connect+proto": 200, "application/proto": 429} {
		b.Run(contentType, func(b *testing.B) {
			f := newFront(b, "limits: [{name: api, rate: 0/h}]", newStore())
			arrival := postOf(f, contentType)
			b.ReportAllocs()
			for b.Loop() {
				f.steps = f.steps[:0]
				f.door.Serve(f.caller, &f.settings, &f.visit, arrival)
			}
			if f.status != want {
				b.Errorf("status %d", f.status)
			}
		})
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
