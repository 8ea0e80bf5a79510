package header

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func TestEveryDialectThatIsWrittenIsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 500 {
		limit := noren.Limit{Rate: 1 + random.Int64N(1<<random.IntN(48)), Per: time.Duration(1+random.IntN(1e6)) * time.Second}
		reset := time.Duration(1+random.IntN(1e6)) * time.Second
		decision := noren.Decision{Limit: limit.Rate, Remaining: random.Int64N(limit.Rate), ResetAfter: reset, RefillAfter: reset}
		text := []string{"api", "10 per s", `a "quoted\" name`}[i%3]
		name, _ := NewName(text)
		allowance := Allowance{Name: name, Limit: &limit, Decision: &decision, Cost: 1 + int64(i%2), DecidedAt: now}

		for _, dialect := range []Dialect{XRateLimit, Draft6, Draft8, Draft12} {
			var fields Fields
			dialect.Write(&fields, now, []Allowance{allowance}, 0)
			response := http.Header{}
			fields.MergeInto(response)

			want := Budget{Limit: limit.Rate, Remaining: decision.Remaining, Window: limit.Per, Reset: reset, HasReset: true}
			switch dialect {
			case XRateLimit:
				want.Window, want.ResetIsTimestamp = 0, true
			case Draft8, Draft12:
				if want.Name = text; dialect == Draft12 && allowance.Cost > 1 {
					want.Cost = allowance.Cost
				}
				want.ResetIsPartial = want.Remaining < max(want.Cost, 1)
			case Draft6:
			}
			if got := Read(response, now).Budgets; !slices.Equal(got, []Budget{want}) {
				t.Fatalf("%v:\n read %+v\nwrote %+v", response, got, want)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("Retry-After: 1.5\nDate: Tue, 01 Jan 2030 00:00:00 GMT\nX-RateLimit-Remaining: 9, 3\nX-RateLimit-Reset: 1893456020000")
	f.Add("RateLimit: api;a=4;w=25;c=2;pk=:YQ==:\nRateLimit-Policy: api;q=100;w=60;qu=\"content-bytes\"")
	f.Add("RateLimit: limit=1, remaining=0, reset=6m0s\nX-Shopify-Shop-Api-Call-Limit: 32/40\nX-RateLimit-Remaining-Month: 1")
	f.Add("RateLimit: (a b);a=1, 5\nRateLimit-Limit: 10;w=999999999999999999999\nRateLimit-Remaining: .\nRetry-After: 9999-12-31T23:59:59Z")
	f.Fuzz(func(t *testing.T, text string) {
		h := http.Header{}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(line, ":")
			h.Add(name, strings.TrimSpace(value))
		}
		advice := Read(h, now)
		waits := []time.Duration{advice.RetryAfter}
		for _, b := range advice.Budgets {
			if waits = append(waits, b.Reset, b.Window); min(b.Limit, b.Remaining, b.Cost) < 0 || max(b.Limit, b.Remaining, b.Cost) > 1e15 {
				t.Errorf("%+v", b)
			}
		}
		for _, wait := range waits {
			if wait < 0 || wait > longestWait || len(advice.Budgets) > maxBudgets {
				t.Errorf("%+v", advice)
			}
		}
	})
}
