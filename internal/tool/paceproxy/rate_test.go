package paceproxy_test

import (
	"math"
	"testing"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/tool/paceproxy"
)

func TestAnEvenLimitIsValidAndHasTheGivenRate(t *testing.T) {
	for _, amount := range []int64{1, 25, 999_999, noren.MaxAmount} {
		for _, per := range []time.Duration{noren.MinWindow, time.Second, 7 * time.Hour, noren.MaxWindow} {
			limit := paceproxy.EvenLimit(amount, per)
			ratio := float64(limit.Rate) / float64(limit.Per) / (float64(amount) / float64(per))
			if err := limit.Validate(); err != nil || math.Abs(ratio-1) > 1e-12 {
				t.Errorf("%d/%v became %+v: %v", amount, per, limit, err)
			}
		}
	}
}
