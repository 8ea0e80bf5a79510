package llm

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// The configs in testdata are from an earlier manual, which read the cost with paths into the JSON.

func readConfig(t *testing.T, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func exampleConfig(t *testing.T, p *provider) string {
	return strings.Replace(readConfig(t, "json-cost-example.yaml"), "https://llm.example.com", p.url, 1)
}

// manualConfig adds what the manual's excerpt leaves out, and may replace its cost.
func manualConfig(t *testing.T, p *provider, cost string) string {
	return strings.Replace(readConfig(t, "json-cost-manual.yaml"), manualCost, cost, 1) + fmt.Sprintf(`
api_key: bearer
usage_path: /budget
routes: [{name: llm, upstream: %q, set_headers: {Authorization: "Bearer ${PROVIDER_KEY}"}}]
`, p.url)
}

const manualCost = "{json: usage.total_tokens, estimate: 4000}"

func TestACostInTheJSONCountsAllOfAStream(t *testing.T) {
	t.Parallel()
	p := startProvider(t, behaviour{})
	cached := tokens{input: 10_000, cached: 90_000, written: 30_000, output: 520}
	for _, test := range []struct {
		name, config string
		uses         tokens
	}{
		{"the example", exampleConfig(t, p), cached},
		{"the manual", manualConfig(t, p, manualCost), cached},
		// Anthropic's input_tokens leaves out the cache, in a plain answer too.
		{"a sum", manualConfig(t, p, "{json: [usage.input_tokens, usage.output_tokens]}"), tokens{input: 130_000, output: 520}},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := startGateway(t, test.config)
			before := p.billed().tokens
			for _, stream := range []struct {
				path              string
				deltaRepeatsInput bool
			}{{chatPath, false}, {responsesPath, false}, {messagesPath, false}, {messagesPath, true}} {
				t.Logf("%+v", stream)
				p.behave(behaviour{uses: test.uses, deltaRepeatsInput: stream.deltaRepeatsInput})
				if events := g.mustPost(t, stream.path, `{"model":"m","stream":true}`); strings.Contains(events, `"choices":[]`) {
					t.Errorf("the caller got an event that it did not ask for:\n%s", events)
				}
				g.awaitUsed(t, "tokens", p.billed().tokens-before)
			}
		})
	}
}

func TestACostInTheJSONWithoutAnEstimateHoldsUnderParallelStreams(t *testing.T) {
	t.Parallel()
	const quota, each = 1_000_000, 150_000
	p := startProvider(t, behaviour{})
	g := startGateway(t, manualConfig(t, p, "{json: usage.total_tokens}"))
	callAtOnce(t, p, tokens{input: each - 500, output: 500}, []*gateway{g}, 40, `{"model":"m","stream":true}`)
	billed := p.billed().tokens
	if billed <= quota-each || billed >= quota+each {
		t.Errorf("%d tokens were billed, which is not within one call of the quota", billed)
	}
	g.awaitUsed(t, "tokens", billed)
}
