//go:build unix

package soak

// A check is one way to put a promise to the test.
type check struct {
	promise int // its number in docs/promises.md
	says    string
	where   where // it must be put to the test there; claims from elsewhere count too
	unless  edge  // a claim that meets one of these counts neither way
	phase   phase
}

// A phase is when a check's claims are made.
type phase uint8

const (
	duringRun phase = 1 << iota
	afterRun
)

var checks []*check

func declare(c check) *check {
	checks = append(checks, &c)
	return &c
}

var (
	exactRate      = declare(check{1, "a crowd gets exactly a rate", everywhere, outage | ratesLost, duringRun})
	exactQuota     = declare(check{1, "a crowd gets exactly a quota, outage or not", everywhere, 0, duringRun})
	neverOverspent = declare(check{1, "no crowd gets more than a quota, outage or not", everywhere, 0, duringRun})
	exactSlots     = declare(check{1, "a crowd fills its slots and no more", onGateways, outage | ratesLost, duringRun})
	exactWindow    = declare(check{1, "a moving window is neither exceeded nor left idle", everywhere, outage | ratesLost, duringRun})
	exactShare     = declare(check{1, "without Redis, each gateway admits its share", onRedis, 0, duringRun})
	hardQuota      = declare(check{1, "without Redis, a quota admits nobody", onRedis, 0, duringRun})
	slotsReturn    = declare(check{1, "every slot comes back", onGateways, outage | crash, afterRun})
	exactCost      = declare(check{1, "a response costs what it says", onGateways, crash | upstreamDown, afterRun})
	neverOvercount = declare(check{1, "a quota is charged no more than was served", onGateways, 0, afterRun})
	budgetHolds    = declare(check{1, "streams overspend a budget by at most one call", onGateways, 0, duringRun})
	withinCapacity = declare(check{1, "a backend works on no more than its capacity", onGateways, crash | upstreamDown, duringRun})

	allOrNothing = declare(check{2, "a refusal leaves the other limits whole", everywhere, outage | ratesLost, duringRun})

	trueRemaining = declare(check{3, "Remaining counts down one by one", everywhere, outage | ratesLost, duringRun})
	onTimeGetsIn  = declare(check{3, "a caller who waits Retry-After gets in", everywhere, outage, duringRun})
	earlyStaysOut = declare(check{3, "one who is over a second early does not", everywhere, outage | ratesLost, duringRun})

	noDisguise     = declare(check{4, "no disguise escapes a limit", onGateways, outage | ratesLost, duringRun})
	floodFreesNone = declare(check{4, "a flood frees no refused key", onBoth, outage, duringRun})

	reloadKeeps      = declare(check{5, "a reload keeps every count", onBoth, outage, duringRun})
	restartKeeps     = declare(check{5, "a clean restart keeps every count", onBoth, outage, duringRun})
	killKeeps        = declare(check{5, "kill -9 keeps quotas and bans", onBoth, outage, duringRun})
	quotaKeeps       = declare(check{5, "each of those keeps a quota, outage or not", onBoth, 0, duringRun})
	failoverKeeps    = declare(check{5, "a failover keeps a quota", onReplicated, 0, duringRun})
	outageKeeps      = declare(check{5, "what was spent stays spent in and after an outage", onRedis, 0, duringRun})
	handedOver       = declare(check{5, "Redis learns what was charged without it", onRedis, 0, duringRun})
	stopDrains       = declare(check{5, "a clean stop lets a request finish", onBoth, 0, duringRun})
	neverUndercount  = declare(check{5, "a quota is charged all that was served", onGateways, 0, afterRun})
	reportedRequests = declare(check{5, "the report has the upstream's count of requests", onGateways, 0, afterRun})
	reportedTokens   = declare(check{5, "the report has the upstream's count of tokens", onGateways, crash | upstreamDown, afterRun})
	noTokensLost     = declare(check{5, "not even a crash takes tokens out of the report", onGateways, 0, afterRun})
	replicaCovers    = declare(check{5, "one replica serves all while the other is down", onGateways, 0, duringRun})
	answered         = declare(check{5, "a request gets the answer that it is due", everywhere, crash | upstreamDown, afterRun})

	refusedUnseen = declare(check{6, "the upstream never sees a refused request", everywhere, 0, afterRun})
	passedOnce    = declare(check{6, "it sees a POST that passed exactly once", everywhere, 0, afterRun})
)
