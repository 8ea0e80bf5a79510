// A simulation is one goroutine, which the race detector only slows tenfold. "make test" runs it without.

//go:build !race

package simulation

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren/internal/capacity"
)

var seeds = flag.Uint64("seeds", 3, "how many times each scenario is run")

func eachSeed(s Scenario, check func(Results)) {
	for seed := range *seeds {
		check(s.Run(Options{Seed: seed, NewGate: NewNoren}))
	}
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value / float64(len(values))
	}
	return sum
}

// Goodput is judged by its mean: over seconds, the work that is drawn varies by a few percent.
func TestOverloadsKeepTheThroughputAndTheLatency(t *testing.T) {
	for _, o := range Overloads() {
		t.Run(o.Name, func(t *testing.T) {
			t.Parallel()
			var goodputs, slowdowns []float64
			eachSeed(o.Scenario, func(results Results) {
				goodputs = append(goodputs, o.Goodput(results))
				slowdowns = append(slowdowns, o.Slowdown(results))
			})
			t.Logf("goodput %.3f, at worst %.3f; slowdown %.2f, at worst %.2f", mean(goodputs), slices.Min(goodputs), mean(slowdowns), slices.Max(slowdowns))
			if mean(goodputs) < o.MinGoodput || slices.Max(slowdowns) > o.MaxSlowdown {
				t.Errorf("want a goodput of %g and a slowdown of at most %g", o.MinGoodput, o.MaxSlowdown)
			}
		})
	}
}

func TestWithoutOverloadNextToNothingIsShed(t *testing.T) {
	for _, c := range Calms() {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			eachSeed(c.Scenario, func(results Results) {
				if shed := results.ShedShare(); shed >= 0.001 {
					t.Errorf("%.2f%% of %d requests were shed", 100*shed, len(results))
				}
			})
		})
	}
}

// share offers the usual backend some tenants' traffic, and checks the last 10 s of it.
func share(t *testing.T, tenants []Tenant, check func(Results)) {
	t.Parallel()
	s := Scenario{Length: 25 * second, Backend: Usual(), Tenants: tenants}
	eachSeed(s, func(results Results) { check(results.Between(15*second, s.Length)) })
}

func politeTenants() (tenants []Tenant) {
	for i := range 4 {
		tenants = append(tenants, Tenant{Name: "polite " + strconv.Itoa(i), Rate: Always(Throughput / 10)})
	}
	return tenants
}

func TestPoliteTenantsAreServed(t *testing.T) {
	const fairShare = Throughput / 5
	for name, noisy := range map[string]Tenant{
		"beside 20 times a share":          {Rate: Always(20 * fairShare)},
		"beside a flood of addresses":      {Rate: Always(20 * fairShare), IsAnonymous: true},
		"beside one that leaves at once":   {Rate: Always(20 * fairShare), Patience: ms},
		"beside one whose work is shorter": {Rate: Always(20 * fairShare), Work: LogNormal(20*ms, 0.5)},
	} {
		t.Run(name, func(t *testing.T) {
			noisy.Name = "noisy"
			share(t, append(politeTenants(), noisy), func(results Results) {
				for _, polite := range politeTenants() {
					if served := results.Of(polite.Name).ServedShare(); served < 0.99 {
						t.Errorf("%s had %.1f%% served", polite.Name, 100*served)
					}
				}
			})
		})
	}
}

// A lower limit leaves out the slow requests first, which must not pass for a faster backend.
func TestATenantWithSlowRequestsDoesNotShrinkTheLimit(t *testing.T) {
	t.Parallel()
	noisy := Tenant{Name: "noisy", Rate: Always(0).Then(Onset, 160), Work: LogNormal(500*ms, 0.5)}
	s := Scenario{Length: Onset + 75*second, Backend: Usual(), Tenants: append(politeTenants(), noisy)}
	eachSeed(s, func(all Results) {
		results := all.Between(s.Length-time.Minute, s.Length)
		used := results.Work().Minutes() / 20
		served := results.Of("polite 0").ServedShare()
		if used < 0.9 || served < 0.95 {
			t.Errorf("the workers were %.0f%% busy, and a polite tenant had %.1f%% served", 100*used, 100*served)
		}
	})
}

func TestWeightsOfFourToOneGiveFourFifths(t *testing.T) {
	for _, each := range []int{1, 50} {
		t.Run(strconv.Itoa(2*each)+" tenants", func(t *testing.T) {
			var tenants []Tenant
			rate := Always(1.5 * Throughput / float64(each))
			for i := range each {
				tenants = append(tenants, Tenant{Name: "heavy " + strconv.Itoa(i), Rate: rate, Weight: 4}, Tenant{Name: "light " + strconv.Itoa(i), Rate: rate})
			}
			share(t, tenants, func(results Results) {
				var heavy time.Duration
				for i := range each {
					heavy += results.Of("heavy " + strconv.Itoa(i)).Work()
				}
				if got := heavy.Seconds() / results.Work().Seconds(); got < 0.75 || got > 0.85 {
					t.Errorf("the heavy tenants had %.0f%% of the work", 100*got)
				}
			})
		})
	}
}

