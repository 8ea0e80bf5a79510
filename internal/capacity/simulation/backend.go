package simulation

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

// A Backend does all the work that it is sent, even if the caller has left.
type Backend struct {
	Workers Schedule
	Work    Work

	// Stream is how long a worker stays busy after its response has begun.
	Stream Work

	// Thrashes makes the backend work on all its requests at once, and lose throughput for
	// each that it has no worker for. Otherwise those wait in a queue without a bound.
	Thrashes bool
}

// Work draws how long a request takes at an idle backend.
type Work func(random *rand.Rand, at time.Duration) time.Duration

// LogNormal is work with this mean. A sigma of 0.5 puts its p99 at 2.8 times the mean,
// and one of 1.5 at 11 times.
func LogNormal(mean time.Duration, sigma float64) Work {
	return func(random *rand.Rand, _ time.Duration) time.Duration {
		return seconds(mean.Seconds() * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
	}
}

// Then changes the work from a time on.
func (w Work) Then(from time.Duration, next Work) Work {
	return w.MixedWith(next, Always(0).Then(from, 1))
}

// MixedWith gives a share of the requests other work.
func (w Work) MixedWith(other Work, share Schedule) Work {
	return func(random *rand.Rand, at time.Duration) time.Duration {
		if random.Float64() < share(at) {
			return other(random, at)
		}
		return w(random, at)
	}
}

type job struct {
	work    time.Duration
	respond func()
}

type server interface{ accept(job) }

func (b Backend) start(w *world) server {
	if b.Thrashes {
		return &thrashingServer{world: w}
	}
	return &queueingServer{world: w}
}

type queueingServer struct {
	*world
	busy    int
	backlog []job
}

func (s *queueingServer) accept(j job) {
	s.backlog = append(s.backlog, j)
	s.startJobs()
}

func (s *queueingServer) startJobs() {
	for len(s.backlog) > 0 && float64(s.busy) < s.Backend.Workers(s.now) {
		j := s.backlog[0]
		s.backlog = s.backlog[1:]
		s.busy++
		busyFor := j.work
		if s.Backend.Stream != nil {
			busyFor += s.Backend.Stream(s.random, s.now)
		}
		s.after(j.work, j.respond)
		s.after(busyFor, func() {
			s.busy--
			s.startJobs()
		})
	}
}

// A thrashingServer shares its workers among all its jobs, so they all progress alike.
type thrashingServer struct {
	*world
	jobs      eventHeap     // by the progress at which each is done
	progress  time.Duration // the work that a job would have had done since the start
	updatedAt time.Duration
	plan      int // counts the times that the next completion was planned
}

// speed falls so that twice the workers' number of jobs leaves two thirds of the throughput.
func (s *thrashingServer) speed() float64 {
	load := float64(len(s.jobs)) / s.Backend.Workers(s.now)
	if load <= 1 {
		return 1
	}
	return 1 / load / (1 + (load-1)/2)
}

func (s *thrashingServer) update() {
	s.progress += seconds((s.now - s.updatedAt).Seconds() * s.speed())
	s.updatedAt = s.now
}

func (s *thrashingServer) accept(j job) {
	s.update()
	heap.Push(&s.jobs, event{at: s.progress + j.work, happen: j.respond})
	s.planCompletion()
}

func (s *thrashingServer) planCompletion() {
	s.plan++
	if len(s.jobs) == 0 {
		return
	}
	plan := s.plan
	left := max(0, s.jobs[0].at-s.progress)
	s.after(seconds(left.Seconds()/s.speed()), func() {
		if plan != s.plan {
			return
		}
		s.update()
		done, _ := heap.Pop(&s.jobs).(event)
		s.planCompletion()
		done.happen()
	})
}
