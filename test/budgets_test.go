package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/llm"
)

const (
	usageEvent = `data: {"choices":[],"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":400},"completion_tokens":200}}` + "\n\n"
	textEvent  = `data: {"choices":[{"delta":{"content":"hi"}}]}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"

	pricedModels = `models:
  big-1: {input: $1, cached: $0.10, output: $10, tiers: {priority: {input: $2, output: $20}}}
  "small-*": {input: $0.50, output: $1}
`
)

// startBudget puts limits before a chat API whose every call uses 1,200 tokens.
func startBudget(t *testing.T, configText string) *rig {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, req *http.Request) {
		call, _ := io.ReadAll(req.Body)
		w.Header().Set("X-Call", string(call))
		w.Header().Set("Content-Type", "text/event-stream")
		events := textEvent + doneEvent
		if strings.Contains(string(call), `"include_usage":true`) {
			events = textEvent + usageEvent + doneEvent
		}
		_, _ = io.WriteString(w, events)
	}
	return r.start(twoClients + "usage_path: /usage\n" + configText)
}

func (r *rig) chat(call string, headers ...string) reply {
	headers = append(headers, asA, "Content-Type: application/json")
	return r.do(r.request("POST /v1/chat/completions", strings.NewReader(call), headers...))
}

func streamOf(model string) string { return `{"model":"` + model + `","stream":true}` }

func (r *rig) usedByA() (used []int64) {
	type report struct{ Limits []struct{ Used int64 } }
	for _, limit := range decode[report](r, r.send("/usage", asA).Body).Limits {
		used = append(used, limit.Used)
	}
	return used
}

func (r *rig) expectText(got reply, status int, text string) {
	r.Helper()
	if got.Status != status || !strings.Contains(got.Body, text) {
		r.Errorf("got %d %s, want %d with %q", got.Status, got.Body, status, text)
	}
}

func TestAStreamIsAskedForItsUsageAndChargedInTokensAndMoney(t *testing.T) {
	r := startBudget(t, pricedModels+`limits:
  - {name: daily, key: client, quota: 1M/day, cost: tokens}
  - {name: spend, key: client, quota: $5/month, cost: tokens}`)
	got := r.chat(streamOf("big-1"))
	equal(r, "the call", got.Header.Get("X-Call"), `{"model":"big-1","stream":true,"stream_options":{"include_usage":true}}`)
	equal(r, "the stream", got.Body, textEvent+doneEvent)
	const price = 600 + 400/10 + 200*10
	equal(r, "used", r.usedByA(), []int64{1200, price})

	const asking = `{"stream_options": {"include_usage":true}, "model":"small-2", "stream":true}`
	got = r.chat(asking)
	equal(r, "a call that asks", got.Header.Get("X-Call"), asking)
	equal(r, "its stream", got.Body, textEvent+usageEvent+doneEvent)
	equal(r, "used", r.usedByA(), []int64{2400, price + 500 + 200})

	first := r.logged(1)[0]
	equal(r, "the logged model", first.Model, "big-1")
	equal(r, "the logged tokens", first.Tokens, &llm.Usage{Input: 600, Cached: 400, Output: 200})
}

func TestASignedCallIsNotEditedAndCostsTheMostThatItCould(t *testing.T) {
	r := startBudget(t, `limits:
  - {name: daily, key: client, quota: 1M/day, cost: tokens}
  - {name: speed, key: client, rate: 1M/h, cost: tokens}
  - {name: path, key: client, quota: 1M/day, cost: {json: usage.total_tokens, estimate: 20}}`)
	const call = `{"model":"m","stream":true,"max_tokens":7000}`
	equal(r, "the call", r.chat(call, "Signature-Input: sig=()").Header.Get("X-Call"), call)
	const most = int64(len(call)) + 1000 + 7000
	equal(r, "used", r.usedByA(), []int64{most, most, most})
}

func TestNoStrangerIsServedOnTheOperatorsKey(t *testing.T) {
	for name, limit := range map[string]string{
		"on an exempt path":    "key: client, except: {path: /v1/files}",
		"with an exempt model": "key: client, except: {model: small}",
		"with another model":   "key: client, match: {model: big}",
		"by address":           "key: ip",
		"in a dry run":         "key: client, dry_run: true",
		"all together":         "key: global, except: {path: /v1/files}",
	} {
		t.Run(name, func(t *testing.T) {
			r := startBudget(t, "routes: [{set_headers: {Authorization: Bearer ours}}]\nlimits: [{name: daily, quota: 1M/day, cost: tokens, "+limit+"}]")
			r.expect("401", "/v1/files")
			equal(r, "a call", r.do(r.request("POST /v1/chat/completions", strings.NewReader(streamOf("small")))).Status, 401)
			r.expect("200", "/v1/files", asA)
		})
	}
}

func TestATrialBudgetDoesNotTurnAwayThoseWhomTheLiveOneAdmits(t *testing.T) {
	r := startBudget(t, `routes: [{set_headers: {Authorization: Bearer ours}, allow_anonymous: true}]
limits:
  - {name: live, key: client, quota: 1M/day, cost: tokens, on_missing_key: ip}
  - {name: trial, key: client, quota: 1k/day, cost: tokens, dry_run: true}`)
	r.expect("200", "/v1/models")
}

func TestAnExemptAddressNeedsNoKey(t *testing.T) {
	r := startBudget(t, `routes: [{set_headers: {Authorization: Bearer ours}}]
limits: [{name: daily, key: client, quota: 1M/day, cost: tokens, except: {ip: 127.0.0.1}}]`)
	r.expect("200", "/v1/files")
}

func TestABatchIsRefusedWhicheverModelItClaims(t *testing.T) {
	for _, condition := range []string{"match: {model: big}", "except: {model: small}"} {
		t.Run(condition, func(t *testing.T) {
			r := startBudget(t, "limits: [{name: daily, key: client, quota: 1M/day, cost: tokens, "+condition+"}]")
			post := func(path string) int {
				return r.do(r.request("POST "+path, strings.NewReader(`{"model":"small"}`), asA, "Content-Type: application/json")).Status
			}
			equal(r, "a batch", post("/v1/batches"), 403)
			equal(r, "an image, whose model is the one that it names", post("/v1/images/generations"), 200)
			r.expect("403", "/v1/responses?model=small", asA, "Connection: Upgrade", "Upgrade: websocket")
		})
	}
}

func TestASignatureHidesNoUsageWhereTheRouteSetsTheKey(t *testing.T) {
	r := startBudget(t, `routes: [{set_headers: {Authorization: Bearer ours}}]
limits: [{name: daily, key: client, quota: 1M/day, cost: {json: usage.total_tokens, estimate: 1}, on_missing_key: reject}]`)
	r.chat(streamOf("m"), "Signature-Input: sig=()")
	equal(r, "used", r.usedByA(), []int64{1200})
}

func TestEveryRequestIsMeteredFreeOrRefused(t *testing.T) {
	r := startBudget(t, pricedModels+`limits:
  - {name: spend, key: client, quota: $0.001/day, cost: tokens, except: {path: /v1/files}}`)
	r.expectText(r.chat(streamOf("other")), 403, `no price for the model \"other\"`)
	r.expectText(r.chat(`{"model":"big-1","service_tier":"flex"}`), 403, `at the service tier \"flex\"`)
	r.expectText(r.chat(`{"model":"big-1","background":true}`), 403, "background mode")
	r.expectText(r.chat(`{"model":"small-1","MODEL":"big-1"}`), 400, "given twice")
	r.expectText(r.send("POST /v1/batches", asA), 403, "add it to the limit's except")
	r.expectText(r.send("/v1/realtime", asA, "Connection: Upgrade", "Upgrade: websocket"), 403, "a WebSocket")
	r.expect("403", "/v1/batches", asA, "X-HTTP-Method-Override: POST")
	r.expectText(r.send("/v1/models"), 401, `"code":"invalid_api_key"`)
	equal(r, "requests that reached the provider", r.received.Load(), 0)

	equal(r, "the last call's status", r.chat(streamOf("big-1")).Status, 200)
	refusal := r.chat(streamOf("big-1"))
	r.expectText(refusal, 429, `The limit \"spend\" is used up. It renews at 2030-01-02T00:00:00Z.`)
	r.expectHeaders(refusal.Header, "X-Should-Retry: false", "Content-Type: application/json", "Retry-After: 86400")
	for _, free := range []string{"/v1/models", "/v1/responses/resp_1", "POST /v1/messages/count_tokens", "POST /v1/files"} {
		r.expect("200", free, asA)
	}
}

