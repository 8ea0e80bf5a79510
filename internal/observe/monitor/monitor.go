// Package monitor counts what the rules do, for metrics and the dashboard.
package monitor

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/noren/noren/internal/storage"
)

// A Monitor outlives reloads, and so do the counts of the rules that stay.
type Monitor struct {
	*Upstreams

	registry   *prometheus.Registry
	storeState func() storage.State
	total      *resultCounter
	started    time.Time

	delays       prometheus.Histogram
	storeLatency prometheus.Histogram
	responses    *prometheus.CounterVec
	reloads      *prometheus.CounterVec
	missingCosts *prometheus.CounterVec
	storeErrors  prometheus.Counter
	fastLane     prometheus.Counter
	standardLane prometheus.Counter

	// responsesByStatus caches the counters of responses, to spare each response
	// a search by label.
	responsesByStatus [1000]atomic.Pointer[prometheus.Counter]
	lastStoreError    atomic.Pointer[storeError]

	mu       sync.Mutex
	byRule   map[string]ruleStats // by the rule's name
	backends map[string]*backend
	seconds  int // that have been sampled
}

// The histograms' buckets, in seconds.
var (
	delayBuckets           = []float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
	upstreamLatencyBuckets = []float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
	storeLatencyBuckets    = []float64{1e-6, 1e-5, 1e-4, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1}
)

// New returns a monitor that asks storeState whenever it is read.
func New(storeState func() storage.State) *Monitor {
	m := &Monitor{
		registry:   prometheus.NewRegistry(),
		storeState: storeState,
		total:      &resultCounter{},
		started:    time.Now(),
	}
	factory := promauto.With(m.registry)
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	counterVec := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.delays = histogram("noren_delay_seconds", "How long queued requests were told to wait.", delayBuckets)
	m.storeLatency = histogram("noren_store_latency_seconds", "Time for the store to apply a batch.", storeLatencyBuckets)
	m.responses = counterVec("noren_responses_total", "Responses by status, with 499 for a hang-up.", "code")
	m.missingCosts = counterVec("noren_cost_missing_total", "Responses that did not tell their cost, so that the estimate stood.", "limit")
	m.storeErrors = factory.NewCounter(prometheus.CounterOpts{
		Name: "noren_store_errors_total",
		Help: "Batches that the store could not decide.",
	})

	lanes := counterVec("noren_lane_requests_total", "Requests to the gateway, by the lane that carried them.", "lane")
	m.fastLane = lanes.WithLabelValues("fast")
	m.standardLane = lanes.WithLabelValues("standard")

	// Naming both results makes them show as 0 before the first reload.
	m.reloads = counterVec("noren_reloads_total", "Reloads of the config.", "result")
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")

	m.registry.MustRegister(
		collector{Monitor: m},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

// Metrics returns the handler for Prometheus.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// CountReload counts a reload that ended with err, which is nil for a success.
func (m *Monitor) CountReload(err error) {
	result := "success"
	if err != nil {
		result = "failure"
	}
	m.reloads.WithLabelValues(result).Inc()
}

// Carried counts a request to the gateway.
func (m *Monitor) Carried(byFastLane bool) {
	if byFastLane {
		m.fastLane.Inc()
	} else {
		m.standardLane.Inc()
	}
}

// Sample adds the second that has just ended to the history. Call it once a second. If the
// process has stood still, it also adds the seconds that were missed, so that old traffic
// does not pass for recent.
func (m *Monitor) Sample() {
	m.dropRemoved() // even if nobody collects the metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	elapsed := int(time.Since(m.started) / time.Second)
	m.seconds = max(m.seconds, elapsed-historySeconds)
	for m.seconds < elapsed {
		m.seconds++
		m.total.sample()
		for _, stats := range m.byRule {
			stats.results.sample()
			if m.seconds%topKeysSeconds == 0 {
				stats.top.rotate()
			}
		}
		for _, b := range m.backends {
			b.results.sample()
			if m.seconds%topKeysSeconds == 0 {
				b.waiting.rotate()
			}
		}
	}
}

func (m *Monitor) responseCounter(status int) prometheus.Counter {
	if cached := m.responsesByStatus[status].Load(); cached != nil {
		return *cached
	}
	counter := m.responses.WithLabelValues(strconv.Itoa(status))
	m.responsesByStatus[status].Store(&counter)
	return counter
}
