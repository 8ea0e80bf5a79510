package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/noren/noren/internal/network/admission"
)

// WatchCallers adds the metrics of callers' connections. malformed returns how many
// requests have failed to parse.
func (m *Monitor) WatchCallers(table *admission.Table, malformed func() int64) {
	factory := promauto.With(m.registry)
	gauge := func(name, help string, read func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	counter := func(name, help string, read func() int64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("noren_connections", "Open connections of callers.",
		func() int64 { return table.Stats().Open })
	counter("noren_connection_evictions_total", "Connections that were closed to make room.",
		func() int64 { return table.Stats().Evictions })
	counter("noren_no_room_total", "Times that a connection or request asked for room and got none.",
		func() int64 { return table.Stats().Refusals })
	gauge("noren_budget_bytes", "Memory that may be held on callers' behalf.",
		func() int64 { return table.Stats().Size.Bytes })
	gauge("noren_budget_used_bytes", "Memory that is held on callers' behalf.",
		func() int64 { return table.Stats().Used.Bytes })
	gauge("noren_budget_descriptors", "File descriptors that may be held on callers' behalf.",
		func() int64 { return table.Stats().Size.Descriptors })
	gauge("noren_budget_used_descriptors", "File descriptors that are held on callers' behalf.",
		func() int64 { return table.Stats().Used.Descriptors })
	counter("noren_malformed_requests_total", "Requests that could not be parsed.", malformed)
}
