package replay

import (
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

// logTraits say what the log holds and lacks, for the report's notes. The numbers are of requests.
type logTraits struct {
	rules *rule.Set

	requests     int64
	wholeSeconds int64
	namedCallers int64 // by a host name, with no address

	malformed int64
	blocked   int64
	shed      int64

	// These are of noren's own log.
	withoutAPIKey int64 // and with no client that the config knows
	lookedUp      int64 // their clients came from a lookup
	notLookedUp   int64 // their keys are unknown, and a lookup might know them

	otherFormat    bool // some lines are not noren's own
	lacksDurations bool
	lacksStatuses  bool
	lacksMethods   bool
	hasDelays      bool
	hasHost        bool
	hasModel       bool
	hasCaller      bool
	hasTokenHolder bool
	hasHeader      map[string]bool // for each header that a condition reads
	hasKeyField    map[string]bool // for each place where an API key was found
}

func newLogTraits(rules *rule.Set) logTraits {
	t := logTraits{rules: rules, hasHeader: map[string]bool{}, hasKeyField: map[string]bool{}}
	for _, r := range rules.Rules {
		for _, name := range headersOf(conditionsOf(r, rules)) {
			t.hasHeader[name] = false
		}
	}
	return t
}

func (t *logTraits) observe(e *logread.Entry, ev *engine.Evaluation) {
	t.requests++
	if e.Coarse {
		t.wholeSeconds++
	}
	if e.CallerName != "" {
		t.namedCallers++
	}
	isRefused := ev.Verdict.Result == engine.Rejected
	switch {
	case e.Own != nil && e.Own.Blocked != "":
		t.blocked++
	case isRefused && ev.Verdict.By == nil:
		t.malformed++
	case !isRefused && wasShed(e):
		t.shed++
	}

	t.otherFormat = t.otherFormat || e.Own == nil
	t.lacksDurations = t.lacksDurations || !e.Timed
	t.lacksStatuses = t.lacksStatuses || e.Status == 0
	t.lacksMethods = t.lacksMethods || e.Method == ""
	t.hasDelays = t.hasDelays || wasDelayed(e)
	t.hasHost = t.hasHost || e.Host != ""
	t.hasModel = t.hasModel || ev.Subject.ModelOutsideBody != nil
	t.hasCaller = t.hasCaller || ev.Subject.Caller.Client != "" || ev.Subject.Caller.User != ""
	for name, seen := range t.hasHeader {
		t.hasHeader[name] = seen || e.Header.Values(name) != nil
	}
}

// gaps count the requests for which one rule's result may not be the gateway's.
type gaps struct {
	noKey      int64
	noCost     int64
	noResponse int64 // the gateway refused them, and they pass now
	busy       int64 // refused, where the gateway would wait for others' costs

	tooManyKeys bool
}

func (g *gaps) observe(effect engine.Effect, verdict *engine.Verdict) {
	if effect.KeyMissing {
		g.noKey++
	}
	if verdict.By == effect.Rule && verdict.Reason == engine.Busy && effect.Rule.Kind != rule.Concurrency {
		g.busy++
	}
}
