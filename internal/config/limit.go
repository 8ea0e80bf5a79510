package config

import (
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

var kindSettingNames = kindSettings.names()

var algorithms = map[string]noren.Algorithm{
	"sliding_window": noren.SlidingWindow, "fixed_window": noren.FixedWindow,
	"token_bucket": noren.TokenBucket, "leaky_bucket": noren.LeakyBucket,
}

var parseAlgorithm = oneOf(algorithms)

// readLimit returns limit with the changes that s makes.
func (rd *reader) readLimit(s settings, r *rule.Rule, limit rule.Limit) *rule.Limit {
	kind := r.Kind
	for _, v := range s.given(kindSettingNames...) {
		if v.label != string(kind) {
			v.failf("%s does not go with %s; a limit has one of them, so add another limit", v.label, kind)
		}
	}
	if v := s["overage"]; v.present() && (kind == rule.Rate || kind == rule.Concurrency) {
		v.failf("overage has no effect on a %s limit; it is for a quota or bandwidth", kind)
	}
	if kind == rule.Rate {
		return rd.readRate(s, r, limit)
	}
	for _, v := range s.given("algorithm", "burst", "queue") {
		v.failf("%s has no effect on a %s limit; remove it", v.label, kind)
	}
	amount := s[string(kind)]
	if kind == rule.Concurrency {
		limit.Algorithm = noren.Concurrency
		parseInto(&limit.Rate, amount, parseAmount)
		return &limit
	}
	parseInto(&limit.Overage, s["overage"], overageParser(rd.quantityParser(r)))
	if v := s["overage"]; v.present() && limit.Overage.IsAllowed() && !r.Key.IsReportable() {
		v.failf("overage cannot be billed, because usage is kept only for a key made of %s", ReportedKinds)
	}
	var q quota
	if parseInto(&q, amount, quotaOf(rd.quantityParser(r))) {
		limit.Rate = q.amount
		limit.Period = &q.period
	}
	return &limit
}

func (rd *reader) readRate(s settings, r *rule.Rule, limit rule.Limit) *rule.Limit {
	var given rate
	hasRate := parseInto(&given, s["rate"], rd.rateParser(r))
	if hasRate {
		limit.Rate = given.amount
		limit.Per = given.per
	}
	parseInto(&limit.Algorithm, s["algorithm"], parseAlgorithm)

	// An override inherits a burst and a queue only where they still have a meaning.
	if limit.Algorithm != noren.Auto && limit.Algorithm != noren.LeakyBucket {
		limit.Queue = 0
	}
	allowsNothing := hasRate && given.amount == 0
	isWindow := limit.Algorithm == noren.SlidingWindow || limit.Algorithm == noren.FixedWindow
	if allowsNothing || isWindow {
		limit.Burst = 0
		limit.Queue = 0
	}

	parseInto(&limit.Burst, s["burst"], rd.amountParser(r, 1))
	hasQueue := parseInto(&limit.Queue, s["queue"], rd.amountParser(r, 0))
	if hasQueue && limit.Algorithm == noren.Auto {
		limit.Algorithm = noren.LeakyBucket
	}
	checkBurstAndQueue(s, &limit)
	return &limit
}

func checkBurstAndQueue(s settings, limit *rule.Limit) {
	algorithm := limit.Resolved().Algorithm
	if v := s["burst"]; v.present() && !algorithm.IsBucket() {
		v.failf("burst has no effect on a %s; remove it, or use algorithm: token_bucket", algorithm)
	}
	if v := s["queue"]; v.present() && algorithm != noren.LeakyBucket {
		v.failf("queue has no effect on a %s; remove it, or use algorithm: leaky_bucket", algorithm)
	}
	if limit.Per != 0 && limit.Rate == 0 {
		for _, v := range s.given("burst", "queue") {
			v.failf("%s needs a rate above 0 to refill it", v.label)
		}
	}
}

// readOverride reads the limit that a plan or a client has in place of base. That
// is an amount, some settings, or "unlimited", for which it returns nil.
func (rd *reader) readOverride(v value, r *rule.Rule, base *rule.Limit) *rule.Limit {
	kind := r.Kind
	var s settings
	if v.isScalar() {
		text, _ := v.text()
		if strings.EqualFold(text, "unlimited") {
			return nil
		}
		v.label = string(kind)
		s = settings{v.label: v}
	} else {
		s = v.settings(limitSettings)
		if !v.hasChildren() {
			v.failf("%s changes nothing; give it numbers for %s, or write unlimited", v.label, kind)
		}
	}
	limit := rd.readLimit(s, r, *base)
	if s["rate"].present() && !s["burst"].present() {
		fitInheritedBurst(limit, base)
	}
	return limit
}

// fitInheritedBurst adapts the burst of base to the rate of limit. A burst below the
// old rate was meant to smooth traffic, so it stays, but never above the new rate.
// A token bucket's larger burst becomes the new rate.
func fitInheritedBurst(limit, base *rule.Limit) {
	algorithm := limit.Resolved().Algorithm
	switch {
	case algorithm == noren.TokenBucket && base.Burst >= base.Rate:
		limit.Burst = limit.Rate
	case algorithm.IsBucket():
		limit.Burst = min(limit.Burst, limit.Rate)
	}
}
