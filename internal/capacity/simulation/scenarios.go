package simulation

import (
	"slices"
	"time"
)

const (
	ms     = time.Millisecond
	second = time.Second

	// Onset is when the overload begins, in the scenarios that start calm.
	Onset = 15 * second

	// Throughput is what the usual backend can do in a second.
	Throughput = 400
)

// Usual is a backend of 20 workers, whose requests take 50 ms on average.
func Usual() Backend { return Backend{Workers: Always(20), Work: LogNormal(50*ms, 0.5)} }

// FromCalm offers half of a throughput, and from the [Onset] three times that throughput.
func FromCalm(throughput float64) Schedule { return Always(throughput/2).Then(Onset, 3*throughput) }

// Offer returns a scenario with one tenant.
func Offer(rate Schedule, to Backend, length time.Duration) Scenario {
	return Scenario{Length: length, Backend: to, Tenants: []Tenant{{Name: "all", Rate: rate}}}
}

// An Overload is a scenario, and what a limiter must make of it from some time on.
type Overload struct {
	Name string
	Scenario
	From       time.Duration
	Throughput float64 // the backend's by then

	MinGoodput  float64
	MaxSlowdown float64
}

// Goodput returns the requests that were served in time, as a share of what the backend can do.
func (o Overload) Goodput(all Results) float64 {
	served := all.Between(o.From, o.Length).Served()
	return float64(len(served)) / (o.Length - o.From).Seconds() / o.Throughput
}

// Slowdown is [Results.Slowdown] for the time that counts.
func (o Overload) Slowdown(all Results) float64 { return all.Between(o.From, o.Length).Slowdown() }

// Overloads each offer three times what the backend can take at first.
func Overloads() []Overload { return slices.Concat(usualOverloads(), changes(), otherBackends()) }

func usualOverloads() []Overload {
	overload := func(name string, rate Schedule, from, length time.Duration) Overload {
		return Overload{Name: name, Scenario: Offer(rate, Usual(), from+length), From: from, Throughput: Throughput, MinGoodput: 0.95, MaxSlowdown: 2}
	}
	three := overload("three gateways", FromCalm(Throughput), Onset+10*second, 40*second)
	three.Gateways = []float64{0.5, 0.3, 0.2}
	three.MinGoodput = 0.9
	three.MaxSlowdown = 4
	threeAtStart := three
	threeAtStart.Name = "three gateways that start in overload"
	threeAtStart.Tenants = []Tenant{{Name: "all", Rate: Always(3 * Throughput)}}
	return []Overload{
		overload("5 s after calm", FromCalm(Throughput), Onset+5*second, 10*second),
		overload("15 s after a start in overload", Always(3*Throughput), 15*second, 10*second),
		three,
		threeAtStart,
	}
}

func changes() []Overload {
	const at = Onset + 13*second
	change := func(name string, throughput float64, edit func(*Backend)) Overload {
		backend := Usual()
		edit(&backend)
		scenario := Offer(FromCalm(Throughput), backend, at+15*second)
		return Overload{Name: "5 s after " + name, Scenario: scenario, From: at + 5*second, Throughput: throughput, MinGoodput: 0.95, MaxSlowdown: 2}
	}
	return []Overload{
		change("the workers halve", Throughput/2, func(b *Backend) { b.Workers = b.Workers.Then(at, 10) }),
		change("the workers double", Throughput*2, func(b *Backend) { b.Workers = b.Workers.Then(at, 40) }),
		change("the work doubles", Throughput/2, func(b *Backend) { b.Work = b.Work.Then(at, LogNormal(100*ms, 0.5)) }),
		change("the work halves", Throughput*2, func(b *Backend) { b.Work = b.Work.Then(at, LogNormal(25*ms, 0.5)) }),
	}
}

func otherBackends() []Overload {
	other := func(name string, backend Backend, throughput float64, length time.Duration, minGoodput float64) Overload {
		scenario := Offer(FromCalm(throughput), backend, length)
		scenario.Patience = 5 * second
		return Overload{Name: name, Scenario: scenario, From: Onset + length/5, Throughput: throughput, MinGoodput: minGoodput, MaxSlowdown: 2.5}
	}
	thrashing := Usual()
	thrashing.Thrashes = true
	mixed := LogNormal(5*ms, 0.5).MixedWith(LogNormal(2*second, 0.3), Always(0.0476)) // 100 ms on average
	return []Overload{
		other("a backend that thrashes", thrashing, Throughput, 45*second, 0.8),
		other("a heavy tail", Backend{Workers: Always(20), Work: LogNormal(50*ms, 1.2)}, Throughput, 60*second, 0.9),
		other("5 ms and 2 s mixed", Backend{Workers: Always(20), Work: mixed}, 200, 90*second, 0.85),
		other("4 workers of 500 ms", Backend{Workers: Always(4), Work: LogNormal(500*ms, 0.5)}, 8, 300*second, 0.9),
		other("200 streams of 20 s", Backend{Workers: Always(200), Work: LogNormal(500*ms, 0.5), Stream: LogNormal(19500*ms, 0.5)}, 10, 600*second, 0.85),
	}
}

// A Calm is a scenario without overload, in which next to nothing must be shed.
type Calm struct {
	Name string
	Scenario
}

// Calms look like overloads to a limiter that goes by latency alone.
func Calms() []Calm {
	calm := func(name string, rate Schedule, workers float64, work Work) Calm {
		scenario := Offer(rate, Backend{Workers: Always(workers), Work: work}, 50*second)
		scenario.Patience = 5 * second
		return Calm{Name: name, Scenario: scenario}
	}
	const busy = 0.8 * Throughput
	shifting := LogNormal(5*ms, 0.5).MixedWith(LogNormal(2*second, 0.3), Always(0.01).Then(20*second, 0.2).Then(35*second, 0.05))
	burst := Always(2).Then(20*second, 2000).Then(20*second+90*ms, 2) // about 180 requests
	return []Calm{
		calm("a heavy tail", Always(busy), 20, LogNormal(50*ms, 1.5)),
		calm("a shifting mix", Always(busy), 200, shifting),
		calm("five times slower", Always(busy), 200, Usual().Work.Then(20*second, LogNormal(250*ms, 0.5))),
		calm("a burst after quiet", burst, 200, LogNormal(500*ms, 0.5)),
	}
}
