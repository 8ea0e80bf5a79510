package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
)

func backendDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("noren_capacity_"+name, help, append([]string{"backend"}, labels...), nil)
}

var (
	slotsDesc    = backendDesc("limit", "Requests that the backend is given at once.")
	foundDesc    = backendDesc("found", "The limit in the last overload, or 0 if there has been none.")
	workingDesc  = backendDesc("in_flight", "Requests whose response has yet to begin.")
	queuedDesc   = backendDesc("queued", "Requests that wait for a slot.")
	baselineDesc = backendDesc("baseline_seconds", "The backend's mean latency without load.")
	slotWaitDesc = backendDesc("requests_total", "Requests that needed a slot, by how they fared.", "result")

	capacityDescs = []*prometheus.Desc{slotsDesc, foundDesc, workingDesc, queuedDesc, baselineDesc, slotWaitDesc}
)

// capacityResults name the places of a backend's [Counts] in the metrics.
var capacityResults = map[engine.Result]string{
	engine.Passed:         "passed",
	engine.Delayed:        "queued",
	engine.Rejected:       "shed",
	engine.DelayedDryRun:  "queued_dry_run",
	engine.RejectedDryRun: "shed_dry_run",
}

// A backend is what is known of one capacity's traffic.
type backend struct {
	limiter *capacity.Limiter
	results resultCounter
	waiting topKeys
}

// WatchCapacity must be called before the observer is used. It drops the counts of any
// other backends.
func (o *Observer) WatchCapacity(limiters capacity.Limiters) {
	m := o.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	o.backends = map[string]*backend{}
	for name, limiter := range limiters {
		o.backends[name] = m.backends[name]
		if o.backends[name] == nil {
			o.backends[name] = &backend{limiter: limiter}
		}
	}
	m.backends = o.backends
}

// anonymousCallers is the top key under which all that lack an identity are counted, beside
// their own addresses.
const anonymousCallers = "all callers without an identity"

// countSlot counts a request under the results that limits have. One that waited counts as
// delayed, and one that was shed as rejected.
func (b *backend) countSlot(wait *engine.SlotWait) {
	hadToWait := wait.Share.Key != ""
	switch {
	case wait.Result == engine.Shed:
		b.results.count(engine.Rejected, shed)
	case wait.Result == engine.ShedDryRun:
		b.results.count(engine.RejectedDryRun, shed)
	case hadToWait && wait.Capacity.DryRun:
		b.results.count(engine.DelayedDryRun, shed)
	case hadToWait:
		b.results.count(engine.Delayed, shed)
	default:
		b.results.count(engine.Passed, shed)
	}

	wasShed := wait.Result != ""
	if hadToWait {
		b.waiting.countNamed(wait.Share.Key, wait.Share.Shown, wasShed)
	}
	if wait.Share.IsAnonymous {
		b.waiting.countNamed(anonymousCallers, anonymousCallers, wasShed)
	}
}

// A Backend is how one capacity stands.
type Backend struct {
	capacity.Status
	Activity Activity

	// Waiting are the callers that have had to wait, the most shed first.
	Waiting []TopKey
}

// Backend returns how c stands.
func (o *Observer) Backend(c *rule.Capacity) Backend {
	b := o.backends[c.Backend]
	return Backend{Status: b.limiter.Status(), Activity: b.results.activity(), Waiting: b.waiting.all()}
}

func (b *backend) collect(name string, metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, name)
	}
	status := b.limiter.Status()
	gauge(slotsDesc, float64(status.Limit))
	gauge(foundDesc, float64(status.Found))
	gauge(workingDesc, float64(status.InFlight))
	gauge(queuedDesc, float64(status.Queued))
	gauge(baselineDesc, status.Baseline.Seconds())
	for i, result := range results {
		metrics <- prometheus.MustNewConstMetric(slotWaitDesc, prometheus.CounterValue, float64(b.results.counts[i].Load()), name, capacityResults[result])
	}
}
