package config

import (
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
)

var (
	kinds          = []string{"rate", "quota", "bandwidth", "concurrency"}
	numberSettings = append([]string{"algorithm", "burst", "queue"}, kinds...)
)

var parseAlgorithm = oneOf(map[string]noren.Algorithm{
	"sliding_window": noren.SlidingWindow, "fixed_window": noren.FixedWindow,
	"token_bucket": noren.TokenBucket, "leaky_bucket": noren.LeakyBucket,
})

// readNumbers returns numbers with the changes that s makes.
func readNumbers(s settings, kind rule.Kind, numbers noren.Limit) *noren.Limit {
	for _, v := range s.given(kinds...) {
		if v.label != string(kind) {
			v.failf("%s does not go with %s; a limit has one of them, so add another limit", v.label, kind)
		}
	}
	if kind == rule.Rate {
		return readRate(s, numbers)
	}
	for _, v := range s.given("algorithm", "burst", "queue") {
		v.failf("%s has no effect on a %s limit; remove it", v.label, kind)
	}
	if kind == rule.Concurrency {
		numbers.Algorithm = noren.Concurrency
		set(&numbers.Rate, s[string(kind)], between[int64](0, noren.MaxAmount))
		return &numbers
	}
	var q quota
	if set(&q, s[string(kind)], func(text string) (quota, error) { return parseQuota(text, kind == rule.Bandwidth) }) {
		numbers.Rate, numbers.Period = q.amount, &q.period
	}
	return &numbers
}

func readRate(s settings, numbers noren.Limit) *noren.Limit {
	var rate rate
	rateRead := set(&rate, s["rate"], parseRate)
	if rateRead {
		numbers.Rate, numbers.Per = rate.amount, rate.per
	}
	set(&numbers.Algorithm, s["algorithm"], parseAlgorithm)
	if numbers.Algorithm != noren.Auto && numbers.Algorithm != noren.LeakyBucket {
		numbers.Queue = 0
	}
	if rateRead && rate.amount == 0 || numbers.Algorithm == noren.SlidingWindow || numbers.Algorithm == noren.FixedWindow {
		numbers.Burst, numbers.Queue = 0, 0
	}
	set(&numbers.Burst, s["burst"], between[int64](1, noren.MaxAmount))
	if set(&numbers.Queue, s["queue"], between[int64](0, noren.MaxAmount)) && numbers.Algorithm == noren.Auto {
		numbers.Algorithm = noren.LeakyBucket
	}

	algorithm := numbers.Resolved().Algorithm
	if v := s["burst"]; v.present() && !algorithm.IsBucket() {
		v.failf("burst has no effect on a %s; remove it, or use algorithm: token_bucket", algorithm)
	}
	if v := s["queue"]; v.present() && algorithm != noren.LeakyBucket {
		v.failf("queue has no effect on a %s; remove it, or use algorithm: leaky_bucket", algorithm)
	}
	for _, v := range []value{s["burst"], s["queue"]} {
		if v.present() && numbers.Per != 0 && numbers.Rate == 0 {
			v.failf("%s needs a rate above 0 to refill it", v.label)
		}
	}
	return &numbers
}

// readOtherNumbers reads what a plan or a client has in place of a limit's own
// numbers: "unlimited", for which it returns nil, an amount, or settings.
func readOtherNumbers(v value, kind rule.Kind, own *noren.Limit) *noren.Limit {
	var s settings
	if !v.isText() {
		s = v.settings(numberSettings...)
	} else if text, _ := v.text(); strings.EqualFold(text, "unlimited") {
		return nil
	} else {
		v.label = string(kind)
		s = settings{v.label: v}
	}
	if len(v.node.Content) == 0 && len(s) == 0 {
		v.failf("%s changes nothing; give it numbers for %s, or write unlimited", v.label, kind)
	}
	numbers := readNumbers(s, kind, *own)
	if s["rate"].present() && !s["burst"].present() && numbers.Resolved().Algorithm.IsBucket() {
		// A burst that smooths the rate is kept. One that exceeds it goes with it.
		if own.Burst >= own.Rate && numbers.Resolved().Algorithm == noren.TokenBucket {
			numbers.Burst = numbers.Rate
		}
		numbers.Burst = min(numbers.Burst, numbers.Rate)
	}
	return numbers
}
