package monitor

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/noren/noren/internal/upstream"
)

var (
	upDesc       = prometheus.NewDesc("noren_upstream_up", "0 while a replica rests, or if it is the only one and gave no response.", []string{"replica"}, nil)
	inFlightDesc = prometheus.NewDesc("noren_upstream_in_flight", "Requests that a replica is working on or answering.", []string{"replica"}, nil)
)

// Upstreams are the metrics of each route and replica. Those of a replica that has gone
// are dropped, since a name may have ever new addresses.
type Upstreams struct {
	replicas func() []*upstream.Replica
	latency  *prometheus.HistogramVec
	failures *prometheus.CounterVec

	mu     sync.RWMutex
	series map[upstreamLabels]upstreamSeries // spares each request a search by label
}

type upstreamLabels struct{ route, replica string }

type upstreamSeries struct {
	latency  prometheus.Observer
	failures prometheus.Counter
}

// WatchUpstreams must be called before any request is forwarded.
func (m *Monitor) WatchUpstreams(replicas func() []*upstream.Replica) {
	labels := []string{"route", "replica"}
	m.Upstreams = &Upstreams{
		replicas: replicas,
		series:   map[upstreamLabels]upstreamSeries{},
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "noren_upstream_latency_seconds",
			Help:    "Time until an upstream's response began.",
			Buckets: upstreamLatencyBuckets,
		}, labels),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "noren_upstream_failures_total",
			Help: "Attempts that got no response, including those that another replica then served.",
		}, labels),
	}
	m.registry.MustRegister(m.Upstreams)
}

// UpstreamResponded counts a replica's latency.
func (u *Upstreams) UpstreamResponded(route, replica string, after time.Duration) {
	u.seriesOf(upstreamLabels{route: route, replica: replica}).latency.Observe(after.Seconds())
}

// UpstreamFailed counts an attempt that got no response.
func (u *Upstreams) UpstreamFailed(route, replica string) {
	u.seriesOf(upstreamLabels{route: route, replica: replica}).failures.Inc()
}

func (u *Upstreams) seriesOf(labels upstreamLabels) upstreamSeries {
	u.mu.RLock()
	series, found := u.series[labels]
	u.mu.RUnlock()
	if found {
		return series
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	series.latency = u.latency.WithLabelValues(labels.route, labels.replica)
	series.failures = u.failures.WithLabelValues(labels.route, labels.replica)
	u.series[labels] = series
	return series
}

// Describe implements [prometheus.Collector].
func (u *Upstreams) Describe(descs chan<- *prometheus.Desc) {
	descs <- upDesc
	descs <- inFlightDesc
	u.latency.Describe(descs)
	u.failures.Describe(descs)
}

type replicaState struct {
	isDown   bool
	inFlight int64
}

// statesByAddress merges the replicas of names that share an address.
func (u *Upstreams) statesByAddress() map[string]replicaState {
	states := map[string]replicaState{}
	for _, r := range u.replicas() {
		state := states[r.Address()]
		state.isDown = state.isDown || !r.IsUp()
		state.inFlight += r.InFlight()
		states[r.Address()] = state
	}
	return states
}

// Collect implements [prometheus.Collector].
func (u *Upstreams) Collect(metrics chan<- prometheus.Metric) {
	for address, state := range u.statesByAddress() {
		up := 1.0
		if state.isDown {
			up = 0
		}
		metrics <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, up, address)
		metrics <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(state.inFlight), address)
	}
	u.dropRemoved()
	u.latency.Collect(metrics)
	u.failures.Collect(metrics)
}

func (u *Upstreams) dropRemoved() {
	u.mu.Lock()
	defer u.mu.Unlock()
	states := u.statesByAddress()
	for labels := range u.series {
		if _, isThere := states[labels.replica]; !isThere {
			u.latency.DeleteLabelValues(labels.route, labels.replica)
			u.failures.DeleteLabelValues(labels.route, labels.replica)
			delete(u.series, labels)
		}
	}
}
