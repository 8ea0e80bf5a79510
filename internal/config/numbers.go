package config

import (
	"strings"

	"github.com/noren/noren"
)

var numberSettings = []string{"rate", "algorithm", "burst", "queue"}

var parseAlgorithm = oneOf(map[string]noren.Algorithm{
	"sliding_window": noren.SlidingWindow, "fixed_window": noren.FixedWindow,
	"token_bucket": noren.TokenBucket, "leaky_bucket": noren.LeakyBucket,
})

// readNumbers returns numbers with the changes that s makes.
func readNumbers(s settings, numbers noren.Limit) *noren.Limit {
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
	if v := s["burst"]; v.present() && algorithm < noren.TokenBucket {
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
// numbers: "unlimited", for which it returns nil, a rate, or settings.
func readOtherNumbers(v value, own *noren.Limit) *noren.Limit {
	var s settings
	if !v.isText() {
		s = v.settings(numberSettings...)
	} else if text, _ := v.text(); strings.EqualFold(text, "unlimited") {
		return nil
	} else {
		s = settings{"rate": v}
	}
	if len(v.node.Content) == 0 && len(s) == 0 {
		v.failf("%s changes nothing; give it numbers such as {rate: 5/s}, or write unlimited", v.label)
	}
	numbers := *own
	// A token bucket's burst was chosen for its rate, and goes with it.
	if s["rate"].present() && own.Resolved().Algorithm == noren.TokenBucket {
		numbers.Burst = 0
		if !s["queue"].present() {
			numbers.Algorithm = noren.TokenBucket
		}
	}
	return readNumbers(s, numbers)
}
