package noren

import (
	"testing"
	"time"

	"github.com/noren/noren/internal/counter"
)

func TestTheShortCutAcceptsExactlyTheValidPlainRates(t *testing.T) {
	amounts := []int64{-1, 0, 1, 5, MaxAmount + 1}
	bases := []Limit{
		{Name: "api", Per: time.Second},
		{Per: time.Second},
		{Name: "api", Per: time.Microsecond},
		{Name: "api", Per: time.Second, Ban: time.Hour},
		{Name: "api", Per: time.Second, Scope: Split + 1},
		{Name: "api", Per: time.Second, OnStoreError: RefuseOnError + 1},
		{Name: "api", Per: time.Second, Period: &Period{}},
		{Name: "api", Period: &Period{}},
	}
	for _, limit := range bases {
		for limit.Algorithm = range Concurrency + 2 {
			for _, limit.Rate = range amounts {
				for _, limit.Burst = range amounts {
					for _, limit.Queue = range amounts {
						checkPlainRate(t, limit)
					}
				}
			}
		}
	}
}

func checkPlainRate(t *testing.T, limit Limit) {
	var got counter.Numbers
	accepted := limit.toPlainRate(&got)
	isPlain := limit.Rate > 0 && limit.Ban == 0 && limit.algorithm() < Quota
	if accepted != (isPlain && limit.Validate() == nil) {
		t.Fatalf("%+v: accepted is %v", limit, accepted)
	}
	if !accepted {
		return
	}
	var want counter.Limit
	limit.toCounter(&want)
	if got != want.Numbers {
		t.Fatalf("%+v: got %+v, want %+v", limit, got, want.Numbers)
	}
}
