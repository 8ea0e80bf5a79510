//go:build unix

package soak

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/noren/noren/internal/norentest"
)

var (
	duration = flag.Duration("duration", 0, "how long to go on; by default each fault strikes once")
	seed     = flag.Uint64("seed", 1, "chooses the order of the faults, and what callers do")
	binary   = flag.String("binary", "", "the noren to soak; by default it is built")
)

// spareRounds make up for checks that a busy machine has left without material.
const spareRounds = 3

func TestMain(m *testing.M) { norentest.Main(m) }

func TestSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: the soak is slow, and needs Redis")
	}
	r := newRig(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	began := time.Now()
	stopTraffic, stopSampling := r.startTraffic(), r.startSampling()

	// No gateway is stopped in the second half, so that each has time to level off.
	r.round(random, faults)
	for time.Since(began) < *duration/2 && r.holds() {
		r.round(random, faults)
	}
	for spare := 0; !r.awaitMaterial() && spare < spareRounds && r.holds(); spare++ {
		r.round(random, faults)
	}
	for time.Since(began) < *duration && r.holds() {
		r.round(random, slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.stops }))
	}
	stopSampling()
	stopTraffic()
	t.Logf("seed %d, %v: %d requests", *seed, time.Since(began).Round(time.Second), r.journal.size())

	if *duration >= 5*time.Minute {
		r.checkLevelling()
	}
	r.checkReturnToIdle()
	r.judgeAccounts()
	r.judgeBills()
	r.searchPages()
	r.searchStores()
	for _, g := range r.gateways() {
		g.awaitCleanExit(g.terminate())
	}
	r.searchStores()
	r.searchLogs()
	r.judgeCalls()

	r.audit.report(t, r.all...)
	r.events.report(t, expectedEvents())
	r.search.report(t)
}

// round lets each of some faults strike once, with a calm after each.
func (r *rig) round(random *rand.Rand, faults []fault) {
	for _, i := range random.Perm(len(faults)) {
		for _, d := range r.deployments(faults[i].targets()) {
			r.t.Logf("%s on %s: %s", time.Now().Format(clockFormat), d.name, faults[i].name)
			faults[i].strike(r.newStory(d, random))
			r.events.count(faults[i].name)
			r.calm()
		}
	}
	r.searchStores()
}

// calm waits until the fleet shares its counts, and traffic has flowed.
func (r *rig) calm() {
	r.awaitRecovery()
	r.awaitTraffic()
}

// awaitMaterial reports whether every check of the stories and faults has been
// put to the test, once the stories have had time to run undisturbed.
func (r *rig) awaitMaterial() bool {
	var lacking []string
	if !within(15*time.Second, func() bool {
		r.awaitTraffic()
		lacking = append(r.audit.untested(duringRun, r.all...), r.events.missing(expectedEvents())...)
		return len(lacking) == 0
	}) {
		r.t.Logf("still without material: %q", lacking)
	}
	return len(lacking) == 0
}

func expectedEvents() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return append(names, usedFastLane, usedStandardLane, shedRequest)
}

// holds reports whether nothing has failed so far, and so whether to go on.
func (r *rig) holds() bool { return !r.t.Failed() && !r.audit.anyBroken(r.all...) }