func TestSharesAreOfTimeAndNotOfRequests(t *testing.T) {
	tenants := []Tenant{{Name: "short", Rate: Always(Throughput)}, {Name: "long", Rate: Always(Throughput), Work: LogNormal(500*ms, 0.5)}}
	share(t, tenants, func(results Results) {
		if got := results.Of("long").Work().Seconds() / results.Work().Seconds(); got > 0.7 {
			t.Errorf("the tenant with ten times the work in a request had %.0f%% of it all", 100*got)
		}
	})
}

func TestALoneTenantHasTheWholeBackendWhateverItsWeight(t *testing.T) {
	share(t, []Tenant{{Name: "lone", Rate: Always(3 * Throughput), Weight: 0.1}}, func(results Results) {
		if got := results.Work().Seconds() / 10 / 20; got < 0.95 {
			t.Errorf("it had %.0f%% of the workers' time", 100*got)
		}
	})
}

func TestOneEndpointThatTimesOutIsNoOverload(t *testing.T) {
	for _, rate := range []float64{2, 10, 40} {
		s := Scenario{Length: time.Minute, Backend: Backend{Workers: Always(1000), Work: Usual().Work}, Tenants: []Tenant{
			{Name: "healthy", Rate: Always(10)},
			{Name: "timing out", Rate: Always(0).Then(Onset, rate), Work: LogNormal(2500*ms, 0)},
		}}
		eachSeed(s, func(results Results) {
			if shed := results.ShedShare(); shed > 0 {
				t.Errorf("at %g a second, %.1f%% were shed", rate, 100*shed)
			}
		})
	}
}

func TestAFewRequestsThatAllTimeOutAreNoOverload(t *testing.T) {
	hangs := Usual().Work.Then(Onset, LogNormal(2500*ms, 0))
	eachSeed(Offer(Always(5), Backend{Workers: Always(1000), Work: hangs}, time.Minute), func(results Results) {
		if shed := results.ShedShare(); shed > 0 {
			t.Errorf("%.1f%% were shed", 100*shed)
		}
	})
}

func TestASlowSpellIsNoOverloadThoughSomeCallersLeave(t *testing.T) {
	spell := Usual().Work.Then(Onset, LogNormal(500*ms, 0.2)).Then(Onset+2*second, Usual().Work)
	s := Scenario{Length: Onset + 10*second, Backend: Backend{Workers: Always(1000), Work: spell}, Tenants: []Tenant{
		{Name: "patient", Rate: Always(100)},
		{Name: "impatient", Rate: Always(150), Patience: 100 * ms},
	}}
	eachSeed(s, func(results Results) {
		if shed := results.ShedShare(); shed > 0 {
			t.Errorf("%.1f%% were shed", 100*shed)
		}
	})
}

func TestLongPollsDoNotKeepAllTheSlots(t *testing.T) {
	s := Scenario{Length: 30 * second, Backend: Backend{Workers: Always(10_000), Work: Usual().Work}, Tenants: []Tenant{
		{Name: "polls", Rate: Always(0).Then(10*second, 500).Then(11*second, 0), Work: LogNormal(time.Hour, 0)},
		{Name: "others", Rate: Always(50)},
	}}
	eachSeed(s, func(results Results) {
		if served := results.Between(18*second, s.Length).Of("others").ServedShare(); served < 0.99 {
			t.Errorf("%.1f%% were served", 100*served)
		}
	})
}

func TestADryRunFindsTheNumberToo(t *testing.T) {
	limiter := capacity.NewLimiter()
	limiter.Configure(0, true, time.Time{})
	results := Offer(Always(Throughput/2).Then(Onset, 1.5*Throughput), Usual(), Onset+5*second).Run(Options{NewGate: func() Gate { return dryRun{limiter} }})
	if found := limiter.Status().Found; found < 20 || found > 35 || results.ShedShare() > 0 {
		t.Errorf("it found %d for 20 workers, and shed %.1f%%", found, 100*results.ShedShare())
	}
}

type dryRun struct{ *capacity.Limiter }

func (d dryRun) Enter(caller capacity.Caller, now time.Time, admit func()) func(capacity.Outcome, time.Time) {
	defer admit()
	return Noren(d).Enter(caller, now, func() {})
}
