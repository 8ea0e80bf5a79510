package simulation

import (
	"slices"
	"time"
)

// A Result is what became of one request.
type Result struct {
	Tenant    string
	Arrival   time.Duration
	Work      time.Duration // its latency at an idle backend
	Latency   time.Duration // with all its waiting
	WasShed   bool
	WasServed bool // before its caller left
}

// Results are in order of arrival.
type Results []*Result

func (rs Results) filter(keep func(*Result) bool) (kept Results) {
	for _, r := range rs {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Between returns those that arrived from one time until another.
func (rs Results) Between(from, until time.Duration) Results {
	return rs.filter(func(r *Result) bool { return r.Arrival >= from && r.Arrival < until })
}

// Of returns a tenant's.
func (rs Results) Of(tenant string) Results {
	return rs.filter(func(r *Result) bool { return r.Tenant == tenant })
}

// Served returns those that were answered before their callers left.
func (rs Results) Served() Results { return rs.filter(func(r *Result) bool { return r.WasServed }) }

// ServedShare is from 0 to 1.
func (rs Results) ServedShare() float64 { return float64(len(rs.Served())) / float64(len(rs)) }

// ShedShare is from 0 to 1.
func (rs Results) ShedShare() float64 {
	return float64(len(rs.filter(func(r *Result) bool { return r.WasShed }))) / float64(len(rs))
}

// Work returns how much of the workers' time went into the served requests.
func (rs Results) Work() (sum time.Duration) {
	for _, r := range rs.Served() {
		sum += r.Work
	}
	return sum
}

// Slowdown returns the p99 of the served requests, over what it would be at an idle backend.
// It is 0 if none was served.
func (rs Results) Slowdown() float64 {
	served := rs.Served()
	if len(served) == 0 {
		return 0
	}
	loaded := served.p99(func(r *Result) time.Duration { return r.Latency })
	idle := rs.p99(func(r *Result) time.Duration { return r.Work })
	return loaded.Seconds() / idle.Seconds()
}

func (rs Results) p99(of func(*Result) time.Duration) time.Duration {
	values := make([]time.Duration, len(rs))
	for i, r := range rs {
		values[i] = of(r)
	}
	slices.Sort(values)
	return values[len(values)*99/100]
}
