package llm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/noren/noren/internal/redistest"
)

func TestParallelCallsThroughThreeGatewaysGoAtMostOneCallOver(t *testing.T) {
	t.Parallel()
	const calls, affordable = 200, 21 // the last of those is half over the budget
	uses := tokens{input: 100, output: 900}
	for _, test := range []struct{ name, quota, body string }{
		{"tokens with a cap", "20500", `{"model":"gpt-test","max_completion_tokens":900,"stream":true}`},
		{"tokens without a cap", "20500", `{"model":"gpt-test","stream":true}`},
		{"money with a cap", "$0.3772", `{"model":"gpt-test","max_completion_tokens":900}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			redis := redistest.Start(t)
			p := startProvider(t, behaviour{})
			config := configFor(p.url, fmt.Sprintf("- {name: budget, key: group, quota: %s/lifetime, cost: tokens}", test.quota))
			var gateways []*gateway
			for range 3 {
				g := startGateway(t, config+fmt.Sprintf("store: {redis: %q}\n", "redis://"+redis.Addr))
				if !strings.Contains(g.Startup, "Redis answers") {
					g.ReadUntil("Redis answers")
				}
				gateways = append(gateways, g)
			}

			refusals := callAtOnce(t, p, uses, gateways, calls, test.body)
			billed := p.billed()
			if billed.calls != affordable || len(refusals) != calls-affordable {
				t.Errorf("the bill is %+v, and %d calls were refused; want %d calls served", billed, len(refusals), affordable)
			}
			for _, refusal := range refusals {
				if !strings.Contains(refusal, "is used up") {
					t.Fatalf("a refusal says %s", refusal)
				}
			}
			want := billed.tokens
			if strings.HasPrefix(test.quota, "$") {
				want = billed.microdollars
			}
			gateways[0].awaitUsed(t, "budget", want)
		})
	}
}
