// Package monitor counts what the limits do, for metrics and the dashboard.
package monitor

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/storage"
)

// A Monitor outlives reloads, and so do the counts of the limits that stay.
type Monitor struct {
	registry   *prometheus.Registry
	storeState func() storage.State
	total      *tally
	started    time.Time

	delays, upstreamLatency, storeLatency prometheus.Histogram
	responses, reloads, estimates         *prometheus.CounterVec
	storeErrors, fastLane, standardLane   prometheus.Counter
	responsesByCode                       [1000]atomic.Pointer[prometheus.Counter] // spares each response a search by label
	lastStoreError                        atomic.Pointer[failure]

	mu     sync.Mutex
	limits map[string]*tally
}

type failure struct {
	err error
	at  time.Time
}

// New returns a monitor that asks storeState whenever it is read.
func New(storeState func() storage.State) *Monitor {
	m := &Monitor{registry: prometheus.NewRegistry(), storeState: storeState, total: &tally{}, started: time.Now()}
	auto := promauto.With(m.registry)
	histogram := func(name, help string, bounds ...float64) prometheus.Histogram {
		return auto.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bounds})
	}
	counters := func(name, help, label string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.delays = histogram("noren_delay_seconds", "How long queued requests were told to wait.", 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
	m.upstreamLatency = histogram("noren_upstream_latency_seconds", "Time until an upstream's response began.", 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
	m.storeLatency = histogram("noren_store_latency_seconds", "Time for the store to apply a batch.", 1e-6, 1e-5, 1e-4, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1)
	m.responses = counters("noren_responses_total", "Responses by status, with 499 for a hang-up.", "code")
	m.reloads = counters("noren_reloads_total", "Reloads of the config.", "result")
	m.estimates = counters("noren_cost_missing_total", "Responses that did not tell their cost, so that the estimate stood.", "limit")
	m.storeErrors = auto.NewCounter(prometheus.CounterOpts{Name: "noren_store_errors_total", Help: "Batches that the store could not decide."})
	lanes := counters("noren_lane_requests_total", "Requests to the gateway, by the lane that carried them.", "lane")
	m.fastLane, m.standardLane = lanes.WithLabelValues("fast"), lanes.WithLabelValues("standard")
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	m.registry.MustRegister(collector{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Metrics returns the handler for Prometheus.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// CountReload counts one reload.
func (m *Monitor) CountReload(succeeded bool) {
	m.reloads.WithLabelValues(map[bool]string{true: "success", false: "failure"}[succeeded]).Inc()
}

// Carried counts a request to the gateway.
func (m *Monitor) Carried(byFastLane bool) {
	if byFastLane {
		m.fastLane.Inc()
	} else {
		m.standardLane.Inc()
	}
}

// UpstreamResponded counts an upstream's latency.
func (m *Monitor) UpstreamResponded(after time.Duration) { m.upstreamLatency.Observe(after.Seconds()) }

// Sample ends a second of history.
func (m *Monitor) Sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total.sample()
	for _, t := range m.limits {
		t.sample()
	}
}

// Store returns the store's state. An error of the last ten seconds is trouble too.
func (m *Monitor) Store() (state storage.State, trouble error) {
	state = m.storeState()
	if last := m.lastStoreError.Load(); state.Outage == nil && last != nil && time.Since(last.at) < 10*time.Second {
		return state, last.err
	}
	return state, state.Outage
}

// Timed returns store with its latency and errors counted.
func (m *Monitor) Timed(store noren.Store) noren.Store { return timedStore{store, m} }

type timedStore struct {
	store   noren.Store
	monitor *Monitor
}

func (s timedStore) Apply(ctx context.Context, now time.Time, ops []noren.Op, out []noren.Decision) error {
	began := time.Since(s.monitor.started) // one clock fewer than time.Now reads
	err := s.store.Apply(ctx, now, ops, out)
	s.monitor.storeLatency.Observe((time.Since(s.monitor.started) - began).Seconds())
	if err != nil {
		s.monitor.storeErrors.Inc()
		s.monitor.lastStoreError.Store(&failure{err, time.Now()})
	}
	return err
}

// An Observer counts for one set of rules.
type Observer struct {
	monitor *Monitor
	limits  []*tally // as in the rules
}

// Watch returns the observer for rules, and forgets the limits that they lack.
func (m *Monitor) Watch(rules *rule.Set) *Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	o, kept := &Observer{monitor: m}, map[string]*tally{}
	for _, r := range rules.Rules {
		counts := m.limits[r.Name]
		if counts == nil {
			counts = &tally{}
		}
		kept[r.Name] = counts
		o.limits = append(o.limits, counts)
	}
	m.limits = kept
	return o
}

// Decided counts a verdict.
func (o *Observer) Decided(ev *engine.Evaluation) {
	v := &ev.Verdict
	o.monitor.total.count(v.Result)
	if v.Delay > 0 {
		o.monitor.delays.Observe(v.Delay.Seconds())
	}
	for effect := range ev.Effects() {
		if effect.Result == "" {
			continue
		}
		t := o.limits[effect.Rule.Index()]
		if t.count(effect.Result); effect.Op != nil {
			t.top.count(&ev.Subject, effect)
		}
	}
}

// Finished counts a response.
func (o *Observer) Finished(ev *engine.Evaluation, status int) {
	known := &o.monitor.responsesByCode[status]
	if known.Load() == nil {
		known.Store(new(o.monitor.responses.WithLabelValues(strconv.Itoa(status))))
	}
	(*known.Load()).Inc()
	if r := ev.Charges.Estimated(); r != nil {
		o.monitor.estimates.WithLabelValues(r.Name).Inc()
	}
}

// Total returns the activity of all requests.
func (o *Observer) Total() Activity { return o.monitor.total.activity() }

// Limit returns one limit's activity, and its busiest keys.
func (o *Observer) Limit(r *rule.Rule) (Activity, []TopKey) {
	t := o.limits[r.Index()]
	return t.activity(), t.top.list()
}
