package monitor

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/noren/noren/internal/engine"
)

const historySeconds = 120

var results = [...]engine.Result{engine.Passed, engine.Delayed, engine.Rejected, engine.DelayedDryRun, engine.RejectedDryRun}

// Counts are by result: passed, delayed, rejected, and the last two in a dry run.
type Counts [len(results)]int64

// Activity is the counts since the start, and those of each recent second, oldest
// first.
type Activity struct {
	Total   Counts   `json:"total"`
	History []Counts `json:"history"`
}

type tally struct {
	counts [len(results)]atomic.Int64
	top    topKeys

	mu      sync.Mutex
	sampled Counts
	history []Counts
	samples int
}

func (t *tally) count(result engine.Result) { t.counts[slices.Index(results[:], result)].Add(1) }

func (t *tally) load() (counts Counts) {
	for i := range counts {
		counts[i] = t.counts[i].Load()
	}
	return counts
}

func (t *tally) sample() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, second := t.load(), Counts{}
	for i := range now {
		second[i] = now[i] - t.sampled[i]
	}
	t.sampled, t.history = now, append(t.history[max(0, len(t.history)-historySeconds+1):], second)
	if t.samples++; t.samples%(historySeconds/2) == 0 {
		t.top.turn()
	}
}

func (t *tally) activity() Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Activity{t.load(), append([]Counts{}, t.history...)}
}

var (
	requestsDesc  = prometheus.NewDesc("noren_requests_total", "Requests by what the limits made of them.", []string{"result"}, nil)
	decisionsDesc = prometheus.NewDesc("noren_decisions_total", "What each limit made of the requests that it covers.", []string{"limit", "result"}, nil)
	fallbackDesc  = prometheus.NewDesc("noren_store_fallback", "1 while Redis is unavailable and limits follow their on_store_error.", nil, nil)
	nodesDesc     = prometheus.NewDesc("noren_store_nodes", "Gateways that share the limits.", nil, nil)
	keysDesc      = prometheus.NewDesc("noren_store_keys", "Counters in this gateway's memory.", nil, nil)
	bytesDesc     = prometheus.NewDesc("noren_store_memory_bytes", "Memory counted against max_memory.", nil, nil)
	evictionsDesc = prometheus.NewDesc("noren_store_evictions_total", "Counters forgotten while they still counted.", nil, nil)
)

type collector struct{ *Monitor }

func (c collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{requestsDesc, decisionsDesc, fallbackDesc, nodesDesc, keysDesc, bytesDesc, evictionsDesc} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
	}
	c.mu.Lock()
	limits := c.limits // a reload replaces the map, and never changes it
	c.mu.Unlock()
	for i, result := range results {
		label := strings.ToLower(string(result))
		send(requestsDesc, prometheus.CounterValue, c.total.counts[i].Load(), label)
		for name, t := range limits {
			send(decisionsDesc, prometheus.CounterValue, t.counts[i].Load(), name, label)
		}
	}
	state := c.storeState()
	send(fallbackDesc, prometheus.GaugeValue, map[bool]int64{true: 1}[state.Outage != nil])
	send(nodesDesc, prometheus.GaugeValue, int64(state.Nodes))
	send(keysDesc, prometheus.GaugeValue, state.Keys)
	send(bytesDesc, prometheus.GaugeValue, state.Bytes)
	send(evictionsDesc, prometheus.CounterValue, state.Evictions)
}
