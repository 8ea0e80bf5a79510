package config

import (
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/rule"
)

// modelTimeout is the default upstream_timeout before a language model. It is that of the
// SDKs: a model may think for minutes, and a call that times out keeps its reservation.
const modelTimeout = 10 * time.Minute

func (rd *reader) readCost(r *rule.Rule, s settings) {
	v := s["cost"]
	switch {
	case !v.present() && r.Currency != "":
		s[string(r.Kind)].failf("an amount of money needs a cost; add cost: tokens, or a price such as cost: %s0.02", r.Currency)
	case !v.present():
	case !v.isScalar():
		rd.readCostFromResponse(r, v)
	case isTokens(v):
		rd.readCostInTokens(r, v)
	default:
		parseInto(&r.Cost.Amount, v, rd.amountParser(r, 1))
	}
	if r.Kind == rule.Concurrency && r.Cost.FromResponse() {
		v.failf("a concurrency limit needs its cost before the response; write a number")
	}
}

func isTokens(v value) bool {
	text, _ := v.text()
	return strings.EqualFold(text, "tokens") || strings.EqualFold(text, "token")
}

func (rd *reader) readCostInTokens(r *rule.Rule, v value) {
	r.Cost.Tokens = true
	r.OnMissingKey = rule.Reject // or every address would get a budget on the operator's key
	if !rd.top["upstream_timeout"].present() {
		rd.UpstreamTimeout = modelTimeout
	}
	hasPrices := slices.ContainsFunc(rd.Models, func(m *llm.Model) bool { return m.Prices != nil })
	if r.Currency != "" && !hasPrices {
		v.failf("a limit in money needs the prices of a million tokens; add models: {NAME: {input: %s1.25, output: %[1]s10}}", r.Currency)
	}
}

func (rd *reader) readCostFromResponse(r *rule.Rule, v value) {
	s := v.settings(costSettings)
	parseInto(&r.Cost.Amount, s["estimate"], rd.amountParser(r, 1))
	parseInto(&r.Cost.Header, s["header"], parseHeaderName)
	r.Cost.Paths = nonEmptyListOf(s["json"], meter.ParsePath)
	r.Cost.LearnsEstimate = !s["estimate"].present()
	if len(s.given("header", "json")) != 1 {
		v.failf("cost is a number or tokens, or has exactly one of header: NAME and json: PATH")
	}
}

func readsBody(r *rule.Rule) bool { return len(r.BodyPaths()) > 0 }
