//go:build unix

package soak

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	usedFastLane     = "a sample that shows the fast lane in use"
	usedStandardLane = "a sample that shows the standard lane in use"
)

// resources are what a process holds at one moment.
type resources struct {
	goroutines, descriptors float64
	heapGoal, resident      float64 // MB; the collector's goal is twice the live heap
}

func (r resources) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f descriptors, heap goal %.1f MB, resident %.1f MB", r.goroutines, r.descriptors, r.heapGoal, r.resident)
}

func resourcesIn(m metrics) resources {
	return resources{m["go_goroutines"], m["process_open_fds"], m["go_memstats_next_gc_bytes"] / 1e6, m["process_resident_memory_bytes"] / 1e6}
}

func (r *rig) mustMeasure(g *gateway) resources {
	r.t.Helper()
	m, err := r.scrape(g.running())
	held := resourcesIn(m)
	if err != nil || held.goroutines == 0 || held.descriptors == 0 || held.heapGoal == 0 {
		r.t.Fatalf("%s shows %v: %v", g.name, held, err)
	}
	return held
}

// startSampling reads each gateway's metrics and status every second, until stop is called.
func (r *rig) startSampling() (stop func()) {
	stopping := make(chan struct{})
	var samplers sync.WaitGroup
	for _, g := range r.gateways() {
		samplers.Go(func() {
			for {
				select {
				case <-stopping:
					return
				case <-time.After(time.Second):
					if p := g.serving.Load(); p != nil {
						r.sample(p)
					}
				}
			}
		})
	}
	stop = sync.OnceFunc(func() { close(stopping); samplers.Wait() })
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) sample(p *process) {
	m, err := r.scrape(p)
	if err == nil {
		p.samples = append(p.samples, resourcesIn(m))
		_, err = r.fetch(p, "/api/status", "")
	}
	if err != nil && p.gateway.serving.Load() == p && r.t.Context().Err() == nil {
		r.t.Errorf("%s: %v, after:\n%s", p.gateway.name, err, p.Tail())
	}
	for lane, event := range map[string]string{"fast": usedFastLane, "standard": usedStandardLane} {
		if m[`noren_lane_requests_total{lane="`+lane+`"}`] > 0 {
			r.events.count(event)
		}
	}
}

// checkLevelling compares the second quarter of each process's life with the last.
func (r *rig) checkLevelling() {
	for _, g := range r.gateways() {
		samples := g.running().samples
		quarter := len(samples) / 4
		if quarter < 20 {
			r.t.Errorf("NEVER TESTED: %s has only %d samples", g.name, len(samples))
			continue
		}
		early, late := medians(samples[quarter:2*quarter]), medians(samples[3*quarter:])
		r.t.Logf("%s over %d samples:\n\tearly: %v\n\tlate:  %v", g.name, len(samples), early, late)
		level := func(early, late, noise float64) bool { return late <= 1.2*early+noise }
		if !level(early.goroutines, late.goroutines, 20) || !level(early.descriptors, late.descriptors, 20) ||
			!level(early.heapGoal, late.heapGoal, 2) || !level(early.resident, late.resident, 2) {
			r.t.Errorf("BROKEN: %s does not level off", g.name)
		}
	}
}

func medians(samples []resources) resources {
	median := func(of func(resources) float64) float64 {
		values := make([]float64, len(samples))
		for i, sample := range samples {
			values[i] = of(sample)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return resources{
		median(func(r resources) float64 { return r.goroutines }), median(func(r resources) float64 { return r.descriptors }),
		median(func(r resources) float64 { return r.heapGoal }), median(func(r resources) float64 { return r.resident }),
	}
}

// checkReturnToIdle closes the connections that a gateway may rightly keep, and
// waits for it to hold no more than before any traffic.
func (r *rig) checkReturnToIdle() {
	const spareGoroutines = 4 // the first count is of a process that is still starting
	// There is a pool of connections for each server, sentinel or shard, and its size varies.
	spareDescriptors := map[where]float64{onRedis: 12, behindNginx: 12, onSentinel: 2 * 12, onCluster: 3 * 12}

	r.upstream.stop()
	r.upstream.start()
	r.upstream.lookup.CloseClientConnections()
	for _, g := range r.gateways() {
		// The fast lane finds that its pooled connections have closed when it wants one.
		r.send(g.deployment, request{via: g, target: "/", upstream: closes})
		g.running().connections.close()
	}
	r.nginx.Kill()
	for _, g := range r.gateways() {
		var held resources
		if !within(patience/2, func() bool {
			held = r.mustMeasure(g)
			return held.goroutines <= g.idle.goroutines+spareGoroutines && held.descriptors <= g.idle.descriptors+spareDescriptors[g.deployment.place]
		}) {
			r.t.Errorf("BROKEN: %s does not return to idle", g.name)
		}
		r.t.Logf("%s at rest:\n\tbefore: %v\n\tafter:  %v", g.name, g.idle, held)
	}
}