func TestARateOfTokensCarriesItsDebtForOneModel(t *testing.T) {
	r := startBudget(t, `limits: [{name: speed, key: [client, model], rate: 100/min, cost: tokens, match: {model: "big-*"}}]`)
	equal(r, "a call beyond the whole rate", r.chat(streamOf("big-1")).Status, 200)
	refusal := r.chat(streamOf("BIG-1"))
	r.expectText(refusal, 429, `"code":"rate_limit_exceeded"`)
	r.expectHeaders(refusal.Header, "X-Should-Retry:", "Retry-After: 60")
	for _, model := range []string{"big-2", "small", "small"} {
		equal(r, model, r.chat(streamOf(model)).Status, 200)
	}
	r.wait(time.Minute)
	equal(r, "a minute later", r.chat(streamOf("big-1")).Status, 200)
}

func TestHeadersShowACallAtItsLikelyCost(t *testing.T) {
	r := startBudget(t, "limits: [{name: daily, key: client, quota: 100k/day, cost: tokens}]")
	call := streamOf("m")
	r.expectHeaders(r.chat(call).Header, fmt.Sprint("X-RateLimit-Remaining: ", 100_000-len(call)/4-1000))
}

func TestMoneyGoesWithAFixedCostOrOneFromTheResponse(t *testing.T) {
	r := newRig(t)
	r.handler = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Cost", "0.07") }
	r.start(twoClients + `usage_path: /usage
limits:
  - {name: fixed, key: client, quota: €0.05/day, cost: €0.02}
  - {name: told, key: client, quota: €1/day, cost: {header: X-Cost, estimate: €0.10}}`)
	r.expect("200 200 429", "/", asA)
	equal(r, "used", r.usedByA(), []int64{40_000, 140_000})
	r.expectText(r.send("/usage", asA), 200, `"currency":"€"`)
}

func TestOnlyALongWaitTellsClientsNotToRetry(t *testing.T) {
	r := start(t, "limits: [{name: short, rate: 1/1m, match: {path: /short}}, {name: long, rate: 1/61s, match: {path: /long}}]")
	r.expectHeaders(r.expect("200 429", "/short").Header, "X-Should-Retry:")
	r.expectHeaders(r.expect("200 429", "/long").Header, "X-Should-Retry: false")
}
