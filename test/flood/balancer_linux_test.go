package flood

import (
	"context"
	"net/http"
	"testing"
)

func TestBehindABalancerEachCallerHasItsOwnShare(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"fast lane":     "trusted_proxies: 127.0.0.1",
		"standard lane": "trusted_proxies: 0.0.0.0/0\nfast_lane: false",
	} {
		t.Run(name, func(t *testing.T) {
			g := startTarget(t, fewDescriptors, settings+"\nproxy_protocol: true\nlimits: []")
			g.isBehindBalancer = true
			ctx, stop := context.WithCancel(t.Context())
			defer stop()

			// As the balancer's, these would never be evicted.
			g.flood(ctx, greedy, "WebSockets")
			for range 5 {
				conn, err := g.open(ctx, newcomer, "")
				g.must(err)
				if status := statusOn(conn, smallRequest); status != http.StatusOK {
					t.Errorf("another caller got %d", status)
				}
			}
			stop()
			g.eventually("all to be released", func() bool {
				return g.metric("noren_connections", "noren_budget_used_bytes", "noren_budget_used_descriptors") == 0
			})
		})
	}
}
