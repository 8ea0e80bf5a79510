package monitor

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	requestsDesc  = prometheus.NewDesc("noren_requests_total", "Requests by what the limits made of them.", []string{"result"}, nil)
	decisionsDesc = prometheus.NewDesc("noren_decisions_total", "What each limit made of the requests that it covers.", []string{"limit", "result"}, nil)
	refusalsDesc  = prometheus.NewDesc("noren_refusals_total", "Rejected requests by their cause.", []string{"cause"}, nil)
	fallbackDesc  = prometheus.NewDesc("noren_store_fallback", "1 while Redis is unavailable and limits follow their on_store_error.", nil, nil)
	nodesDesc     = prometheus.NewDesc("noren_store_nodes", "Gateways that share the limits.", nil, nil)
	keysDesc      = prometheus.NewDesc("noren_store_keys", "Counters in this gateway's memory.", nil, nil)
	bytesDesc     = prometheus.NewDesc("noren_store_memory_bytes", "Memory counted against max_memory.", nil, nil)
	evictionsDesc = prometheus.NewDesc("noren_store_evictions_total", "Counters forgotten while they still counted.", nil, nil)
)

// A collector gives Prometheus the figures that are kept outside its own types.
type collector struct{ *Monitor }

func (c collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{requestsDesc, decisionsDesc, refusalsDesc, fallbackDesc, nodesDesc, keysDesc, bytesDesc, evictionsDesc} {
		descs <- desc
	}
	for _, desc := range capacityDescs {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
	}
	c.mu.Lock()
	byRule, backends := c.byRule, c.backends // a reload replaces the maps, and never changes them
	c.mu.Unlock()
	for name, b := range backends {
		b.collect(name, metrics)
	}
	for i, result := range results {
		label := strings.ToLower(string(result))
		send(requestsDesc, prometheus.CounterValue, c.total.counts[i].Load(), label)
		for name, stats := range byRule {
			send(decisionsDesc, prometheus.CounterValue, stats.results.counts[i].Load(), name, label)
		}
	}
	for why, name := range causeNames {
		send(refusalsDesc, prometheus.CounterValue, c.total.refusals[why].Load(), name)
	}
	state := c.storeState()
	var fallback int64
	if state.Outage != nil {
		fallback = 1
	}
	send(fallbackDesc, prometheus.GaugeValue, fallback)
	send(nodesDesc, prometheus.GaugeValue, int64(state.Nodes))
	send(keysDesc, prometheus.GaugeValue, state.Keys)
	send(bytesDesc, prometheus.GaugeValue, state.Bytes)
	send(evictionsDesc, prometheus.CounterValue, state.Evictions)
}
