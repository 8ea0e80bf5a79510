package admin

import (
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/observe/monitor"
	"github.com/noren/noren/internal/rule"
)

// A capacityStatus is what one backend can take, and who has lately had to wait for it.
type capacityStatus struct {
	monitor.Activity
	Backend string   `json:"backend"`
	Auto    bool     `json:"auto"`
	DryRun  bool     `json:"dry_run"`
	Rules   []string `json:"rules"` // in words

	Limit      int     `json:"limit"`
	Found      int     `json:"found"` // 0 until there has been an overload
	InFlight   int     `json:"in_flight"`
	Queued     int     `json:"queued"`
	BaselineMS float64 `json:"baseline_ms"`
	LatencyMS  float64 `json:"latency_ms"`

	Waiting []waitingCaller `json:"waiting"`
}

type waitingCaller struct {
	Key    string `json:"key"`
	Waited int64  `json:"waited"` // requests that then had a slot, or whose caller left
	Shed   int64  `json:"shed"`
}

func capacityStatusOf(c *rule.Capacity, observer *monitor.Observer) capacityStatus {
	b := observer.Backend(c)
	status := capacityStatus{
		Activity:   b.Activity,
		Backend:    c.Backend,
		Auto:       c.Concurrency == 0,
		DryRun:     c.DryRun,
		Rules:      config.DescribeCapacity(c),
		Limit:      b.Limit,
		Found:      b.Found,
		InFlight:   b.InFlight,
		Queued:     b.Queued,
		BaselineMS: b.Baseline.Seconds() * 1000,
		LatencyMS:  b.Latency.Seconds() * 1000,
		Waiting:    []waitingCaller{},
	}
	for _, top := range b.Waiting[:min(len(b.Waiting), maxListedKeys)] {
		status.Waiting = append(status.Waiting, waitingCaller{Key: top.Value.Shown, Waited: top.Requests - top.Refused, Shed: top.Refused})
	}
	return status
}
